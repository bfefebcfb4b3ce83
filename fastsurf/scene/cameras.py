"""Cameras in the unit sphere's frame. docs/scenes.md has the conventions."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from fastsurf.errors import FastsurfError


@dataclass(frozen=True)
class Sphere:
    """The region to reconstruct, in the user's frame and units."""

    centre: tuple[float, float, float]
    radius: float

    @classmethod
    def around(cls, centre: np.ndarray, radius: float) -> "Sphere":
        if not np.isfinite([*centre, radius]).all() or radius <= 0:
            raise FastsurfError("The scene's sphere holds NaN or has no size. Give one with --bounds X Y Z R.")
        return cls((float(centre[0]), float(centre[1]), float(centre[2])), float(radius))

    def to_user(self, points: np.ndarray) -> np.ndarray:
        return points * self.radius + self.centre

    def __str__(self) -> str:
        return f"radius {self.radius:.4g} at ({', '.join(f'{x:.4g}' for x in self.centre)})"


def normalised(projections: np.ndarray) -> np.ndarray:
    """Projections [V, 3, 4] of any scale and sign, rescaled so that the third row gives depth."""
    left = projections[:, :, :3]
    return projections * (np.sign(np.linalg.det(left)) / np.linalg.norm(left[:, 2], axis=-1))[:, None, None]


def world_to_camera(camera_to_world: np.ndarray) -> np.ndarray:
    """[3, 4] from [3 or 4, 4]. A pose that cannot be inverted gives NaN, so that its view is refused by name."""
    rotation, centre = camera_to_world[:3, :3], camera_to_world[:3, 3]
    if not np.isfinite(rotation).all() or np.linalg.matrix_rank(rotation) < 3:
        return np.full((3, 4), np.nan)
    return np.linalg.solve(rotation, np.c_[np.eye(3), -centre])


def centres_of(projections: np.ndarray) -> np.ndarray:
    return -np.linalg.solve(projections[:, :, :3], projections[:, :, 3:])[..., 0]


def packed_cameras(projections: np.ndarray, sphere: Sphere) -> Tensor:
    """Projections [V, 3, 4] from the user's frame to pixels, as the [V, 24] that the operations take."""
    to_user = np.diag([sphere.radius] * 3 + [1.0])
    to_user[:3, 3] = sphere.centre
    inside = normalised(projections @ to_user)
    parts = inside, np.linalg.inv(inside[:, :, :3]), centres_of(inside)
    return torch.from_numpy(np.concatenate([part.reshape(len(inside), -1) for part in parts], 1)).float()
