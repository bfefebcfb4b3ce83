"""Cameras in the unit sphere's frame. docs/scenes.md has the conventions."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor


@dataclass(frozen=True)
class Sphere:
    """The region to reconstruct, in the user's frame and units."""

    centre: tuple[float, float, float]
    radius: float

    @classmethod
    def around(cls, centre: np.ndarray, radius: float) -> "Sphere":
        return cls((float(centre[0]), float(centre[1]), float(centre[2])), float(radius))

    def to_user(self, points: np.ndarray) -> np.ndarray:
        return points * self.radius + self.centre

    def __str__(self) -> str:
        return f"radius {self.radius:.4g} at ({', '.join(f'{x:.4g}' for x in self.centre)})"


def normalised(projections: np.ndarray) -> np.ndarray:
    """Projections [V, 3, 4] of any scale and sign, rescaled so that the third row gives depth."""
    left = projections[:, :, :3]
    return projections * (np.sign(np.linalg.det(left)) / np.linalg.norm(left[:, 2], axis=-1))[:, None, None]


def centres_of(projections: np.ndarray) -> np.ndarray:
    return -np.linalg.solve(projections[:, :, :3], projections[:, :, 3:])[..., 0]


def packed_cameras(projections: np.ndarray, sphere: Sphere) -> Tensor:
    """Projections [V, 3, 4] from the user's frame to pixels, as the [V, 24] that the operations take."""
    to_user = np.diag([sphere.radius] * 3 + [1.0])
    to_user[:3, 3] = sphere.centre
    inside = normalised(projections @ to_user)
    parts = inside, np.linalg.inv(inside[:, :, :3]), centres_of(inside)
    return torch.from_numpy(np.concatenate([part.reshape(len(inside), -1) for part in parts], 1)).float()
