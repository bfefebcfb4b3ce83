"""How far a rendering is from the photographs."""

import torch
from torch import Tensor

from fastsurf.render.model import Rendering
from fastsurf.training.batches import Batch

CLIPPED_ABOVE = 0.98
LEAST_PROBABILITY = 1e-4


def colour_errors(predicted: Tensor, batch: Batch, clipped_as_bounds: bool) -> Tensor:
    """L1 [R], summed over channels, on the object's pixels."""
    difference = predicted - batch.colour
    if clipped_as_bounds:  # the true colour of a clipped pixel may be any brighter
        difference = torch.where(batch.colour > CLIPPED_ABOVE, difference.clamp(max=0), difference)
    return difference.abs().sum(-1) * batch.mask


def mask_errors(rendering: Rendering, batch: Batch) -> Tensor:
    """Cross-entropy [R] between opacity and mask. An added floor keeps the gradient that a clamp would lose."""
    agreement = torch.lerp(rendering.transmittance, rendering.opacity(), batch.mask)
    return -(agreement + LEAST_PROBABILITY).log()
