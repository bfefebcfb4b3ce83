"""Lens distortion, and resampling a photograph as a pinhole camera would have taken it."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import torch
from scipy.optimize import least_squares
from torch.nn.functional import grid_sample, interpolate

ZOOMS = 1.002 ** np.arange(550)  # the focal lengths that a pinhole may have, as multiples of the lens's, up to 3
EDGE_POINTS = 64  # along each side of a frame, at which it is checked that the lens saw it
TANGENTIAL_INDEX = {"brown": 2, "fisheye": 4, "fov": 1}  # where p1 and p2 stand among the coefficients
WIDEST = 1.3  # times the frame; beyond it a lens's polynomial may fold points back in
BAND_PIXELS = 2**15  # that are resampled at a time, so that their floats stay in the cache
LATTICE = 257  # points a side at which distortion is computed exactly

Window = tuple[int, int, int, int]  # a part of a picture: its first column and row, its width and its height


@dataclass(frozen=True)
class Intrinsics:
    matrix: np.ndarray  # [3, 3], to pixels whose centres are integers
    model: Literal["brown", "fisheye", "fov"] = "brown"
    # brown: OpenCV's k1 k2 p1 p2 k3 k4 k5 k6, then the numerator's r⁸ term. fisheye: k1 k2 k3 k4 p1 p2. fov: omega.
    coefficients: tuple[float, ...] = ()  # those left out at the end are zero

    @property
    def distorts(self) -> bool:
        return self.model == "fisheye" or any(self.coefficients)

    def resized(self, to_new_pixels: np.ndarray) -> "Intrinsics":
        return replace(self, matrix=to_new_pixels @ self.matrix)

    def turned(self, to_new_pixels: np.ndarray) -> tuple["Intrinsics", np.ndarray]:
        """For the picture after quarter turns or mirroring [3, 3], and the rotation [3, 3] to its camera's axes."""
        down = to_new_pixels[1, :2]
        rotation = np.array([[down[1], -down[0], 0], [*down, 0], [0, 0, 1]])
        return self.resized(to_new_pixels)._in_axes(rotation), rotation

    def with_positive_focal_lengths(self) -> "Intrinsics":
        """The same lens, for camera axes that point right and down in the picture."""
        return self._in_axes(np.diag(np.sign(np.diag(self.matrix))))

    def _in_axes(self, change: np.ndarray) -> "Intrinsics":
        """For a camera whose x and y axes are swapped or negated by `change` [3, 3]."""
        coefficients = self.coefficients
        if len(coefficients) > (first := TANGENTIAL_INDEX[self.model]):
            p1, p2 = (*coefficients, 0.0)[first : first + 2]
            p2, p1 = (change[:2, :2] @ [p2, p1]).tolist()  # tangential distortion has a direction, (p2, p1)
            coefficients = (*coefficients[:first], p1, p2, *coefficients[first + 2 :])
        return Intrinsics(self.matrix @ change.T, self.model, coefficients)

    def recalibrated(self, change: np.ndarray, size: tuple[int, int]) -> "Intrinsics":
        """The lens that shows each direction d where this one shows `change` [3, 3] times d, over a frame of that size.

        A new focal length rescales the radius that distortion is a function of, so the coefficients are fitted again.
        """
        lens = replace(self, matrix=self.matrix @ change)
        used = np.flatnonzero(self.coefficients)
        if not len(used) or np.allclose(change, np.eye(3), rtol=0, atol=1e-6):
            return lens
        positions = np.stack(np.meshgrid(*(np.linspace(0, side - 1, 16) for side in size)), -1)
        wanted = _sources(self, self.matrix, positions)

        def with_coefficients(values: np.ndarray) -> Intrinsics:
            coefficients = np.array(self.coefficients)
            coefficients[used] = values
            return replace(lens, coefficients=tuple(coefficients.tolist()))

        def errors(values: np.ndarray) -> np.ndarray:
            return (_sources(with_coefficients(values), lens.matrix, positions) - wanted).ravel()

        return with_coefficients(least_squares(errors, np.array(self.coefficients)[used]).x)

    def unfolded_pixels(self, x: np.ndarray, y: np.ndarray, size: tuple[int, int]) -> np.ndarray:
        """[N, 2] as `pixels` gives, for directions [N] that may lie far outside a frame of that width and height."""
        # Columns and rows come first, since NumPy is slow along short rows.
        plain = self.matrix[:2, :2] @ np.stack([x, y]) + self.matrix[:2, 2:]
        if not self.distorts:
            return plain.T
        is_near = (np.abs(plain / np.c_[list(size)] - 0.5).max(0) < WIDEST / 2) | (self.model != "brown")
        return np.where(is_near, np.ascontiguousarray(self.pixels(x, y).T), plain).T

    def pixels(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        """The columns and rows [..., 2] that see the directions (x, y, 1)."""
        k = (*self.coefficients, *[0.0] * 9)
        radius = np.hypot(x, y) + 1e-12
        if self.model == "fisheye":  # its terms apply to the equidistant point, whose radius is the angle off the axis
            x, y = (each * np.arctan(radius) / radius for each in (x, y))
        squared = x * x + y * y
        if self.model == "fisheye":
            gain = np.polyval([k[3], k[2], k[1], k[0], 1], squared)
        elif self.model == "fov":
            gain = np.arctan(2 * radius * np.tan(k[0] / 2)) / (radius * k[0])
        else:
            gain = np.polyval([k[8], k[4], k[1], k[0], 1], squared) / np.polyval([k[7], k[6], k[5], 1], squared)
        p1, p2 = k[TANGENTIAL_INDEX[self.model] :][:2]
        shift_x = 2 * p1 * x * y + p2 * (squared + 2 * x * x)
        shift_y = 2 * p2 * x * y + p1 * (squared + 2 * y * y)
        return np.stack([gain * x + shift_x, gain * y + shift_y], -1) @ self.matrix[:2, :2].T + self.matrix[:2, 2]


def calibration_matrix(fx: float, fy: float, cx: float, cy: float, skew: float = 0.0) -> np.ndarray:
    """From a layout that puts pixel centres at halves."""
    return np.array([[fx, skew, cx - 0.5], [0, fy, cy - 0.5], [0, 0, 1]])


def widest_pinhole(lens: Intrinsics, width: int, height: int) -> np.ndarray | None:
    """The matrix of the least zoomed-in pinhole whose every pixel the lens saw, so that none has to be made up."""
    along = np.linspace(0, 1, EDGE_POINTS)
    edges = np.concatenate([np.c_[along, 0 * along + side] for side in (0, 1)])
    last = np.array([width - 1, height - 1])
    border = np.concatenate([edges, edges[:, ::-1]]) * last
    for zoom in ZOOMS:
        pinhole = lens.matrix @ np.diag([zoom, zoom, 1])
        seen = _sources(lens, pinhole, border)
        if ((seen >= -0.5) & (seen <= last + 0.5)).all():
            return pinhole
    return None


def undistorted(image: np.ndarray, lens: Intrinsics, pinhole: np.ndarray, window: Window | None = None) -> np.ndarray:
    """[height, width, channels] uint8: the pinhole's picture, or a window of it."""
    left, top, width, height = window or (0, 0, *image.shape[1::-1])
    # Distortion is smooth, so it is worked out on a coarse lattice and interpolated.
    positions = np.stack(np.meshgrid(*(np.linspace(0, side - 1, LATTICE) for side in (width, height))), -1)
    sources = _sources(lens, pinhole, positions + np.array([left, top]))
    if window:  # only what it shows is turned into floats
        first, last = (sources.min((0, 1)) - 2).clip(0).astype(int), (sources.max((0, 1)) + 3).astype(int)
        image, sources = image[first[1] : last[1], first[0] : last[0]], sources - first
    coarse = torch.from_numpy(sources / np.subtract(image.shape[1::-1], 1) * 2 - 1).float()
    grid = interpolate(coarse.permute(2, 0, 1)[None], (height, width), mode="bilinear", align_corners=True)
    channels = torch.from_numpy(image.copy()).permute(2, 0, 1).float()
    result, rows = torch.empty(height, width, len(channels), dtype=torch.uint8), BAND_PIXELS // width + 1
    for band, places in zip(result.split(rows), grid.permute(0, 2, 3, 1).split(rows, 1), strict=True):
        resampled = grid_sample(channels[None], places, "bicubic", "border", align_corners=True)
        band.copy_(resampled[0].round_().clamp_(0, 255).permute(1, 2, 0))
    return result.numpy()


def _sources(lens: Intrinsics, pinhole: np.ndarray, positions: np.ndarray) -> np.ndarray:
    inverse = np.linalg.inv(pinhole)
    directions = positions @ inverse[:2, :2].T + inverse[:2, 2]
    return lens.pixels(directions[..., 0], directions[..., 1])
