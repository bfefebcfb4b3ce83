"""One reader for each way of laying a scene out on disk.

A reader has a NAME, the PATTERNS of its camera files in order of preference, the pattern of a file that --cameras may
have NAMED, and `read(folder, sources)`.
"""

from dataclasses import replace
from fnmatch import fnmatch
from pathlib import Path, PurePosixPath
from types import ModuleType

from fastsurf.errors import FastsurfError
from fastsurf.scene.layouts import colmap, idr, llff, middlebury, mvsnet, raw_dtu, sdfstudio, transforms
from fastsurf.scene.layouts.capture import Capture, View

# Richest first: a sphere and masks, then distortion and sparse points, then cameras alone.
READERS = (idr, sdfstudio, transforms, colmap, mvsnet, middlebury, llff)
EXPECTED = ", ".join(f"{each.PATTERNS[0]} ({each.NAME})" for each in READERS) + " and raw DTU's rect_NNN photographs"


def read_capture(folder: Path, cameras: Path | None) -> Capture | None:
    if capture := raw_dtu.read(folder, cameras):  # its cameras lie outside the scene's folder
        return capture
    found = [(reader, sources) for reader in READERS if (sources := _sources(reader, folder, cameras))]
    if not found:
        return None
    (reader, sources), *others = found
    capture = reader.read(folder, sources)
    if others and not cameras:
        names = " or ".join(str(paths[0].relative_to(folder)) for _, paths in others)
        return replace(capture, notes=(*capture.notes, f"--cameras can name {names} instead."))
    return capture


def read_viewpoints(source: Path, size: tuple[int, int]) -> list[View]:
    """Cameras that need no photographs. `size` serves where the file gives none."""
    for reader in (idr, transforms, colmap):
        if fnmatch(source.name.lower(), reader.NAMED) and (views := reader.viewpoints(source, size)):
            return views
    raise FastsurfError(f"{source} holds no cameras. Give a transforms.json, an IDR .npz or COLMAP's cameras file.")


def _sources(reader: ModuleType, folder: Path, cameras: Path | None) -> list[Path]:
    if cameras and cameras.is_file():
        return [cameras] if fnmatch(cameras.name.lower(), reader.NAMED) else []
    patterns = [PurePosixPath(pattern).name for pattern in reader.PATTERNS] if cameras else reader.PATTERNS
    paths = (path for pattern in patterns for path in sorted((cameras or folder).glob(pattern)))
    return [path for path in dict.fromkeys(paths) if path.is_file() and not path.name.startswith(".")]
