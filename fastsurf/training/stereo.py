"""A head start from stereo: patches swept along rays show where matter is, and the young field is made to hold it.

Rendering only moves surface that is already there, so it is slow to reach thin parts and separate objects. Stereo is
never used to carve, since a highlight matches just as well, at a point inside the object.
"""

from typing import Annotated

import numpy as np
import torch
from pydantic import Field
from scipy.spatial import KDTree
from torch import Tensor

from fastsurf.config import Schedule, Settings, scheduled
from fastsurf.render.model import Model
from fastsurf.sampling.strata import shifted
from fastsurf.training.batches import Batch, PixelSampler
from fastsurf.training.consistency import PatchConsistency

DEPTHS, RAYS_AT_ONCE = 192, 128
SOURCES, AGREEING = 5, 3  # of the nearest views; the rest may be occluded
PITCH = 1.5
LEAST_CORRELATION = 0.5
LEAST_LEAD, PEAK_WIDTH = 0.1, 0.04  # over every depth that is more than this many radii away
WITNESSES, WITNESS_REACH = 2, 0.03  # a point needs this many from other views, within this many radii
BEHIND = 0.01  # a match is only so exact, so matter is asked for this far beyond it
DRAWN = 256  # points in a step


class StereoSettings(Settings):
    rays: Annotated[int, Field(ge=0, le=2**20)] = 0
    weight: Schedule = Field(0, validate_default=True)


class StereoStart:
    def __init__(self, settings: StereoSettings, pixels: PixelSampler, patches: PatchConsistency) -> None:
        self.settings = settings
        self._matter = find_matter(pixels, patches, settings.rays) if settings.rays else torch.empty(0, 3)

    def losses(self, model: Model, generator: torch.Generator) -> dict[str, Tensor]:
        weight = scheduled(self.settings.weight, model.progress)
        if not weight or not len(self._matter):
            return {}
        chosen = torch.randint(len(self._matter), (DRAWN,), generator=generator, device=generator.device)
        return {"stereo": weight * model.field(self._matter[chosen]).level.relu().mean()}


@torch.no_grad()
def find_matter(pixels: PixelSampler, patches: PatchConsistency, count: int) -> Tensor:
    """Points [N, 3] just inside the object, from those of `count` rays on which one depth stands out."""
    batch = pixels.draw(count, torch.Generator(pixels.backend.device).manual_seed(0))
    depths = torch.zeros_like(batch.rays.near)
    for part in (batch.mask > 0).nonzero()[:, 0].split(RAYS_AT_ONCE):
        depths[part] = _clear_depths(patches, batch, part)
    points, views = batch.rays.at(depths[:, None] + BEHIND)[depths > 0, 0], batch.views[depths > 0]
    return points[_witnessed(points.cpu().numpy(), views.cpu().numpy())]


def _clear_depths(patches: PatchConsistency, batch: Batch, part: Tensor) -> Tensor:
    """For the rays numbered `part` [R], by patches that face their camera. Zero where there is none."""
    rays, each = batch.rays.part(part), part.repeat_interleave(DEPTHS)
    t = shifted(rays.near, rays.far, DEPTHS, torch.full_like(rays.near, 0.5))
    planes = (rays.directions[:, None] / t[..., None]).flatten(0, 1)
    correlation = patches.correlate(batch.views[each], batch.positions[each], planes, slice(SOURCES), PITCH)
    scores = correlation.topk(min(AGREEING, correlation.shape[1]), sorted=False).values.mean(1).view(t.shape)
    best, peak = scores.max(1, keepdim=True)
    depth = t.gather(1, peak)
    runner_up = scores.masked_fill((t - depth).abs() <= PEAK_WIDTH, 0).amax(1, keepdim=True)
    return (depth * ((best > LEAST_CORRELATION) & (best - runner_up > LEAST_LEAD)))[:, 0]


def _witnessed(points: np.ndarray, views: np.ndarray) -> np.ndarray:
    """Chance matches are scattered through the sphere, while true ones crowd on the surface."""
    pairs = KDTree(points).query_pairs(WITNESS_REACH, output_type="ndarray")
    return np.bincount(pairs[views[pairs[:, 0]] != views[pairs[:, 1]]].ravel(), minlength=len(points)) >= WITNESSES
