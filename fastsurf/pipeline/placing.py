"""The stage that stands a mesh on its markers, or upright if its frame is arbitrary."""

import numpy as np

from fastsurf.export.colmap_model import moved_model
from fastsurf.export.formats import mesh_bytes
from fastsurf.mesh.upright import standing, upright
from fastsurf.pipeline.interrupts import deferred_interrupts
from fastsurf.pipeline.markers import stored_sightings, surveyed
from fastsurf.pipeline.stage import Figures, Job, Stage
from fastsurf.runs import files
from fastsurf.runs.events import Reporter
from fastsurf.runs.placement import Placement
from fastsurf.runs.run import Run
from fastsurf.runs.writing import write_atomically
from fastsurf.scene.cameras import Calibration
from fastsurf.sfm import FoundCameras
from fastsurf.sfm.markers import Sighting


class PlaceStage(Stage):
    """Leaves placement.json, and moves mesh.ply and the cameras into the frame that it states."""

    name = "place"

    def is_done(self, job: Job) -> bool:
        is_wanted = job.settings.marker_size or _is_stood_up(job) or job.path(files.KEPT_SCALE).is_file()
        return not is_wanted or job.path(files.PLACEMENT).is_file()

    def run(self, job: Job, report: Reporter) -> Figures:
        run = job.run
        placement = run.placement
        if size := job.settings.marker_size:
            placement = on_markers(job, run, stored_sightings(job.path(files.MARKERS)), size)
        elif _is_stood_up(job):
            mesh, cameras = run.in_unit_sphere(job.written_mesh()), Calibration.of(run.cameras[_first_round(run)])
            support = run.checkpoint.scene.decisions.support
            frame = upright(mesh, cameras, np.array(support[:3]) if support else None)
            placement = Placement.of(frame.scaled(run.frame.scale))
        if job.path(files.KEPT_SCALE).is_file():
            kept = Placement.read(job.path(files.KEPT_SCALE))
            unit = 1 / run.checkpoint.scene.sphere.radius
            placement = placement.in_millimetres(unit, kept.scale, kept.scaled_by, kept.scale_error)
        move(job, run, placement)
        return {}


def _is_stood_up(job: Job) -> bool:
    return job.settings.upright and job.path(files.FOUND_CAMERAS).is_file()


def measured_scale(run: Run) -> Placement | None:
    """For a run that replaces this one and has another sphere. Its `scale` is the millimetres in the scene's unit."""
    if not (placement := run.placement).scaled_by:
        kept = run.folder / files.KEPT_SCALE  # The run may have stopped before it was placed.
        return Placement.read(kept) if kept.is_file() else None
    return placement.model_copy(update={"scale": placement.scale / run.checkpoint.scene.sphere.radius})


def on_markers(job: Job, run: Run, sightings: list[Sighting], size: float) -> Placement:
    """In millimetres, with the markers' plane at z = 0. Each is `size` millimetres wide."""
    views = set(_first_round(run))
    found = surveyed([each for each in sightings if each.view in views], run.cameras, run.up)
    frame = standing(run.frame.from_user(job.written_mesh().vertices), found.normal, found.height, found.along)
    by = f"{len(found.corners)} marker{'s' * (len(found.corners) > 1)} of {size:g} mm"
    return Placement.of(frame).in_millimetres(found.side, size, by, found.error)


def _first_round(run: Run) -> list[int]:
    """The training views that were taken before the object was turned over, if it was, and that were not left out."""
    later = set()
    if (saved := run.folder / files.FOUND_CAMERAS).is_file():
        found = FoundCameras.read(saved)
        later = {name for name, number in zip(found.names, found.rounds, strict=False) if number}
    return [view for view in run.used_views if run.checkpoint.scene.names[view] not in later] or run.used_views


def move(job: Job, run: Run, placement: Placement) -> None:
    """Moves the run's mesh.ply and cameras. If it is killed, each is either right or missing, and resuming makes it."""
    change, mesh, cameras = placement.frame.since(run.frame), job.written_mesh(), job.path(files.CAMERAS)
    files.refuse_if_users(cameras)
    mesh.vertices = change.to_user(mesh.vertices)
    contents = {cameras / name: content for name, content in moved_model(cameras, change).items()}
    contents[job.path(files.MESH)] = mesh_bytes(mesh, "ply")
    with deferred_interrupts() as interrupted:
        for path in (job.path(files.METRICS), *contents):
            path.unlink(missing_ok=True)
        placement.write(job.path(files.PLACEMENT))
        for path, content in contents.items():
            write_atomically(path, content)
    if interrupted.is_set():
        raise KeyboardInterrupt
