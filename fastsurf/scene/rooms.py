"""Recognising a room: cameras that look outward, and whose photographs agree that they really do."""

import numpy as np
import torch
from PIL import Image
from torch.nn.functional import avg_pool2d, grid_sample

from fastsurf.scene.cameras import Sphere, centres_of, normalised, rotations_of

THUMBNAIL, WINDOW = 96, 7  # pixels
MOST_PAIRS, DEPTHS = 24, 96
OVERLAP_COSINE = 0.85
LEAST_CORRELATION, LEAST_CONTRAST = 0.9, 2.0
LEAST_MATCHED = 0.02  # of the pixels,
CLEARLY_MORE = 1.5  # and this many times what the same cameras, turned to face the other way, match
WALL_MARGIN = 1.4
FARTHEST = 2.0  # times the median distance; matches beyond are mostly false


def room_around(projections: np.ndarray, points: np.ndarray) -> Sphere:
    """The sphere that holds the cameras and all but the farthest of some points [N, 3] on the walls."""
    centre = np.quantile(points, [0.03, 0.97], axis=0).mean(0)
    walls = np.quantile(np.linalg.norm(points - centre, axis=1), 0.95)
    return Sphere.around(centre, WALL_MARGIN * max(walls, *np.linalg.norm(centres_of(projections) - centre, axis=1)))


def wall_points(images: list[np.ndarray], projections: np.ndarray) -> tuple[np.ndarray, bool]:
    """Points [N, 3] on which pairs of views agree, and whether they show that the cameras are right as given.

    A ring of cameras with OpenGL's axes also seems to look outward. Only its photographs can tell it from a room.
    """
    projections = normalised(projections)
    rotations, centres = rotations_of(projections), centres_of(projections)
    lenses = projections[:, :, :3] @ rotations.transpose(0, 2, 1)
    turned = lenses @ np.diag([1, -1, -1]) @ np.linalg.inv(lenses) @ projections
    baselines = np.linalg.norm(centres[:, None] - centres, axis=-1)
    baselines *= rotations[:, 2] @ rotations[:, 2].T > OVERLAP_COSINE
    firsts = np.flatnonzero(baselines.any(1))
    pairs = [(view, _middling(baselines[view])) for view in firsts[:: len(firsts) // MOST_PAIRS + 1]]
    points, others = (
        np.concatenate([np.empty((0, 3)), *(_matches([images[v] for v in pair], cameras[[*pair]]) for pair in pairs)])
        for cameras in (projections, turned)
    )
    distances = np.linalg.norm(points - centres.mean(0), axis=1)
    near = distances < FARTHEST * np.median(distances) if len(points) else slice(None)
    return points[near], len(points) > max(CLEARLY_MORE * len(others), LEAST_MATCHED * len(pairs) * THUMBNAIL**2)


def _middling(baselines: np.ndarray) -> int:
    candidates = np.flatnonzero(baselines)
    return int(candidates[baselines[candidates].argsort()[len(candidates) // 2]])


def _matches(images: list[np.ndarray], projections: np.ndarray) -> np.ndarray:
    """Sweeps planes through the first of two views, and keeps the pixels that match the second well at one."""
    greens = (Image.fromarray(image[..., 1]).resize((THUMBNAIL,) * 2, Image.Resampling.BILINEAR) for image in images)
    own, other = (torch.tensor(np.array(green)).float() for green in greens)
    sizes, centres = np.array([image.shape[1::-1] for image in images]), centres_of(projections)
    pixels = (np.moveaxis(np.mgrid[:THUMBNAIL, :THUMBNAIL][::-1], 0, -1) + 0.5) / THUMBNAIL * sizes[0] - 0.5
    directions = np.dstack([pixels, np.ones(pixels.shape[:2])]) @ np.linalg.inv(projections[0, :, :3]).T
    depths = np.linalg.norm(centres[1] - centres[0]) / np.linspace(0.01, 1, DEPTHS)
    seen = depths[:, None, None, None] * (directions @ projections[1, :, :3].T) + projections[1] @ [*centres[0], 1]
    grid = torch.tensor((seen[..., :2] / seen[..., 2:].clip(1e-9) + 0.5) / sizes[1] * 2 - 1).float().clamp(-2, 2)
    warped = grid_sample(other.expand(DEPTHS, 1, -1, -1), grid, align_corners=False)[:, 0]

    def mean(values: torch.Tensor) -> torch.Tensor:
        return avg_pool2d(values, WINDOW, 1, WINDOW // 2, count_include_pad=False)

    def detail(values: torch.Tensor) -> torch.Tensor:
        """Without shading, which matches at any depth."""
        return values - mean(values)

    own, warped = detail(own[None]), detail(warped)
    energies = [mean(each.square()) + LEAST_CONTRAST**2 / 10 for each in (own, warped)]
    correlation = mean(own * warped) / (energies[0] * energies[1]).sqrt() * (grid.abs().amax(-1) < 1)
    best, plane = (each.numpy() for each in correlation.max(0))
    matched = (best > LEAST_CORRELATION) & (plane > 0)
    return centres[0] + depths[plane[matched], None] * directions[matched]
