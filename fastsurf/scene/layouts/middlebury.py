"""The Middlebury multi-view sets: a count, then a line of K, R and t for each photograph."""

from pathlib import Path

import numpy as np

from fastsurf.scene.layouts.capture import Capture, View
from fastsurf.scene.layouts.files import Pairing, parsing, read_lines

NAME, NAMED, PATTERNS = "Middlebury", "*_par.txt", ("*_par.txt",)


def read(folder: Path, sources: list[Path]) -> Capture:
    source, pairing, views = sources[0], Pairing(folder), []
    with parsing(source, "Middlebury cameras"):
        count, *lines = (line.strip() for line in read_lines(source) if line.strip())
        if int(count) != len(lines):
            raise ValueError(f"it promises {count} cameras and holds {len(lines)}")
        for line in lines:
            name, *numbers = line.rsplit(maxsplit=21)
            lens, rotation, translation = np.split(np.array(numbers, float).reshape(7, 3), [3, 6])
            if image := pairing.image(name):
                views.append(View(image, lens @ np.c_[rotation, translation.T], pairing.mask_beside(folder, name)))
    return Capture(NAME, source, views, notes=pairing.notes())
