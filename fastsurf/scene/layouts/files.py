"""What readers share: pairing cameras with the files that they name, and reporting a file that is malformed."""

import json
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tokenize import TokenError
from typing import Any
from zipfile import BadZipFile

import numpy as np

from fastsurf.errors import FastsurfError
from fastsurf.scene.images import SUFFIXES, image_files
from fastsurf.scene.layouts.capture import left_out

LARGEST_CAMERA_FILE = 4 * 2**30
MALFORMED = (
    ValueError,
    TypeError,
    IndexError,
    AttributeError,
    ArithmeticError,
    EOFError,
    struct.error,
    BadZipFile,
    TokenError,
)
MASK_FOLDERS = ("masks", "mask")


@contextmanager
def parsing(path: Path, kind: str) -> Iterator[None]:
    if not path.is_file():
        raise FastsurfError(f"{path} is missing.")
    if path.stat().st_size > LARGEST_CAMERA_FILE:
        raise FastsurfError(f"{path} is larger than the limit of {LARGEST_CAMERA_FILE // 2**30} GiB.")
    try:
        with np.errstate(all="ignore"):  # a view with NaN or infinity is refused by name
            yield
    except KeyError as error:
        raise FastsurfError(f"{path} is not valid as {kind}: it lacks {error}.") from error
    except MALFORMED as error:
        raise FastsurfError(f"{path} is not valid as {kind}: {error}.") from error


def read_json(path: Path) -> Any:
    return json.loads(path.read_bytes())


def read_lines(path: Path) -> list[str]:
    return path.read_text("utf-8-sig").splitlines()


class Pairing:
    """Finds files by the names that a camera file gives, and remembers those that are missing."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._missing: list[Path] = []
        self._listings: dict[Path, list[Path]] = {}

    def has(self, name: str) -> bool:
        return bool(self._find(self._path(name)))

    def image(self, name: str) -> Path | None:
        path = self._find(typed := self._path(name))
        self._missing += [] if path else [typed]
        return path

    def named(self, name: str | None) -> Path | None:
        """A mask or map. Its absence is reported when it is read, which a run without it never does."""
        return self._find(self._path(name)) or self._path(name) if name else None

    def mask_beside(self, scene: Path, name: str) -> Path | None:
        """In a mask folder, under the photograph's name with .png added or in place of its suffix."""
        relative = Path(name.replace("\\", "/"))
        spellings = f"{relative}.png", relative.with_suffix(".png"), relative
        places = (scene / folder / spelling for folder in MASK_FOLDERS for spelling in spellings)
        return next(filter(None, map(self._find, places)), None)

    def notes(self) -> tuple[str, ...]:
        return (left_out(self._missing, "whose photographs are missing"),) if self._missing else ()

    def _path(self, name: str) -> Path:
        return self.folder / name.replace("\\", "/")

    def _find(self, path: Path) -> Path | None:
        """Whatever the case of its name, and with any image suffix if it has none."""
        if path.suffix.lower() in (*SUFFIXES, ".npy") and path.is_file():
            return path
        if path.parent not in self._listings:
            self._listings[path.parent] = image_files(path.parent) if path.parent.is_dir() else []
        name = path.name.lower()
        matches = [file for file in self._listings[path.parent] if name in (file.name.lower(), file.stem.lower())]
        if len(matches) > 1:
            raise FastsurfError(f"{path} could be any of {', '.join(file.name for file in matches)}. Keep one.")
        return matches[0] if matches else None


def image_folders(scene: Path) -> list[Path]:
    """Those that exist, largest photographs first. images_N holds copies that are N times smaller."""
    smaller = sorted(
        (path for path in scene.glob("images_*") if path.name[7:].isdecimal()), key=lambda p: int(p.name[7:])
    )
    return [path for path in (scene / "images", scene / "image", *smaller, scene) if path.is_dir()]
