"""Between a view's working pixels and those of its photograph as a picture viewer shows it, upright at full size."""

import numpy as np
from scipy.optimize import least_squares

from fastsurf.errors import FastsurfError
from fastsurf.scene.loading import Scene
from fastsurf.scene.orientation import to_upright_pixels, upright_size


def stored_pixels(scene: Scene, view: int, working: np.ndarray) -> np.ndarray:
    """Columns and rows [N, 2] in the photograph's file, from those in the scene's undistorted and shrunken copy."""
    lens, pose = scene.photographs[view].stored_camera()
    x, y, z = pose[:, :3] @ np.linalg.solve(scene.projections[view, :, :3], np.c_[working, np.ones(len(working))].T)
    return lens.pixels(x / z, y / z)


def shown_pixel(scene: Scene, view: int, working: np.ndarray) -> np.ndarray:
    """Likewise [2] for one pixel [2], in the photograph once it is upright."""
    header = scene.photographs[view].header
    return to_upright_pixels(header.size, header.orientation)[:2] @ [*stored_pixels(scene, view, working[None])[0], 1]


def working_pixel(scene: Scene, view: int, shown: np.ndarray) -> np.ndarray:
    """The inverse of `shown_pixel`."""
    photograph = scene.photographs[view]
    size = upright_size(photograph.header.size, photograph.header.orientation)
    if not ((shown >= -0.5) & (shown < size)).all():
        raise FastsurfError(f"Pixel {shown[0]:g} {shown[1]:g} is outside {photograph.name}, of {size[0]}×{size[1]}.")
    return least_squares(lambda at: shown_pixel(scene, view, at) - shown, scene.frames[view, 1:].numpy() / 2).x
