"""Rough points of a scene, from pairs of thumbnails. They show how far it reaches before anything is trained."""

import numpy as np
import torch
from PIL import Image
from torch.nn.functional import avg_pool2d, grid_sample

from fastsurf.scene.cameras import centres_of, normalised, rotations_of

THUMBNAIL, WINDOW = 96, 7  # pixels
MOST_PAIRS, DEPTHS = 24, 96
OVERLAP_COSINE = 0.85
LEAST_CORRELATION, LEAST_CONTRAST = 0.9, 2.0


def matched_points(images: list[np.ndarray], projections: np.ndarray) -> tuple[np.ndarray, float]:
    """Points [N, 3] on which two views agree, some of them false, and their share of the pixels that were tried."""
    projections = normalised(projections)
    forward, centres = rotations_of(projections)[:, 2], centres_of(projections)
    baselines = np.linalg.norm(centres[:, None] - centres, axis=-1) * (forward @ forward.T > OVERLAP_COSINE)
    firsts = np.flatnonzero(baselines.any(1))
    pairs = [[view, _middling(baselines[view])] for view in firsts[:: len(firsts) // MOST_PAIRS + 1]]
    found = (_matches([images[view] for view in pair], projections[pair]) for pair in pairs)
    points = np.concatenate([np.empty((0, 3)), *found])
    return points, len(points) / max(len(pairs) * THUMBNAIL**2, 1)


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
