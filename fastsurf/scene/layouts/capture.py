"""What every layout's reader returns."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from fastsurf.errors import FastsurfError
from fastsurf.scene.cameras import Sphere


@dataclass(frozen=True)
class Capture:
    layout: str
    images: list[Path]
    masks: list[Path]  # one for each image, or none
    projections: np.ndarray  # [V, 3, 4], from the user's frame to pixels whose centres are integers
    sphere: Sphere | None = None
    sphere_encloses: bool = True  # false where the layout makes no such promise

    def __post_init__(self) -> None:
        for image, projection in zip(self.images, self.projections, strict=True):
            if not np.isfinite(projection).all() or np.linalg.matrix_rank(projection[:, :3]) < 3:
                raise FastsurfError(f"The camera of {image} is not valid: its matrix holds NaN or is singular.")
