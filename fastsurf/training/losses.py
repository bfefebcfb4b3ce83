"""How far a rendering is from the photographs, and the measures behind the priors on its shape."""

import math

import torch
from torch import Tensor

from fastsurf.config import scheduled
from fastsurf.estimators import Surface, Trace
from fastsurf.ops import Backend
from fastsurf.render.blending import Blend
from fastsurf.render.model import Model
from fastsurf.training.batches import Batch
from fastsurf.training.settings import TrainSettings

CLIPPED_ABOVE, GLINT = 0.98, 0.2
LEAST_PROBABILITY = 1e-4


def colour_loss(backend: Backend, predicted: Tensor, batch: Batch, clipped_as_bounds: bool, outlier: float) -> Tensor:
    """L1, summed over channels. The usual outliers are highlights."""
    errors = backend.colour_errors(predicted, batch.colour, CLIPPED_ABOVE if clipped_as_bounds else math.inf, outlier)
    return batch.masked_mean(errors)


def glare_of(predicted: Tensor, photographed: Tensor) -> Tensor:
    """[R], 1 where every channel of colours [R, 3] is clipped, or is much brighter than the model can explain.

    A vivid colour that clips only one channel still shows its texture.
    """
    clipped = (photographed >= CLIPPED_ABOVE).float().mean(-1)
    return ((photographed - predicted).amin(-1) / GLINT).clamp(max=1).maximum(clipped).square()


def mask_errors(blend: Blend, batch: Batch, clip: float | None) -> Tensor:
    """Cross-entropy [R] between opacity and mask. With no `clip`, an added floor keeps the gradient that it loses."""
    opacity = torch.where(blend.opaque, 1, 1 - blend.transmittance)
    agreement = torch.lerp(blend.transmittance, opacity, batch.mask)
    if clip:
        return -agreement.clamp(clip, 1 - clip).log()
    return -(agreement * (1 - LEAST_PROBABILITY) + LEAST_PROBABILITY).log()


def surface_of(
    model: Model, trace: Trace, glare: Tensor, settings: TrainSettings, generator: torch.Generator
) -> Surface:
    """Highlights mislead about shape, so under `glare` [R] smoothness counts for more and reaches farther."""
    rays, samples, stiffness = trace.rays, trace.samples, 1 + settings.clipped_smoothness * glare
    points = torch.addcmul(rays.origins, rays.directions, samples.depth[:, None])
    # Mostly short steps, against noise, and a few long ones that keep plain regions from denting.
    random = torch.rand(len(points), 4, generator=generator, device=generator.device)
    lengths = random[:, 3] ** settings.smoothness_skew * stiffness.sqrt()
    reach = scheduled(settings.smoothness_reach, model.progress)
    nearby = torch.addcmul(points, random[:, :3] - 0.5, lengths[:, None], value=2 * reach)
    level, gradient, _ = model.field(torch.stack([points, nearby]))
    return Surface(samples.hit, samples.depth, level[0], gradient[0], model.backend.bend(gradient) * stiffness)


def near_misses(trace: Trace, empty_above: float) -> Tensor:
    """How closely each ray [R] brushes past matter on its way to a surface.

    A price on this wears every outline down until the photographs push back, so floaters go. It leaves out the
    approach to the surface itself, where it would dent plain regions.
    """
    leaving = (trace.climb > 0) & (trace.samples.t < trace.samples.depth[:, None])
    return (torch.sigmoid(trace.geometry.level * (-4 / empty_above)) * leaving).sum(1)
