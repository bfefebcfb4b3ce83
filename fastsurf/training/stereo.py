"""A head start from stereo: patches swept along rays find points of the surface, and the young field is held to them.

Rendering only moves surface that is already there, so it is slow to reach thin parts and separate objects.
"""

from typing import Annotated

import numpy as np
import torch
from pydantic import Field
from scipy.spatial import KDTree
from torch import Tensor, nn

from fastsurf.config import Schedule, Settings, scheduled
from fastsurf.render.model import Model
from fastsurf.sampling.strata import shifted
from fastsurf.training.batches import Batch, PixelSampler
from fastsurf.training.consistency import PatchConsistency

RAYS_A_ROUND, RAYS_AT_ONCE, DEPTHS = 2048, 128, 192
SOURCES, AGREEING = 5, 3  # of the nearest views; the rest may be occluded
PITCH = 1.5
LEAST_CORRELATION = 0.5
LEAST_LEAD, PEAK_WIDTH = 0.1, 0.04  # over every depth that is more than this many radii away
WITNESSES, WITNESS_REACH = 2, 0.03  # a point needs this many from other views, within this many radii
JUDGED_FROM, LEAST_WITNESSED = 8192, 0.1  # rays, and a share of their matches; wrong cameras leave fewer
BEHIND = 0.01  # a match is only so exact, so matter is asked for this far beyond it
IN_FRONT = 0.3  # space is emptied only up to this far before it, since a highlight matches inside the object
DRAWN = 256  # matches in a step


class StereoSettings(Settings):
    rays: Annotated[int, Field(ge=1, le=2**18)]
    weight: Schedule


class StereoStart(nn.Module):
    sights: Tensor  # [rays, 3, 3]: the two ends of each ray's empty stretch, and a point inside the object
    views: Tensor  # [rays] int64, or −1 where there is no match
    trusted: Tensor  # [rays] int64: the witnessed rays, repeated so that the shape is fixed, or −1 while none is
    swept: Tensor

    def __init__(self, settings: StereoSettings, patches: PatchConsistency) -> None:
        super().__init__()
        self.settings, self._patches, device = settings, patches, patches.backend.device
        self.register_buffer("sights", torch.zeros(settings.rays, 3, 3, device=device))
        self.register_buffer("views", torch.full((settings.rays,), -1, device=device))
        self.register_buffer("trusted", torch.full((settings.rays,), -1, device=device))
        self.register_buffer("swept", torch.tensor(0))

    @torch.no_grad()
    def catch_up(self, progress: float, pixels: PixelSampler, generator: torch.Generator) -> None:
        """Sweeps a few more rays, so that a short run spends little on them."""
        first = int(self.swept)
        count = min(RAYS_A_ROUND, self.settings.rays - first)
        if not count or not scheduled(self.settings.weight, progress):
            return
        batch = pixels.draw(count, generator)
        near, depths = batch.rays.near, torch.zeros_like(batch.rays.near)
        for part in (batch.mask > 0).nonzero()[:, 0].split(RAYS_AT_ONCE):
            depths[part] = _clear_depths(self._patches, batch, part)
        t = torch.stack([near.minimum(depths - IN_FRONT), depths - IN_FRONT, depths + BEHIND], 1)
        self.sights[first : first + count] = batch.rays.at(t)
        self.views[first : first + count] = torch.where(depths > 0, batch.views, -1)
        self.swept += count
        views = self.views.cpu().numpy()
        witnessed = _witnessed(self.sights[:, 2].cpu().numpy(), views)
        by_chance = self.swept >= JUDGED_FROM and len(witnessed) < LEAST_WITNESSED * (views >= 0).sum()
        trusted = witnessed if len(witnessed) and not by_chance else np.array([-1])
        self.trusted.copy_(torch.from_numpy(np.resize(trusted, self.settings.rays)))

    def forward(self, model: Model, generator: torch.Generator) -> dict[str, Tensor]:
        if not (weight := scheduled(self.settings.weight, model.progress)):
            return {}
        chosen = self.trusted[torch.randint(len(self.trusted), (DRAWN,), generator=generator, device=generator.device)]
        entry, in_front, behind = self.sights[chosen].unbind(1)
        shares = torch.rand(DRAWN, 1, generator=generator, device=generator.device)
        empty, full = model.field(torch.stack([torch.lerp(entry, in_front, shares), behind])).level
        return {"stereo": weight * (((-empty).relu() + full.relu()) * (chosen >= 0)).mean()}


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
    """The numbers of the matches that others bear out: chance ones are scattered, while true ones crowd."""
    matched = np.flatnonzero(views >= 0)
    pairs = matched[KDTree(points[matched]).query_pairs(WITNESS_REACH, output_type="ndarray")]
    return np.flatnonzero(np.bincount(pairs[views[pairs[:, 0]] != views[pairs[:, 1]]].ravel()) >= WITNESSES)
