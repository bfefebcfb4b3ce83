"""One training step, from pixels to an update."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Annotated, Literal

import torch
from pydantic import Field, NonNegativeFloat
from torch import Tensor, nn

from fastsurf.config import ON_OR_OFF, PositiveSchedule, Schedule, Settings, scheduled
from fastsurf.estimators import Surface, Trace
from fastsurf.ops.records import Samples
from fastsurf.render.model import Model, Rendering
from fastsurf.scene import Scene
from fastsurf.training.batches import Batch, PixelSampler
from fastsurf.training.cameras import CameraRefiner, Refinement
from fastsurf.training.consistency import PatchConsistency, PatchSettings
from fastsurf.training.evidence import EvidenceLosses, EvidenceSettings
from fastsurf.training.health import Health, any_surface
from fastsurf.training.losses import colour_loss, glare, mask_errors, near_misses
from fastsurf.training.optimiser import PaperRateSettings, RateSettings, optimiser_for
from fastsurf.training.stereo import StereoSettings, StereoStart

LONGEST_REFRESH_INTERVAL = 64


class TrainSettings(Settings):
    rays: Annotated[int, Field(ge=1, le=2**20)]
    batches: Literal["tiles", "one_view"]
    focus: Schedule  # the share of rays that go where the error is
    mask: Schedule
    mask_clip: Annotated[float, Field(gt=0, lt=0.5)] | None  # opacities nearer than this to 0 or 1 give no gradient
    floaters: Schedule
    floaters_on_backdrop: Schedule  # apart, since early on it could wear the whole object away
    outlier: PositiveSchedule | None
    clipped_as_bounds: bool
    clipped_smoothness: NonNegativeFloat
    smoothness_reach: PositiveSchedule
    smoothness_skew: NonNegativeFloat  # the power of a uniform number that shortens each step; 0 leaves them alone
    patches: PatchSettings
    stereo: StereoSettings | None = None
    evidence: EvidenceSettings
    refine_cameras: Annotated[Refinement, ON_OR_OFF]
    rates: RateSettings | PaperRateSettings


class Trainer(nn.Module):
    def __init__(self, settings: TrainSettings, model: Model, scene: Scene, seed: int) -> None:
        super().__init__()
        self.settings, self.model = settings, model
        self.generator = torch.Generator(model.backend.device).manual_seed(seed)
        photos = model.backend.hold(replace(scene.photos, cameras=scene.photos.cameras.clone()))
        self.pixels = PixelSampler(photos, model.backend)
        self.refiner = CameraRefiner(settings.refine_cameras, photos)
        self.patches = PatchConsistency(settings.patches, photos, scene.room, model.backend)
        self.stereo = StereoStart(settings.stereo, self.patches) if settings.stereo else None
        self.evidence = EvidenceLosses(settings.evidence, scene.evidence, photos.cameras)
        self.optimiser = optimiser_for(settings.rates, model)
        self.health = Health(settings.rays)
        self._losses: dict[str, float] = {}
        self._replay: Callable[[], object] | None = None

    def step(self, step: int, progress: float) -> dict[str, float]:
        """Returns the latest losses that were read.

        A backend that can replay an update does so between refreshes of the grid, which holds the schedules still.
        """
        if self._replay and not _refresh_is_due(step):
            self._replay()
            return self._losses
        self.model.advance(progress)
        if _refresh_is_due(step):
            self.model.expire_grid()
            self.refiner.catch_up(self.model, self.pixels, self.generator)
            if self.stereo:
                self.stereo.catch_up(progress, self.pixels, self.generator)
        if step % LONGEST_REFRESH_INTERVAL == 0:
            self.pixels.reweight(min(scheduled(self.settings.focus, progress), 1.0))
        terms, trace = self.update(step, progress)
        self._losses = {name: term.item() for name, term in terms.items()}
        alive = self.model.field.regrows or bool(any_surface(trace))
        self.health.observe(step, progress, sum(self._losses.values()), alive)
        del terms, trace  # or their autograd graph would outlive the step, into a capture
        self._replay = self.model.backend.replayable(partial(self.update, step, progress), self.generator)
        return self._losses

    def update(self, step: int, progress: float) -> tuple[dict[str, Tensor], Trace]:
        """Learns from one batch. Nothing here may read a tensor's value on the host."""
        draw = self.pixels.draw if self.settings.batches == "tiles" else self.pixels.draw_from_one_view
        batch = draw(self.settings.rays, self.generator)
        rendering = self.model.render(batch.rays, self.generator)
        terms = self.losses(batch, rendering, progress)
        loss = torch.stack(list(terms.values())).sum()
        # Rays are best spent where the error still pulls on the surface.
        rendering.trace.geometry.level.register_hook(lambda pull: self.pixels.report(batch, pull.abs().sum(1)))
        loss.backward(loss.isfinite().float())  # the optimiser skips zero and NaN gradients, and so a bad batch
        self.optimiser.step(step, progress)
        return terms, rendering.trace

    def losses(self, batch: Batch, rendering: Rendering, progress: float) -> dict[str, Tensor]:
        """The weighted terms."""
        model, settings = self.model, self.settings
        predicted = model.exposure(rendering.blend.colour, batch.views)
        surface = self._surface(batch, rendering.trace.samples, predicted.detach(), progress)
        terms = model.estimator.penalties(rendering.trace, surface, progress)
        outlier = scheduled(settings.outlier, progress) if settings.outlier else 0.0
        terms["colour"] = colour_loss(model.backend, predicted, batch, settings.clipped_as_bounds, outlier)
        if model.staging.masked:
            errors = mask_errors(rendering.blend, batch, settings.mask_clip)
            terms["mask"] = scheduled(settings.mask, progress) * errors.mean()
        prices = scheduled(settings.floaters, progress), scheduled(settings.floaters_on_backdrop, progress)
        if any(prices) and not model.staging.masked:
            # In proportion to the colour error, so that a dim scene is not worn away.
            passing = near_misses(rendering.trace, model.estimator.empty_above(progress))
            terms["floaters"] = terms["colour"].detach() * (passing * torch.where(surface.hit, *prices)).mean()
        if scheduled(settings.patches.weight, progress):
            terms["patches"] = self.patches.loss(batch, surface, progress, self.generator)
        if self.stereo:
            terms |= self.stereo(model, self.generator)
        return terms | self.evidence(model, self.generator)

    def _surface(self, batch: Batch, samples: Samples, predicted: Tensor, progress: float) -> Surface:
        points = torch.addcmul(batch.rays.origins, batch.rays.directions, samples.depth[:, None])
        # Highlights mislead about shape, so there smoothness counts for more and reaches farther.
        stiffness = 1 + self.settings.clipped_smoothness * glare(predicted, batch.colour)
        # Mostly short steps, against noise, and a few long ones that keep plain regions from denting.
        random = self._random(len(points), 4)
        lengths = random[:, 3] ** self.settings.smoothness_skew * stiffness.sqrt()
        reach = scheduled(self.settings.smoothness_reach, progress)
        nearby = torch.addcmul(points, random[:, :3] - 0.5, lengths[:, None], value=2 * reach)
        level, gradient, _ = self.model.field(torch.stack([points, nearby]))
        return Surface(samples.hit, samples.depth, level[0], gradient[0], self.model.backend.bend(gradient) * stiffness)

    def _random(self, *shape: int) -> Tensor:
        return torch.rand(shape, generator=self.generator, device=self.generator.device)


def _refresh_is_due(step: int) -> bool:
    """Often at first, while the surface moves fast."""
    interval = min(max(2 ** step.bit_length() // 32, 4), LONGEST_REFRESH_INTERVAL)
    return step % interval == 0
