"""VolSDF (Yariv et al., 2021): density is the Laplace distribution's CDF of the signed distance, with β = 1 / s."""

import torch
from torch import Tensor

from fastsurf.estimators.base import Trace
from fastsurf.estimators.distance import DistanceEstimator


class Volsdf(DistanceEstimator):
    def alpha(self, trace: Trace, progress: float) -> Tensor:
        sharpness, level = self.sharpness(progress), trace.geometry.level
        tail = torch.exp(-sharpness * level.abs()) / 2
        density = sharpness * torch.where(level > 0, tail, 1 - tail)
        return 1 - torch.exp(-density * self.widths(trace.samples, progress))
