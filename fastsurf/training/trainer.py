"""One training step, from pixels to an update."""

import math
from collections.abc import Callable
from functools import partial
from typing import Annotated

import torch
from pydantic import Field, NonNegativeFloat
from torch import Tensor, nn
from torch.nn.functional import normalize

from fastsurf.config import PositiveSchedule, Schedule, Settings, scheduled
from fastsurf.errors import FastsurfError
from fastsurf.estimators import Surface
from fastsurf.ops.records import Photos, Samples
from fastsurf.render.model import Model, Rendering
from fastsurf.training.batches import Batch, PixelSampler
from fastsurf.training.consistency import PatchConsistency, PatchSettings
from fastsurf.training.losses import blindness, colour_errors, mask_errors, near_misses
from fastsurf.training.optimiser import Optimiser, RateSettings

LONGEST_REFRESH_INTERVAL = 64
MOST_BAD_STEPS = 10


class TrainSettings(Settings):
    rays: Annotated[int, Field(ge=1, le=2**20)]
    focus: Schedule  # the share of rays that go where the error is
    mask: Schedule
    floaters: Schedule
    floaters_on_backdrop: Schedule  # apart, since early on it could wear the whole object away
    outlier: PositiveSchedule | None
    clipped_as_bounds: bool
    clipped_smoothness: NonNegativeFloat
    smoothness_reach: PositiveSchedule
    patches: PatchSettings
    rates: RateSettings


class Trainer(nn.Module):
    def __init__(self, settings: TrainSettings, model: Model, photos: Photos, seed: int) -> None:
        super().__init__()
        self.settings, self.model = settings, model
        self.generator = torch.Generator(model.backend.device).manual_seed(seed)
        self.pixels = PixelSampler(photos, model.backend)
        self.patches = PatchConsistency(settings.patches, photos, model.backend)
        self.optimiser = Optimiser(settings.rates, model)
        self._bad_steps = 0
        self._loss = 0.0
        self._replay: Callable[[], object] | None = None

    def step(self, step: int, progress: float) -> float:
        """Returns the latest loss that was read.

        A backend that can replay an update does so between refreshes of the grid, which holds the schedules still.
        """
        if self._replay and not _refresh_is_due(step):
            self._replay()
            return self._loss
        self.model.advance(progress)
        if _refresh_is_due(step):
            self.model.refresh_grid()
        if step % LONGEST_REFRESH_INTERVAL == 0:
            self.pixels.reweight(min(scheduled(self.settings.focus, progress), 1.0))
        self._loss = self.update(step, progress).item()
        self._bad_steps = 0 if math.isfinite(self._loss) else self._bad_steps + 1
        if self._bad_steps >= MOST_BAD_STEPS:
            raise FastsurfError(f"The loss became NaN and was still so at step {step}. Lower train.rates.")
        self._replay = self.model.backend.replayable(partial(self.update, step, progress), self.generator)
        return self._loss

    def update(self, step: int, progress: float) -> Tensor:
        """Learns from one batch, and returns its loss. Nothing here may read a tensor's value on the host."""
        batch = self.pixels.draw(self.settings.rays, self.generator)
        rendering = self.model.render(batch.rays, self._random(self.settings.rays))
        loss = torch.stack(list(self.losses(batch, rendering, progress).values())).sum()
        # Rays are best spent where the error still pulls on the surface.
        rendering.geometry.level.register_hook(lambda pull: self.pixels.report(batch, pull.abs().sum(1)))
        loss.backward(loss.isfinite().float())  # the optimiser skips zero and NaN gradients, and so a bad batch
        self.optimiser.step(step, progress, self.model.field.active_levels)
        return loss.detach()

    def losses(self, batch: Batch, rendering: Rendering, progress: float) -> dict[str, Tensor]:
        """The weighted terms."""
        model, settings = self.model, self.settings
        surface = self._surface(batch, rendering.samples, scheduled(settings.smoothness_reach, progress))
        terms = model.estimator.penalties(rendering.geometry, surface, progress)
        predicted = model.exposure(rendering.colour, batch.views)
        outlier = scheduled(settings.outlier, progress) if settings.outlier else None
        terms["colour"] = colour_errors(predicted, batch, settings.clipped_as_bounds, outlier).mean()
        if model.background is None:  # the masks are silhouettes
            terms["mask"] = scheduled(settings.mask, progress) * mask_errors(rendering, batch).mean()
        prices = scheduled(settings.floaters, progress), scheduled(settings.floaters_on_backdrop, progress)
        if any(prices):  # in proportion to the colour error, so that a dim scene is not worn away
            passing = near_misses(rendering, batch, model.estimator.empty_above(progress))
            terms["floaters"] = terms["colour"].detach() * (passing * torch.where(surface.hit, *prices)).mean()
        if scheduled(settings.patches.weight, progress):
            terms["patches"] = self.patches.loss(batch, surface, progress, self.generator)
        return terms

    def _surface(self, batch: Batch, samples: Samples, reach: float) -> Surface:
        points = batch.rays.at(samples.depth[:, None])[:, 0]
        # Clipped pixels say nothing of shape, so there smoothness counts for more and reaches farther.
        stiffness = 1 + self.settings.clipped_smoothness * blindness(batch)
        # Mostly short steps, against noise, and a few long ones that keep plain regions from denting.
        random = self._random(len(points), 4)
        lengths = random[:, 3].square() * stiffness.sqrt()
        nearby = torch.addcmul(points, random[:, :3] - 0.5, lengths[:, None], value=2 * reach)
        level, gradient, _ = self.model.field(torch.stack([points, nearby]))
        here, there = normalize(gradient, dim=-1)
        return Surface(samples.hit, samples.depth, level[0], gradient[0], (here - there).norm(dim=-1) * stiffness)

    def _random(self, *shape: int) -> Tensor:
        return torch.rand(shape, generator=self.generator, device=self.generator.device)


def _refresh_is_due(step: int) -> bool:
    """Often at first, while the surface moves fast."""
    interval = min(max(2 ** step.bit_length() // 32, 4), LONGEST_REFRESH_INTERVAL)
    return step % interval == 0
