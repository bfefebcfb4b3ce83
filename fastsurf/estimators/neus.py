"""NeuS (Wang et al., 2021): a signed distance whose weight peaks at the zero crossing."""

import math

import torch
from torch import Tensor, nn

from fastsurf.config import PositiveSchedule, scheduled
from fastsurf.estimators.base import Estimator, EstimatorSettings, March
from fastsurf.ops.records import Band, Geometry, Rays, Samples

BAND_LOGITS = 5.0  # ±5 / s holds 99% of a crossing's weight


class NeusSettings(EstimatorSettings):
    samples: PositiveSchedule
    least_sharpness: PositiveSchedule  # the learned s stays between these two
    most_sharpness: PositiveSchedule


class Neus(Estimator):
    settings_type = NeusSettings
    settings: NeusSettings

    def __init__(self, settings: NeusSettings) -> None:
        super().__init__(settings)
        self.log_sharpness = nn.Parameter(torch.tensor(math.log(settings.least_sharpness[0])))
        self._reach_at: dict[float, float] = {}

    def sharpness(self, progress: float) -> Tensor:
        bounds = self.settings.least_sharpness, self.settings.most_sharpness
        least, most = (math.log(scheduled(bound, progress)) for bound in bounds)
        self.log_sharpness.data.clamp_(least, most)  # in place, since a clamp in the graph would stop it learning
        return self.log_sharpness.exp()

    def empty_above(self, progress: float) -> float:
        if progress not in self._reach_at:  # reading s makes the host wait for a GPU
            self._reach_at = {progress: BAND_LOGITS / self.sharpness(progress).item()}
        return self._reach_at[progress]

    def place(self, rays: Rays, march: March, jitter: Tensor, progress: float) -> Samples:
        reach = self.empty_above(progress)
        return march(Band(-reach, reach), math.ceil(scheduled(self.settings.samples, progress)))

    def alpha(self, samples: Samples, geometry: Geometry, progress: float) -> Tensor:
        # Each sample stands for the section between the midpoints to its neighbours. Rays start in empty space.
        level = geometry.level
        ends = torch.lerp(level, torch.cat([level[:, 1:], level[:, -1:]], 1), 0.5)
        after = torch.sigmoid(ends * self.sharpness(progress)) + 1e-5
        before = nn.functional.pad(after[:, :-1], (1, 0), value=1 + 1e-5)
        return torch.relu(1 - after / before)
