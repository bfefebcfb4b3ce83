"""Starting and resuming a run: its stages in order, each skipped if it is done."""

from collections.abc import Sequence
from pathlib import Path

from fastsurf.errors import FastsurfError, need
from fastsurf.pipeline.field import FieldStage, reload
from fastsurf.pipeline.inputs import CameraStage, MaskStage
from fastsurf.pipeline.judging import VerdictStage
from fastsurf.pipeline.labelling import LabelStage
from fastsurf.pipeline.markers import MarkerStage
from fastsurf.pipeline.meshing import MeshStage
from fastsurf.pipeline.placing import PlaceStage, measured_scale
from fastsurf.pipeline.refining import RefineStage
from fastsurf.pipeline.results import write_results
from fastsurf.pipeline.scaling import Measurement, rescale
from fastsurf.pipeline.sequence import SequenceStage
from fastsurf.pipeline.stage import Job, Stage, run_stages
from fastsurf.pipeline.texturing import TextureStage
from fastsurf.runs import files, starting
from fastsurf.runs.camera_model import has_camera_model
from fastsurf.runs.events import Noted, Reporter, Watcher
from fastsurf.runs.found_masks import are_mended
from fastsurf.runs.reloading import moved
from fastsurf.runs.run import Run
from fastsurf.runs.settings import RunSettings
from fastsurf.runs.writing import check_writable
from fastsurf.scene import Scene, SceneSettings, demo
from fastsurf.scene.locate import locate_cameras, locate_scene

INPUTS = (CameraStage(), MaskStage())
SURFACE = (FieldStage(), LabelStage(), MeshStage(), RefineStage(), TextureStage())
STAGES: Sequence[Stage] = (
    *INPUTS,
    MarkerStage(),
    *SURFACE,
    PlaceStage(),
    VerdictStage(),
    SequenceStage((*INPUTS, *SURFACE)),
)


def start(settings: RunSettings, scene: Scene | None, folder: Path, overwrite: bool, watch: Watcher) -> Run:
    """`scene` is that of the settings, if it is already loaded."""
    _check_installed(settings)
    check_writable(folder)
    settings = settings.model_copy(update={"scene": scene.settings if scene else _located(settings.scene)})
    with files.claimed(folder):
        starting.move_in_if_ready(folder)
        files.refuse_if_taken(folder, overwrite)
        files.refuse_to_replace(folder, map(Path, filter(None, [settings.scene.source, settings.scene.cameras])))
        try:
            starting.begin(folder, settings)
            return _run_stages(Job(folder, settings, watch, scene=scene))
        except Exception:  # Ctrl-C is not one, and leaves a run that can be resumed
            starting.discard(folder)
            raise


def resume(folder: Path, watch: Watcher, backend: str | None, device: str | None, source: str | None) -> Run:
    """`source` is the scene's new place."""
    if not starting.is_starting(folder):
        files.refuse_unless_run(folder)
    with files.claimed(folder):
        starting.move_in_if_ready(folder)
        stored = None if starting.is_starting(folder) else Run(folder)
        settings = stored.settings if stored else starting.settings_of(folder)
        if backend or device:  # the stored half of the pair might not suit the new half
            settings = settings.model_copy(update={"backend": backend or "auto", "device": device or "auto"})
        _check_installed(settings)
        job = Job(folder, settings, watch)
        if stored and are_mended(folder, stored.checkpoint.scene.decisions):
            files.refuse_if_taken(folder, overwrite=True)
            job.settings = settings.model_copy(update={"scene": moved(settings.scene, source)})
            starting.begin_with_mended_masks(folder, job.settings, measured_scale(stored))
            watch(Noted(f"The masks in {folder / files.MASKS} have been changed, so training begins again."))
        elif not stored:
            job.settings = settings.model_copy(update={"scene": moved(settings.scene, source)})
            if files.holds_run(folder) and not starting.is_mending(folder):
                watch(Noted(f"Carrying on with the run that --overwrite began, which replaces the one in {folder}."))
        else:
            job.run = stored
            job.scene = reload(job, source, Reporter(FieldStage.name, watch)) if source else None
        return _run_stages(job)


def scale(folder: Path, measured: Measurement, source: str | None, watch: Watcher) -> Run:
    """Rewrites the results of a finished run in millimetres. `source` is the scene's new place."""
    measured.check()
    files.refuse_unless_run(folder)
    with files.claimed(folder):
        stored = Run(folder)
        job = Job(folder, stored.settings, watch)
        job.run = stored
        if job.is_starting or not (job.path(files.MESH).is_file() and has_camera_model(folder)):
            raise FastsurfError(f"{folder} lacks its mesh or its cameras. Finish it with `fastsurf train --resume`.")
        if files.frame_meshes(folder):
            raise FastsurfError(f"{folder} holds a sequence, whose frames keep the scale of its cameras.")
        rescale(job, measured, source)
        return _run_stages(job)


def _run_stages(job: Job) -> Run:
    run_stages(STAGES, job)
    run = job.run
    if not job.is_finished:
        write_results(run, job, [stage.name for stage in STAGES])
    return run


def _check_installed(settings: RunSettings) -> None:
    if settings.tensorboard:
        need("board", "Logging to TensorBoard", "tensorboard")
    if settings.marker_size:
        need("capture", "Finding markers", "cv2")


def _located(scene: SceneSettings) -> SceneSettings:
    """With absolute paths, so that the run can be resumed from any folder."""
    if scene.source in demo.NAMES:
        return scene
    source = locate_scene(scene.source)
    cameras = scene.cameras and str(locate_cameras(scene.cameras, source))
    return scene.model_copy(update={"source": str(source), "cameras": cameras})
