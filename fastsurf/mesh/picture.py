"""A quick shaded picture of a mesh, with no graphics library."""

from typing import NamedTuple

import numpy as np
from trimesh import Trimesh
from trimesh.util import unitize

POINTS_A_PIXEL, MOST_POINTS = 10, 5_000_000
SAME_SURFACE = 0.02  # in radii
LIGHT = unitize([-0.4, 0.5, 0.75])


class Viewpoint(NamedTuple):
    up: np.ndarray  # [3]
    towards: np.ndarray  # [3], from the object to the eye

    def axes(self) -> np.ndarray:
        """[3, 3], whose rows point right, up and at the eye."""
        right = unitize(np.cross(self.up, self.towards + 1e-6 * np.roll(self.up, 1) + 1e-9))
        return np.stack([right, np.cross(unitize(self.towards), right), unitize(self.towards)])


def shaded(mesh: Trimesh, viewpoint: Viewpoint, centre: np.ndarray, radius: float, side: int) -> np.ndarray:
    """[side, side] uint8: the sphere of that centre and radius, as points splatted with no perspective."""
    count = round(POINTS_A_PIXEL * mesh.area * (side / 2 / radius) ** 2) + 1
    points, faces = mesh.sample(min(count, MOST_POINTS), return_index=True, seed=0)
    x, y, z = viewpoint.axes() @ ((points - centre) / radius).T
    normals = np.asarray(mesh.face_normals)[faces] @ viewpoint.axes().T
    framed = (np.abs(x) < 1) & (np.abs(y) < 1)
    pixels = ((1 - y[framed]) * side / 2).astype(int) * side + ((1 + x[framed]) * side / 2).astype(int)
    nearest = np.full(side**2, -np.inf)
    np.maximum.at(nearest, pixels, z[framed])
    front = z[framed] > nearest[pixels] - SAME_SURFACE
    light = (0.15 + 0.6 * (normals @ LIGHT).clip(0) + 0.2 * np.abs(normals[:, 2]))[framed]
    counts, totals = (np.bincount(pixels[front], weights, side**2) for weights in (None, light[front]))
    return (np.where(counts > 0, totals / counts.clip(1), 1) * 255).astype(np.uint8).reshape(side, side)
