"""One training step, from pixels to an update."""

from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn.functional import normalize

from fastsurf.config import PositiveSchedule, Schedule, Settings, scheduled
from fastsurf.errors import FastsurfError
from fastsurf.estimators import Surface
from fastsurf.ops.records import Photos, Rays, Samples
from fastsurf.render.model import Model
from fastsurf.training.batches import Batch, PixelSampler
from fastsurf.training.consistency import PatchConsistency, PatchSettings
from fastsurf.training.losses import colour_errors, mask_errors
from fastsurf.training.optimiser import Optimiser, RateSettings

LONGEST_REFRESH_INTERVAL = 64
MOST_BAD_STEPS = 10


class TrainSettings(Settings):
    rays: Annotated[int, Field(ge=1, le=2**20)]
    focus: Annotated[float, Field(ge=0, le=1)]
    mask: Schedule
    opacity: Schedule  # without masks, a price on it gives the backdrop whatever it can explain
    clipped_as_bounds: bool
    smoothness_reach: PositiveSchedule
    patches: PatchSettings
    rates: RateSettings


class Trainer(nn.Module):
    def __init__(self, settings: TrainSettings, model: Model, photos: Photos, seed: int) -> None:
        super().__init__()
        self.settings, self.model = settings, model
        self.generator = torch.Generator(model.backend.device).manual_seed(seed)
        self.pixels = PixelSampler(photos, model.backend, settings.focus)
        self.patches = PatchConsistency(settings.patches, photos, model.backend)
        self.optimiser = Optimiser(settings.rates, model)
        self._bad_steps = 0

    def step(self, step: int, progress: float) -> float:
        """Returns the loss."""
        self.model.advance(progress)
        if _refresh_is_due(step):
            self.model.refresh_grid()
        if step % LONGEST_REFRESH_INTERVAL == 0:
            self.pixels.reweight()
        batch = self.pixels.draw(self.settings.rays, self.generator)
        errors, penalties = self.losses(batch, progress)
        loss = sum(penalties.values(), errors.mean())
        self._bad_steps = 0 if loss.isfinite() else self._bad_steps + 1
        if self._bad_steps >= MOST_BAD_STEPS:
            raise FastsurfError(f"The loss has been NaN since step {step + 1 - MOST_BAD_STEPS}. Lower train.rates.")
        if not self._bad_steps:
            loss.backward()
            self.optimiser.step(step, progress, self.model.field.active_levels)
            self.pixels.report(batch, errors.detach().clamp(min=0))
        return loss.item()

    def losses(self, batch: Batch, progress: float) -> tuple[Tensor, dict[str, Tensor]]:
        """Each ray's error [R], and the weighted terms that belong to the whole batch."""
        model, settings = self.model, self.settings
        rendering = model.render(batch.rays, self._random(len(batch.views)))
        surface = self._surface(batch.rays, rendering.samples, scheduled(settings.smoothness_reach, progress))
        penalties = model.estimator.penalties(rendering.geometry, surface, progress)
        if model.background:
            batch = batch._replace(mask=torch.ones_like(batch.mask))
        errors = colour_errors(model.exposure(rendering.colour, batch.views), batch, settings.clipped_as_bounds)
        if model.background:
            penalties["opacity"] = scheduled(settings.opacity, progress) * rendering.opacity().mean()
        else:
            errors = errors + scheduled(settings.mask, progress) * mask_errors(rendering, batch)
        if scheduled(settings.patches.weight, progress):
            penalties["patches"] = self.patches.loss(batch, surface, progress, self.generator)
        return errors, penalties

    def _surface(self, rays: Rays, samples: Samples, reach: float) -> Surface:
        points = rays.at(samples.depth[:, None])[:, 0]
        nearby = points + (self._random(*points.shape) - 0.5) * (2 * reach)
        level, gradient, _ = self.model.field(torch.stack([points, nearby]))
        here, there = normalize(gradient, dim=-1)
        return Surface(samples.hit, samples.depth, level[0], gradient[0], (here - there).norm(dim=-1))

    def _random(self, *shape: int) -> Tensor:
        return torch.rand(shape, generator=self.generator, device=self.generator.device)


def _refresh_is_due(step: int) -> bool:
    """Often at first, while the surface moves fast."""
    interval = min(max(2 ** step.bit_length() // 32, 4), LONGEST_REFRESH_INTERVAL)
    return step % interval == 0
