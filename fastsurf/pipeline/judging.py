"""The stage that checks the finished mesh against the photographs, and the verdict that follows from it."""

from contextlib import suppress
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from fastsurf.errors import FastsurfError
from fastsurf.ops import Backend, using_backend
from fastsurf.pipeline.stage import Figures, Job, Stage
from fastsurf.runs import files
from fastsurf.runs.events import Reporter
from fastsurf.runs.run import Run
from fastsurf.scene import Scene, load_cameras
from fastsurf.sfm import FoundCameras
from fastsurf.verdict.agreement import agreement, outline_overlaps
from fastsurf.verdict.coverage import count_pieces, coverage, direction_in_words, parallax
from fastsurf.verdict.findings import Findings
from fastsurf.verdict.folds import folds
from fastsurf.verdict.samples import Samples, sampled

# With fewer rays than this in the whole run, right cameras too leave a surface that the photographs do not match.
FEWEST_RAYS = {"hashed": 400_000, "mlp": 50_000_000}


class VerdictStage(Stage):
    """Its figures are the findings. Without the photographs, it measures what the mesh and cameras alone show."""

    name = "verdict"

    def is_done(self, job: Job) -> bool:
        recorded = job.figures().get(self.name, {}).get("findings", {})
        return job.is_finished or recorded.get("faces") == len(job.written_mesh().faces)

    def run(self, job: Job, report: Reporter) -> Figures:
        run = job.run
        facts, settings, views = run.checkpoint.scene, run.settings, run.used_views
        cameras, names = run.cameras[views], [facts.names[view] for view in views]
        mesh, coarse = run.in_unit_sphere(job.written_mesh()), run.in_unit_sphere(job.light_mesh())
        saved = job.path(files.FOUND_CAMERAS)
        found = FoundCameras.read(saved) if saved.is_file() else None
        offered = len(found.images) + len(found.unplaced) + len(found.damaged) if found else len(facts.names)
        with suppress(FastsurfError, OSError):
            job.scene = job.scene or run.scene()
            if not found and (capture := load_cameras(job.scene.settings).capture):
                offered = len(capture.views)
        with using_backend("auto", "cpu") as ops:
            samples = sampled(ops, mesh, coarse, cameras, run.checkpoint.frames[views, 1:].tolist())
            seen_share, wanted = coverage(coarse, samples, None if facts.masked else run.up, facts.room)
            findings = Findings(
                photographs=offered,
                used=len(views),
                held_out=len(facts.names) - len(run.cameras),
                pieces=count_pieces(mesh),
                faces=len(mesh.faces),
                seen_share=seen_share,
                more_from=[direction_in_words(each, run.up, cameras.centres.numpy(), names) for each in wanted],
                is_short=run.checkpoint.position.step * settings.train.rays < FEWEST_RAYS[settings.model],
                doubts=found.doubts if found else [],
                parallax=parallax(cameras.centres.numpy(), samples),
            )
            if job.scene:
                _compare(findings, ops, job.scene, run, views, samples)
        return {"findings": asdict(findings)}


def _compare(findings: Findings, ops: Backend, scene: Scene, run: Run, views: list[int], samples: Samples) -> None:
    photos = replace(scene.photos, frames=scene.photos.frames[views], cameras=run.cameras[views])
    names = [scene.names[view] for view in views]
    findings.add_agreement(agreement(ops, photos, samples, scene.room), names)
    if scene.masked:
        findings.outline_overlap = float(np.quantile(outline_overlaps(photos, samples), 0.25))
    if not any(each.view.round for each in scene.photographs):  # cameras rightly jump where an object is turned over
        findings.folds = [[names[view] for view in pair] for pair in folds(photos)]


def verdict_of(job: Job, run: Run) -> dict[str, Any]:
    """What metrics.json holds under `verdict`."""
    findings = Findings(**job.figures()[VerdictStage.name]["findings"])
    outcome, reasons = findings.judged()
    placement, size = run.placement, " × ".join(f"{each:.4g}" for each in job.written_mesh().extents)
    if placement.scaled_by:
        units = "millimetres"
        words = f"millimetres, ±{placement.scale_error:.2%}, from {placement.scaled_by}. The mesh is {size}"
    elif job.path(files.FOUND_CAMERAS).is_file():
        units = "arbitrary"
        words = f"arbitrary; the mesh is {size}. `fastsurf view` or `fastsurf scale` gives it its true size"
    else:
        units = "scene"
        words = f"those of the scene's cameras. The mesh is {size}"
    lines = findings.in_words() | {"Units": words, "Verdict": " ".join([f"{outcome}.", *reasons])}
    measured = {key: value for key, value in asdict(findings).items() if key not in ("faces", "is_short", "doubts")}
    return {
        "outcome": outcome,
        "reasons": reasons,
        **measured,
        "units": units,
        "scale_error": placement.scale_error,
        "lines": [f"{heading + ':':9}{text}" for heading, text in lines.items()],
    }
