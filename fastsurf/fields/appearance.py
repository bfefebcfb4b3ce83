"""What things look like: the object, the backdrop behind it, and each photograph's exposure."""

import math

import numpy as np
import torch
from torch import Tensor, nn

from fastsurf.ops import Backend
from fastsurf.ops.parameters import COLOUR_SHAPES, COLOUR_WIDTH, ROW_WIDTH, grid_levels, weight_count
from fastsurf.ops.records import Geometry, Rays

BACKGROUND_RESOLUTION = 64
START_OPACITY_LOGIT = -2.0


class ColourField(nn.Module):
    def __init__(self, backend: Backend, generator: torch.Generator) -> None:
        super().__init__()
        self.backend = backend
        weights = torch.randn(weight_count(COLOUR_SHAPES), generator=generator, device=backend.device)
        self.weights = nn.Parameter(weights * math.sqrt(2 / COLOUR_WIDTH))

    def forward(self, points: Tensor, at: Geometry, directions: Tensor) -> Tensor:
        """Colours [R, K, 3] of samples [R, K] seen along directions [R, 3]."""
        return self.backend.colour(self.weights, at, directions)


class GridBackground(nn.Module):
    """Colour and opacity on a coarse grid over all space beyond the unit sphere."""

    def __init__(self, backend: Backend) -> None:
        super().__init__()
        self.backend = backend
        (self.grid,) = grid_levels(1, BACKGROUND_RESOLUTION, BACKGROUND_RESOLUTION, log2_rows=30)
        table = backend.zeros(self.grid.rows, ROW_WIDTH)
        table[:, 3] = START_OPACITY_LOGIT
        self.table = nn.Parameter(table)

    def forward(self, rays: Rays, jitter: Tensor, wanted: Tensor) -> Tensor:
        return self.backend.background(self.table, self.grid, rays, jitter, wanted)


class Exposure(nn.Module):
    """A gain for each channel of each photograph."""

    def __init__(self, views: int, device: torch.device) -> None:
        super().__init__()
        self.log_gains = nn.Parameter(torch.zeros(views, 3, device=device))

    def forward(self, colours: Tensor, views: Tensor) -> Tensor:
        return colours * self._gains().index_select(0, views)

    def gain(self, view: int) -> np.ndarray:
        return self._gains()[view].detach().cpu().numpy()

    def _gains(self) -> Tensor:
        # Centring keeps the model's own colours those of an average photograph.
        return (self.log_gains - self.log_gains.mean(0)).exp()
