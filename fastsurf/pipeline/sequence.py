"""The stage that reconstructs a sequence's later frames, each from the one before, as NeuS2 does (Wang et al., 2023).

A later frame is a short run of its own in a working folder. Its cameras are moved against the object's rigid motion,
so the field of the frame before already stands in the right place, and has only to bend.
"""

import math
import shutil
import time
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

import numpy as np
import torch
from trimesh import Trimesh

from fastsurf.config import merged
from fastsurf.errors import FastsurfError
from fastsurf.mesh.ground import CUT_ABOVE, share_cut_by_sphere
from fastsurf.pipeline.stage import Figures, Job, Stage, run_stages
from fastsurf.runs import files, starting
from fastsurf.runs.events import FrameDone, Reporter, Stepped, Watcher
from fastsurf.runs.run import Run
from fastsurf.runs.settings import RunSettings, from_tree
from fastsurf.runs.writing import write_atomically, write_mesh
from fastsurf.scene import load
from fastsurf.scene.sequences import frames_of
from fastsurf.scene.similarity import Similarity
from fastsurf.stereo.tracking import SIDES, rigid_motion

TRACKED_POINTS, TRACKED_RESOLUTION = 3000, 64
LOST_ABOVE = 2.5  # times the first frame's colour loss


class SequenceStage(Stage):
    """Leaves a mesh for each frame, and keeps the run of only the latest."""

    name = "frames"

    def __init__(self, stages_of_a_frame: Sequence[Stage]) -> None:
        self._stages = stages_of_a_frame

    def is_done(self, job: Job) -> bool:
        try:
            return files.frame_meshes(job.folder).keys() >= set(_names(job.settings))
        except FastsurfError:  # A run of one scene needs no photographs by now, nor does one that is finished.
            return job.is_finished or not files.frame_meshes(job.folder)

    def run(self, job: Job, report: Reporter) -> Figures:
        names, first = _names(job.settings), job.run
        job.scene = job.posed = job.close_ups = None
        job.path(files.METRICS).unlink(missing_ok=True)
        meshes, working = _claimed(job.folder / files.MESHES, names), job.folder / files.WORKING_FRAMES
        write_atomically(meshes / f"{names[0]}.ply", first.mesh_path.read_bytes())
        to_user = first.frame.since(Similarity.of(first.checkpoint.scene.sphere)).matrix()  # as markers placed it
        for number, (before, name) in enumerate(pairwise(names), 1):
            if (path := meshes / f"{name}.ply").is_file():
                continue
            began, settings = time.monotonic(), _changed(job.settings, scene={"frame": name})
            previous = first.folder if number == 1 else working / before
            try:
                mesh = self._followed(settings, first, Run(previous), working / name, _steps_of(report))
            except FastsurfError as error:
                why = error if previous.is_dir() else "The field of the frame before it is no longer kept."
                report.say(f"Frame {name} is trained in full. {why}")
                mesh = self._reconstructed(Job(working / name, settings, _steps_of(report)))
            write_mesh(mesh.apply_transform(to_user), path)
            for spent in {*working.iterdir()} - {working / name}:
                shutil.rmtree(spent, ignore_errors=True)  # it may be a file that a Mac's Finder has left
            job.watch(FrameDone(name, number, len(names), time.monotonic() - began, job.folder))
        return {"count": len(names)}

    def _followed(self, settings: RunSettings, first: Run, previous: Run, folder: Path, watch: Watcher) -> Trimesh:
        """Raises an error if the object was lost, or has left the sphere that travels with it."""
        later, before = settings.sequence, previous.checkpoint
        steps = math.ceil(first.checkpoint.position.step * later.steps / (1 - later.start))
        scene = before.scene.region | {"motion": previous.settings.scene.motion}
        settings = _changed(settings, scene=scene, steps=steps, minutes=None, stop_early=False)
        if settings.refine:  # It would take as long as the frame's training.
            settings = _changed(settings, refine={"steps": min(settings.refine.steps, settings.refine.later_steps)})
        if first.training_cameras.packed.equal(first.given_cameras.packed[: len(first.training_cameras)]):
            settings = _changed(settings, train={"refine_cameras": "off"})  # They were right for the first frame.
        settings = _changed(settings, scene={"motion": _tracked(previous, settings)[:3].tolist()})
        job = Job(folder, settings, watch, earlier=before)
        mesh, run = self._reconstructed(job), job.run
        if run.checkpoint.position.losses["colour"] > LOST_ABOVE * first.checkpoint.position.losses["colour"]:
            raise FastsurfError("It is too unlike the frame before.")
        to_inside = np.linalg.inv(settings.scene.to_scene @ run.frame.matrix())
        is_bounded = before.scene.masked and not first.settings.scene.bounds  # then the whole object is wanted
        if is_bounded and share_cut_by_sphere(mesh.copy().apply_transform(to_inside), run.up) > CUT_ABOVE:
            raise FastsurfError("The object has outgrown its sphere.")
        return mesh

    def _reconstructed(self, job: Job) -> Trimesh:
        """In the scene's own frame."""
        shutil.rmtree(job.folder, ignore_errors=True)
        starting.begin(job.folder, job.settings)
        run_stages(self._stages, job)
        return job.written_mesh().apply_transform(job.settings.scene.to_scene)


def _names(settings: RunSettings) -> list[str]:
    return list(frames_of(settings.scene)) if settings.scene.frame is None else []


def _changed(settings: RunSettings, **changes: object) -> RunSettings:
    """A later frame leaves only its mesh, so it draws no more than a token preview."""
    return from_tree(merged(settings.model_dump(), changes, {"preview": 8, "tensorboard": False}))


def _steps_of(report: Reporter) -> Watcher:
    def watch(event: object) -> None:
        if isinstance(event, Stepped):
            report.progress("training the next frame", event.position.progress)

    return watch


def _claimed(meshes: Path, names: list[str]) -> Path:
    if not (meshes / files.FOLDER_MARK).is_file() and any((meshes / f"{name}.ply").exists() for name in names):
        raise FastsurfError(f"{meshes} holds files that fastsurf did not make, under its frames' names. Move them.")
    write_atomically(meshes / files.FOLDER_MARK, b"")
    return meshes


def _tracked(previous: Run, settings: RunSettings) -> np.ndarray:
    """The object's whole motion [4, 4] up to the frame of `settings`, from its surface in the frame before."""
    scene = load(settings.scene.model_copy(update={"longest_side": SIDES[-1]}))
    with previous.surface(settings.backend, settings.device) as surface:
        points = surface.mesh(TRACKED_RESOLUTION).sample(TRACKED_POINTS, seed=0)
        normals, colours = (torch.from_numpy(query(points)) for query in (surface.normal, surface.colour))
    step = rigid_motion(torch.tensor(points, dtype=torch.float32), normals, colours, scene.photos, scene.masked)
    from_sphere = Similarity.of(scene.sphere).matrix()
    return settings.scene.to_scene @ from_sphere @ step @ np.linalg.inv(from_sphere)
