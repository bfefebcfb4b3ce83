"""A run that has no checkpoint yet. It waits in a hidden folder, so that if it fails an older run stays whole."""

import shutil
from pathlib import Path

from fastsurf.config import read_yaml
from fastsurf.runs import files
from fastsurf.runs.placement import Placement
from fastsurf.runs.settings import RunSettings, from_tree
from fastsurf.runs.writing import write_atomically
from fastsurf.system import replace

STARTING = ".fastsurf-starting"
MENDING = "mending"


def begin(folder: Path, settings: RunSettings) -> None:
    discard(folder)
    write_atomically(folder / STARTING / files.CONFIG, settings.to_yaml().encode())


def begin_with_mended_masks(folder: Path, settings: RunSettings, scale: Placement | None) -> None:
    """The new run takes over the old one's cameras and `scale`, and its masks as they are when they are read."""
    discard(folder)
    if scale:
        scale.write(folder / STARTING / files.KEPT_SCALE)
    write_atomically(folder / STARTING / MENDING, b"")
    if (folder / files.FOUND_CAMERAS).is_file():
        write_atomically(folder / STARTING / files.FOUND_CAMERAS, (folder / files.FOUND_CAMERAS).read_bytes())
    write_atomically(folder / STARTING / files.CONFIG, settings.to_yaml().encode())


def is_mending(folder: Path) -> bool:
    return (folder / STARTING / MENDING).is_file()


def is_starting(folder: Path) -> bool:
    return any((folder / STARTING / name).is_file() for name in (files.CONFIG, files.CHECKPOINT))


def settings_of(folder: Path) -> RunSettings:
    return from_tree(read_yaml(folder / STARTING / files.CONFIG))


def discard(folder: Path) -> None:
    shutil.rmtree(folder / STARTING, ignore_errors=True)


def move_in_if_ready(folder: Path) -> None:
    """Once the new run has a checkpoint, it replaces the old one. If that is cut short, a second call completes it."""
    hidden = folder / STARTING
    if not (hidden / files.CHECKPOINT).is_file():
        return
    if (hidden / files.CONFIG).is_file():  # it is moved first, so nothing in `folder` is the new run's yet
        files.refuse_if_taken(folder, overwrite=True)
        files.clear_run(folder)
    for name in (files.CONFIG, *files.RUN_FILES):  # the checkpoint comes last
        if (hidden / name).exists():
            replace(hidden / name, folder / name)
    discard(folder)
