"""UNISURF (Oechsle, Peng and Geiger, 2021): occupancy as alpha, sampled in a shrinking window round the surface."""

import math
from typing import Literal

import torch
from pydantic import PositiveFloat
from torch import Tensor

from fastsurf.config import PositiveSchedule, Schedule, scheduled
from fastsurf.estimators.base import Estimator, EstimatorSettings, Trace
from fastsurf.ops.records import Band, Rays, Samples
from fastsurf.sampling.probe import Probe
from fastsurf.sampling.roots import first_root
from fastsurf.sampling.strata import end_to_end, shifted, stratified

EMPTY_LOGIT = 4.0  # an occupancy below 2% is not worth marching through
ROOT_STEPS, SECANT_STEPS = 256, 8
SLOPE_STEP = 1e-3
LEAST_SLOPE = 1e-2


class UnisurfSettings(EstimatorSettings):
    window: PositiveSchedule  # half its length
    window_samples: PositiveSchedule
    free_samples: Schedule
    sharpness: PositiveSchedule  # occupancy is sigmoid(−sharpness × level)
    sampling: Literal["grid", "paper", "code", "surface"] = "grid"  # all but the first search from the camera
    radius: PositiveFloat = 1  # to a sphere of this size


class Unisurf(Estimator):
    settings_type = UnisurfSettings
    settings: UnisurfSettings

    def empty_above(self, progress: float) -> float:
        return EMPTY_LOGIT / scheduled(self.settings.sharpness, progress)

    def place(self, probe: Probe, progress: float) -> Samples:
        settings, rays = self.settings, probe.rays
        inside, free = (math.ceil(scheduled(n, progress)) for n in (settings.window_samples, settings.free_samples))
        window = scheduled(settings.window, progress)
        if settings.sampling == "grid":
            return _round_marched_root(probe, Band(0.0, self.empty_above(progress)), window, inside, free)

        near, far = torch.zeros_like(rays.near), Rays.through_sphere(rays.origins, rays.directions, settings.radius).far
        with torch.no_grad():
            steps = end_to_end(near, far, ROOT_STEPS)
            depth, hit = first_root(lambda t: 0.5 - self._occupancy(probe.level(t), progress), steps, SECANT_STEPS)
        if settings.sampling == "surface":
            return Samples(_movable_root(probe, depth[:, None]), depth, hit)
        start, end = (depth - window).maximum(near), (depth + window).minimum(far)
        if settings.sampling == "code" and (hit & (start == 0)).any():
            free = 0
        on_hits = torch.cat([end_to_end(near, start, free), end_to_end(start, end, inside)], 1)
        t = torch.where(hit[:, None], on_hits, end_to_end(near, far, inside + free))
        return Samples(stratified(t, probe.random(inside + free)), depth, hit)

    def alpha(self, trace: Trace, progress: float) -> Tensor:
        if self.settings.sampling == "surface":
            return trace.samples.hit[:, None].float()
        return self._occupancy(trace.geometry.level, progress)

    def _occupancy(self, level: Tensor, progress: float) -> Tensor:
        return torch.sigmoid(level * -scheduled(self.settings.sharpness, progress))


def _round_marched_root(probe: Probe, band: Band, window: float, inside: int, free: int) -> Samples:
    marched = probe.march(band, 1)
    rays, jitter, nearly_hit, depth = probe.rays, probe.jitter, marched.t[:, 0], marched.depth
    start, end = (depth - window).maximum(rays.near), (depth + window).minimum(rays.far)
    # Free space gets so few samples that they are put in step with a place where the ray came close.
    on_hits = torch.cat([_in_step(rays.near, start, free, nearly_hit, jitter), shifted(start, end, inside, jitter)], 1)
    # A ray that grazes its first surface goes on to the next, or it would show the backdrop through the object.
    emerges = probe.level(end[:, None])[:, 0] > 0
    beyond = probe.march(band, 1, torch.where(emerges, end, rays.far))
    on_hits[:, -1].clamp_(min=(beyond.depth + window / 2) * beyond.hit)
    on_misses = _in_step(rays.near, rays.far, inside + free, nearly_hit, jitter)
    return Samples(torch.where(marched.hit[:, None], on_hits, on_misses), depth, marched.hit)


def _in_step(start: Tensor, end: Tensor, count: int, anchor: Tensor, jitter: Tensor) -> Tensor:
    """Evenly spaced distances that include `anchor`, if that comes before the end."""
    shift = ((anchor - start).clamp(min=0) * count / (end - start).clamp(min=1e-9)).frac()
    return shifted(start, end, count, torch.where(anchor < end, shift, jitter))


def _movable_root(probe: Probe, root: Tensor) -> Tensor:
    """The root [R, 1], with its implicit derivative by the field's weights."""
    with torch.no_grad():
        descent = (probe.level(root - SLOPE_STEP) - probe.level(root + SLOPE_STEP)) / (2 * SLOPE_STEP)
    level = probe.level(root)
    return root + (level - level.detach()) / descent.clamp(min=LEAST_SLOPE)
