"""MVSNet and BlendedMVS: one text file for each camera."""

from pathlib import Path

import numpy as np

from fastsurf.scene.layouts.capture import Capture, View
from fastsurf.scene.layouts.files import Pairing, image_folders, parsing, read_lines

NAME, NAMED, PATTERNS = "MVSNet", "*_cam.txt", ("cams/*_cam.txt",)


def read(folder: Path, sources: list[Path]) -> Capture:
    blended = folder / "blended_images"
    pairing, views = Pairing(blended if blended.is_dir() else image_folders(folder)[0]), []
    for source in sources:
        with parsing(source, "an MVSNet camera"):
            words = " ".join(read_lines(source)).split()
            pose = np.array(words[words.index("extrinsic") + 1 :][:16], float).reshape(4, 4)
            lens = np.array(words[words.index("intrinsic") + 1 :][:9], float).reshape(3, 3)
            if image := pairing.image(source.name.removesuffix("_cam.txt")):
                views.append(View(image, lens @ pose[:3], pairing.mask_beside(folder, image.name)))
    return Capture(NAME, sources[0].parent, views, notes=pairing.notes())
