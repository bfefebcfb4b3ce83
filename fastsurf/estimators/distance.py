"""What rules on a signed distance share: a learned sharpness, and samples in the band that it leaves."""

import math
from typing import ClassVar

import torch
from pydantic import Field
from torch import Tensor, nn

from fastsurf.config import PositiveSchedule, scheduled
from fastsurf.estimators.base import Estimator, EstimatorSettings
from fastsurf.ops.records import Band, Samples
from fastsurf.sampling.probe import Probe

BAND_LOGITS = 5.0  # ±5 / s holds 99% of a crossing's weight
START_EXPONENT = 0.3  # s = exp(10 × exponent)
WIDEST_SECTION = 2.0  # in units of empty_above; a sample beside skipped space does not stand for all of it


class DistanceSettings(EstimatorSettings):
    samples: PositiveSchedule = Field([16, 8, 6, 6], validate_default=True)
    least_sharpness: PositiveSchedule = Field([15, 100, 300, 800], validate_default=True)  # s stays between these two
    most_sharpness: PositiveSchedule = Field([20, 200, 800, 2000], validate_default=True)


class DistanceEstimator(Estimator):
    """A subclass needs only `alpha`."""

    settings_type: ClassVar[type[EstimatorSettings]] = DistanceSettings
    settings: DistanceSettings

    def __init__(self, settings: DistanceSettings) -> None:
        super().__init__(settings)
        self.exponent = nn.Parameter(torch.tensor(START_EXPONENT))
        self._reach_at: dict[float, float] = {}

    def sharpness(self, progress: float) -> Tensor:
        bounds = self.settings.least_sharpness, self.settings.most_sharpness
        least, most = (math.log(scheduled(bound, progress)) / 10 for bound in bounds)
        self.exponent.data.clamp_(least, most)  # in place, since a clamp in the graph would stop it learning
        return (10 * self.exponent).exp()

    def empty_above(self, progress: float) -> float:
        if progress not in self._reach_at:  # reading s makes the host wait for a GPU
            self._reach_at = {progress: BAND_LOGITS / self.sharpness(progress).item()}
        return self._reach_at[progress]

    def place(self, probe: Probe, progress: float) -> Samples:
        reach = self.empty_above(progress)
        return probe.march(Band(-reach, reach), math.ceil(scheduled(self.settings.samples, progress)))

    def widths(self, samples: Samples, progress: float) -> Tensor:
        """The length [R, K] or [R, 1] of ray that each sample stands for, to turn a density into alpha."""
        if samples.widths is not None:
            return samples.widths
        widest = WIDEST_SECTION * self.empty_above(progress)
        return nn.functional.pad(samples.t.diff(dim=1), (0, 1), value=widest).amin(1, keepdim=True)
