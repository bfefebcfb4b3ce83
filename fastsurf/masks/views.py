"""Photographs as they are shown, with their lens distortion, and the windows of them that SAM is given."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from PIL import Image

from fastsurf.masks.sam import SIDE
from fastsurf.scene import Photograph
from fastsurf.scene.cameras import resizing
from fastsurf.scene.decoding import as_rgba, decode
from fastsurf.scene.intrinsics import Intrinsics
from fastsurf.scene.orientation import to_upright_pixels, upright, upright_size

FAR_OUT = 1e6  # a position


@dataclass(frozen=True)
class ShownView:
    """Positions in it are shares of its width and height, from its top left corner."""

    photograph: Photograph
    size: tuple[int, int]
    lens: Intrinsics  # to positions
    pose: np.ndarray  # [3, 4], from the world to the camera

    @classmethod
    def of(cls, photograph: Photograph) -> "ShownView":
        stored, tag = photograph.header.size, photograph.header.orientation
        size = upright_size(stored, tag)
        lens, pose = photograph.stored_camera()
        to_positions = np.array([[1, 0, 0.5], [0, 1, 0.5], [0, 0, 1]]) @ resizing(size, (1, 1))
        return cls(photograph, size, lens.resized(to_positions @ to_upright_pixels(stored, tag)), pose)

    @cached_property
    def centre(self) -> np.ndarray:
        return -self.pose[:, :3].T @ self.pose[:, 3]

    def project(self, points: np.ndarray) -> np.ndarray:
        """The positions [N, 2] of points [N, 3]. Those behind the camera are far out of the frame."""
        seen = self.pose[:, :3] @ points.T + self.pose[:, 3:]  # [3, N], since NumPy is slow along short rows
        x, y = seen[:2] / np.maximum(seen[2], 1e-9 * np.abs(seen).max(initial=1e-9))
        positions, is_behind = self.lens.unfolded_pixels(x, y, (1, 1)), seen[2] <= 0
        positions[is_behind] = np.copysign(FAR_OUT, positions[is_behind] - 0.5)  # a fisheye would show them
        return positions

    def extent(self, length: float, point: np.ndarray) -> np.ndarray:
        """The shares [2] of the width and the height that a length at a point covers."""
        return np.linalg.norm(self.lens.matrix[:2, :2], axis=1) * length / np.linalg.norm(point - self.centre)

    def picture(self, window: np.ndarray) -> np.ndarray:
        """[SIDE, SIDE, 3] uint8, of a window [2, 2] of least and greatest positions, stretched to a square."""
        header = self.photograph.header
        scale = min((SIDE / (window[1] - window[0]) / self.size).max(), 1)
        enough = round(header.size[0] * scale), round(header.size[1] * scale)
        decoding = replace(self.photograph.decoding, checks_jpegs=False)  # Loading the scene does that.
        pixels = np.ascontiguousarray(as_rgba(decode(self.photograph.path, header, decoding, enough)))
        stored = Image.frombuffer("RGBX", pixels.shape[1::-1], pixels)
        # It is quicker to turn the small picture than the large one. The centres of 2×2 pixels span the unit square.
        corners = np.c_[window, np.ones(2)] @ np.linalg.inv(to_upright_pixels((2, 2), header.orientation))[:2].T
        box = tuple((np.sort(corners, 0) * stored.size).ravel())
        small = np.asarray(stored.resize((SIDE, SIDE), Image.Resampling.BICUBIC, box))
        return upright(small[..., :3], header.orientation).copy()


def is_framed(positions: np.ndarray) -> np.ndarray:
    within = (positions >= 0) & (positions < 1)
    return within[..., 0] & within[..., 1]


def spread_out(points: np.ndarray, count: int, first: int = 0) -> list[int]:
    """Farthest point sampling: the numbers of at most `count` of the points [N, D]."""
    chosen, distances = [first], np.full(len(points), np.inf)
    while len(chosen) < min(count, len(points)):
        distances = np.minimum(distances, np.linalg.norm(points - points[chosen[-1]], axis=1))
        distances[chosen] = -1
        chosen.append(int(distances.argmax()))
    return chosen
