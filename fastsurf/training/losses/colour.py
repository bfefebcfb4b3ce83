"""The colour loss: L1 summed over channels, as in UNISURF and NeuS, and made robust to highlights.

A highlight adds white light w = 3 max(min over channels of (photographed − predicted), 0). That part of the error
costs k log(1 + w / k) in place of w, where k is `outlier`. Other errors count in full, or a rare colour would never be
learned.
"""

import torch
from torch import Tensor

from fastsurf.config import PositiveSchedule, Settings, scheduled
from fastsurf.training.losses.base import LossTerm, Step


class ColourSettings(Settings):
    outlier: PositiveSchedule | None  # k; null gives plain L1


class ColourLoss(LossTerm):
    def __init__(self, settings: ColourSettings) -> None:
        self.settings = settings

    def __call__(self, step: Step) -> dict[str, Tensor]:
        return {"colour": step.batch.masked_mean(self.errors(step.predicted, step.batch.colour, step.progress))}

    def errors(self, predicted: Tensor, photographed: Tensor, progress: float) -> Tensor:
        """[R] between colours [R, 3]."""
        settings = self.settings
        excess = photographed - predicted
        errors = torch.linalg.vector_norm(excess, 1, dim=-1)
        if not settings.outlier:
            return errors
        scale = scheduled(settings.outlier, progress)
        white = excess.amin(-1).relu() * (3 / scale)
        # The presets weigh their other terms against twice the robust error.
        return 2 * errors.add(white.log1p() - white, alpha=scale)
