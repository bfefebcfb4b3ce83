"""What things look like: the object, the backdrop behind it, and each photograph's exposure."""

import math

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate

from fastsurf.ops import Backend
from fastsurf.ops.parameters import (
    COLOUR_SHAPES,
    COLOUR_WIDTH,
    ROW_WIDTH,
    SHELLS,
    grid_levels,
    shell_points,
    weight_count,
)
from fastsurf.ops.records import Geometry, Rays

BACKGROUND_RESOLUTION = 64
START_OPACITY_LOGIT = -2.0
START_RESOLUTION, START_RAYS = 12, 31
LEAST_START_COLOUR = 0.02  # from black or white, where a sigmoid would be stuck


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

    def start_from(self, rays: Rays, colours: Tensor) -> None:
        """Takes the median of the colours [R, 3] of the rays that pass nearest to each place.

        The grid learns slowly, so from a wrong colour the field would grow sheets in its stead.
        """
        numbers = torch.arange(len(colours), device=colours.device)
        passing = shell_points(rays, torch.full_like(rays.near, 0.5))[numbers, numbers % SHELLS]
        steps = torch.linspace(-1, 1, START_RESOLUTION, device=colours.device)
        places = torch.cartesian_prod(steps, steps, steps).flip(1)
        nearest = torch.cdist(places, passing).topk(min(START_RAYS, len(colours)), largest=False).indices
        logits = colours[nearest].median(1).values.logit(LEAST_START_COLOUR).cpu()  # not every device can interpolate
        coarse = logits.T.reshape(1, 3, *(START_RESOLUTION,) * 3)
        fine = interpolate(coarse, self.grid.resolution, mode="trilinear", align_corners=True)
        self.table.data[:, :3] = fine.reshape(3, -1).T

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
