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
from fastsurf.scene.layouts.capture import Capture

# Richest first: a sphere and masks, then distortion and sparse points, then cameras alone.
READERS = (idr, sdfstudio, transforms, colmap, mvsnet, middlebury, llff)


def read_capture(folder: Path, cameras: Path | None) -> Capture:
    if capture := raw_dtu.read(folder, cameras):  # its cameras lie outside the scene's folder
        return capture
    found = [(reader, sources) for reader in READERS if (sources := _sources(reader, folder, cameras))]
    if not found:
        expected = ", ".join(f"{reader.PATTERNS[0]} ({reader.NAME})" for reader in READERS)
        raise FastsurfError(
            f"{cameras or folder} holds no cameras that fastsurf can read. It looks for {expected} and raw DTU's "
            "rect_NNN photographs. COLMAP can find the cameras of plain photographs."
        )
    (reader, sources), *others = found
    capture = reader.read(folder, sources)
    if others and not cameras:
        names = " or ".join(str(paths[0].relative_to(folder)) for _, paths in others)
        return replace(capture, notes=(*capture.notes, f"--cameras can name {names} instead."))
    return capture


def _sources(reader: ModuleType, folder: Path, cameras: Path | None) -> list[Path]:
    if cameras and cameras.is_file():
        return [cameras] if fnmatch(cameras.name.lower(), reader.NAMED) else []
    patterns = [PurePosixPath(pattern).name for pattern in reader.PATTERNS] if cameras else reader.PATTERNS
    paths = (path for pattern in patterns for path in sorted((cameras or folder).glob(pattern)))
    return [path for path in dict.fromkeys(paths) if path.is_file() and not path.name.startswith(".")]
