"""The run's folder: what it holds, which of that is fastsurf's to replace, and who may write into it."""

import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from fastsurf.errors import FastsurfError
from fastsurf.export import colmap_model
from fastsurf.runs.writing import check_writable
from fastsurf.scene.sequences import FRAME_NAME

CONFIG, CHECKPOINT, MESH = "config.yaml", "checkpoint.safetensors", "mesh.ply"
PREVIEW, REPORT, METRICS, STAGES = "preview.png", "report.html", "metrics.json", "stages.json"
CAMERAS, FOUND_CAMERAS, FRAMES = "cameras", "found-cameras.json", "video-frames"
REFINED = "refined.safetensors"
MARKERS, PLACEMENT, KEPT_SCALE = "markers.json", "placement.json", "kept-scale.json"
MASKS = "masks"
MESHES, WORKING_FRAMES, LABELS = "meshes", ".fastsurf-frames", "labels.safetensors"
# All of a run's own results. A run is cleared in this order, so that what is left is always known as one.
RUN_FILES = (
    METRICS,
    REPORT,
    MESH,
    REFINED,
    LABELS,
    WORKING_FRAMES,
    CAMERAS,
    PLACEMENT,
    KEPT_SCALE,
    MARKERS,
    PREVIEW,
    STAGES,
    MASKS,
    FRAMES,
    FOUND_CAMERAS,
    CONFIG,
    CHECKPOINT,
)
BOARD, LOCK = "tensorboard", ".lock"

FOLDER_CONTENTS = {CAMERAS: colmap_model.FILES, FRAMES: ("frame-*.jpg",), MASKS: ("*.png",)}
FOLDER_MARK = ".fastsurf"  # a file that tells those folders from the user's own of the same names
# Text that only fastsurf's files have near their start. Either shows a run, as the other may be damaged or deleted.
SIGNATURES = {CHECKPOINT: b'"__metadata__":{"fastsurf"', METRICS: b'"training_seconds"'}


def frame_meshes(folder: Path) -> dict[str, Path]:
    """Those of a sequence's frames that are done, by name and in order. Any other run may have the user's meshes/."""
    paths = (folder / MESHES).glob("*.ply") if (folder / MESHES / FOLDER_MARK).is_file() else ()
    numbered = [(int(match[1]), path) for path in paths if (match := FRAME_NAME.fullmatch(path.stem))]
    return {path.stem: path for _, path in sorted(numbered)}


def refuse_unless_run(folder: Path) -> None:
    if not (folder / CHECKPOINT).is_file():
        raise FastsurfError(f"{folder} is not a run's folder: it has no {CHECKPOINT}.")


def refuse_if_taken(folder: Path, overwrite: bool) -> None:
    """A new run replaces an old one only if told to, and never a file that fastsurf did not make."""
    if not (held := _results_in(folder)[::-1]):
        return
    if not holds_run(folder):
        raise FastsurfError(
            f"{folder} is not a run's folder, but holds {', '.join(held)}, which a run would replace. "
            "Choose another --out, or move what is there."
        )
    if not overwrite:
        raise FastsurfError(
            f"{folder} already holds a run. "
            "Carry it on with --resume, replace it with --overwrite, or choose another --out."
        )
    for name in FOLDER_CONTENTS.keys() & held:
        refuse_if_users(folder / name)


def refuse_if_users(subfolder: Path) -> None:
    """Refuses a run's `cameras`, `masks` or `video-frames` that fastsurf did not make, or the user has added to."""
    if not os.path.lexists(subfolder):
        return
    if subfolder.is_dir() and not subfolder.is_symlink():
        patterns = (".*", *FOLDER_CONTENTS[subfolder.name]) if (subfolder / FOLDER_MARK).is_file() else ()
        if all(any(map(path.match, patterns)) for path in subfolder.iterdir()):
            return
    raise FastsurfError(f"{subfolder} holds files that fastsurf did not make, and the run needs that name. Move them.")


def refuse_to_replace(folder: Path, inputs: Iterable[Path]) -> None:
    """Refuses an input that is, or lies in, one of the results of the run in `folder`."""
    results = [(folder / name).resolve() for name in _results_in(folder) if (folder / name).exists()]
    for path in inputs if results else ():
        if any(map(path.resolve().is_relative_to, results)):
            raise FastsurfError(f"{path} is an input, and replacing the run would delete it. Choose another --out.")


def _results_in(folder: Path) -> list[str]:
    """Most runs have no `masks`, so a folder of that name is the user's unless it is marked."""
    is_marked = (folder / MASKS / FOLDER_MARK).is_file()
    return [name for name in RUN_FILES if os.path.lexists(folder / name) and (name != MASKS or is_marked)]


def holds_run(folder: Path) -> bool:
    for name, signature in SIGNATURES.items():
        with suppress(OSError), (folder / name).open("rb") as file:
            if signature in file.read(1024):
                return True
    return False


def own_subfolder(subfolder: Path) -> Path:
    """Makes a run's `cameras`, `masks` or `video-frames`."""
    refuse_if_users(subfolder)
    subfolder.mkdir(exist_ok=True)
    (subfolder / FOLDER_MARK).touch()
    return subfolder


def clear_run(folder: Path) -> None:
    """Removes the results of a run that is being replaced. Other files stay."""
    logs = list(folder.glob(f"{BOARD}/events.out.*")) if holds_run(folder) else []
    for path in (*logs, *frame_meshes(folder).values(), *(folder / name for name in _results_in(folder))):
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        else:
            path.unlink(missing_ok=True)


@contextmanager
def claimed(folder: Path) -> Iterator[None]:
    """Keeps other processes from writing into the folder. A folder that it made and that stays empty is removed."""
    check_writable(folder)
    if (folder / LOCK).is_file() and (folder / LOCK).stat().st_size:  # locking would empty it
        raise FastsurfError(f"{folder / LOCK} belongs to another program. Choose another --out.")
    made = [place for place in (folder, *folder.parents) if not place.exists()]
    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(folder / LOCK).acquire(blocking=False)
    except Timeout as error:
        raise FastsurfError(f"Another process is writing into {folder}. Choose another --out.") from error
    try:
        with lock:
            yield
    finally:
        with suppress(OSError):
            if made and os.listdir(folder) in ([], [LOCK]):  # noqa: PTH208
                (folder / LOCK).unlink(missing_ok=True)
                for place in made:
                    place.rmdir()
