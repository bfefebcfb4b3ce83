"""NeuS (Wang et al., 2021): a signed distance whose weight peaks at the zero crossing."""

import math
from typing import Literal

import torch
from pydantic import Field
from torch import Tensor
from torch.nn.functional import pad

from fastsurf.config import Schedule, scheduled
from fastsurf.estimators.base import Trace
from fastsurf.estimators.distance import DistanceEstimator, DistanceSettings
from fastsurf.ops.records import Samples
from fastsurf.sampling.probe import Probe
from fastsurf.sampling.roots import first_crossing, secant_root
from fastsurf.sampling.strata import by_weight, end_to_end

ROUNDS = (64, 128, 256, 512)  # the fixed s of each round of importance sampling
EIKONAL_RADIUS = 1.2


class NeusSettings(DistanceSettings):
    sampling: Literal["grid", "paper"] = "grid"  # paper: half of the samples even, and half by importance
    rule: Literal["unbiased", "naive"] = "unbiased"
    annealed: Schedule = Field(1, validate_default=True)  # below 1, surfaces that a ray leaves have some opacity too


class Neus(DistanceEstimator):
    settings_type = NeusSettings
    settings: NeusSettings

    def place(self, probe: Probe, progress: float) -> Samples:
        if self.settings.sampling == "grid":
            return super().place(probe, progress)
        return _by_importance(probe, max(math.ceil(scheduled(self.settings.samples, progress) / 2), len(ROUNDS)))

    def alpha(self, trace: Trace, progress: float) -> Tensor:
        sharpness, level, widths = self.sharpness(progress), trace.geometry.level, trace.samples.widths
        if self.settings.rule == "naive":
            density = sharpness * torch.sigmoid(sharpness * level) * torch.sigmoid(-sharpness * level)
            return 1 - torch.exp(-density * self.widths(trace.samples, progress))
        if widths is None:
            # Each sample stands for the section between the midpoints to its neighbours. Rays start in empty space.
            ends = torch.lerp(level, torch.cat([level[:, 1:], level[:, -1:]], 1), 0.5)
            after = torch.sigmoid(ends * sharpness) + 1e-5
            return torch.relu(1 - after / pad(after[:, :-1], (1, 0), value=1 + 1e-5))
        cosine = (trace.geometry.gradient * trace.rays.directions[:, None]).sum(-1)
        annealed = 1.0 if trace.masked else scheduled(self.settings.annealed, progress)
        descent = torch.lerp((0.5 - 0.5 * cosine).relu(), (-cosine).relu(), annealed)
        return _section_alpha(level, descent * widths, sharpness).clamp(0, 1)

    def eikonal(self, trace: Trace) -> Tensor:
        if self.settings.sampling == "grid":
            return super().eikonal(trace)
        near = trace.points.norm(dim=-1) < EIKONAL_RADIUS
        return ((trace.steepness - 1).square() * near).sum() / near.sum().clamp(min=1)


def _section_alpha(middle: Tensor, fall: Tensor, sharpness: Tensor | float) -> Tensor:
    """For sections along which the level falls by `fall`, through `middle`."""
    before, after = (torch.sigmoid((middle + half) * sharpness) for half in (fall / 2, -fall / 2))
    return (before - after + 1e-5) / (before + 1e-5)


@torch.no_grad()
def _by_importance(probe: Probe, even: int) -> Samples:
    rays, spacing = probe.rays, 2 / even
    closest = -(rays.origins * rays.directions).sum(-1)
    t = end_to_end(closest - 1, closest + 1, even) + (probe.jitter[:, None] - 0.5) * spacing
    levels = probe.level(t)
    for sharpness in ROUNDS:
        inside = rays.at(t).norm(dim=-1) < 1
        # The steeper of two neighbouring slopes, so that a dip between samples is not missed.
        slope = levels.diff(dim=1) / (t.diff(dim=1) + 1e-5)
        slope = slope.minimum(pad(slope[:, :-1], (1, 0))).clamp(-1e3, 0) * (inside[:, 1:] | inside[:, :-1])
        alpha = _section_alpha((levels[:, 1:] + levels[:, :-1]) / 2, -slope * t.diff(dim=1), sharpness)
        added = by_weight(t, alpha * pad(1 - alpha[:, :-1] + 1e-7, (1, 0), value=1.0).cumprod(1), even // len(ROUNDS))
        bracket, values, hit = first_crossing(t, torch.where(rays.at(t).norm(dim=-1) < 1, levels, levels.abs()))
        t, order = torch.cat([t, added], 1).sort(1)
        if sharpness != ROUNDS[-1]:
            levels = torch.cat([levels, probe.level(added)], 1).gather(1, order)
    widths = pad(t.diff(dim=1), (0, 1), value=spacing)
    return Samples(t + widths / 2, torch.where(hit, secant_root(bracket, values), rays.far), hit, widths)
