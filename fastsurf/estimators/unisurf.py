"""UNISURF (Oechsle, Peng and Geiger, 2021): occupancy as alpha, sampled in a shrinking window round the surface."""

import math

import torch
from torch import Tensor

from fastsurf.config import PositiveSchedule, Schedule, scheduled
from fastsurf.estimators.base import Estimator, EstimatorSettings, March
from fastsurf.ops.records import Band, Geometry, Rays, Samples

EMPTY_LOGIT = 4.0  # an occupancy below 2% is not worth marching through


class UnisurfSettings(EstimatorSettings):
    window: PositiveSchedule  # half its length
    window_samples: PositiveSchedule
    free_samples: Schedule
    sharpness: PositiveSchedule  # occupancy is sigmoid(−sharpness × level)


class Unisurf(Estimator):
    settings_type = UnisurfSettings
    settings: UnisurfSettings

    def empty_above(self, progress: float) -> float:
        return EMPTY_LOGIT / scheduled(self.settings.sharpness, progress)

    def place(self, rays: Rays, march: March, jitter: Tensor, progress: float) -> Samples:
        nearly_hit, depth, hit = march(Band(0.0, self.empty_above(progress)), 1)
        counts = self.settings.window_samples, self.settings.free_samples
        inside, free = (math.ceil(scheduled(count, progress)) for count in counts)
        window = scheduled(self.settings.window, progress)
        start, end = (depth - window).maximum(rays.near), (depth + window).minimum(rays.far)
        # Free space gets so few samples that they are put in step with a place where the ray came close.
        in_window = _evenly(start, end, inside, jitter)
        on_hits = torch.cat([_in_step(rays.near, start, free, nearly_hit[:, 0], jitter), in_window], 1)
        on_misses = _in_step(rays.near, rays.far, inside + free, nearly_hit[:, 0], jitter)
        return Samples(torch.where(hit[:, None], on_hits, on_misses), depth, hit)

    def alpha(self, samples: Samples, geometry: Geometry, progress: float) -> Tensor:
        return torch.sigmoid(geometry.level * -scheduled(self.settings.sharpness, progress))


def _evenly(start: Tensor, end: Tensor, count: int, shift: Tensor) -> Tensor:
    shares = (torch.arange(count, device=start.device) + shift[:, None]) / max(count, 1)
    return torch.addcmul(start[:, None], shares, (end - start)[:, None])


def _in_step(start: Tensor, end: Tensor, count: int, anchor: Tensor, jitter: Tensor) -> Tensor:
    """Evenly spaced distances that include `anchor`, if that comes before the end."""
    shift = ((anchor - start).clamp(min=0) * count / (end - start).clamp(min=1e-9)).frac()
    return _evenly(start, end, count, torch.where(anchor < end, shift, jitter))
