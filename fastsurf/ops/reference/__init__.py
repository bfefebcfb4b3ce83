"""The `reference` backend: plain PyTorch on any device, and the definition of every operation."""

from functools import partial

import torch
from torch import Tensor

from fastsurf.ops.parameters import FieldParameters, GridLevel
from fastsurf.ops.records import Band, Geometry, Patches, Photos, Rays, Samples
from fastsurf.ops.reference import blending, march, networks, photographs

ADAM_BETAS = (0.9, 0.99)
ADAM_EPSILON = 1e-15


class Backend:
    """The hot operations. A faster backend overrides those that it speeds up, and gives the same numbers."""

    name = "reference"

    def __init__(self, device: torch.device) -> None:
        self.device = device
        self.kernel_seconds: dict[str, float] = {}  # time spent so far in each native kernel

    def describe(self) -> str:
        return f"{self.name} on {self.device}"

    def zeros(self, *shape: int) -> Tensor:
        """Memory for a large table."""
        return torch.zeros(shape, device=self.device)

    def rays(self, cameras: Tensor, views: Tensor, positions: Tensor) -> Rays:
        """The rays of cameras [V, 24] through columns and rows [R, 2] of views [R]."""
        return photographs.rays(cameras, views, positions)

    def pixels(self, photos: Photos, views: Tensor, positions: Tensor) -> Tensor:
        """Colour and mask [R, 4], from 0 to 1, of the pixels nearest to positions [R, 2]."""
        return photographs.pixels(photos, views, positions)

    @torch.no_grad()
    def level(self, field: FieldParameters, points: Tensor) -> Tensor:
        """The level [...] alone at points [..., 3], with no gradients."""
        return networks.level_and_features(field, points)[0]

    def geometry(self, field: FieldParameters, points: Tensor) -> Geometry:
        """The field at points [..., 3]. Gradients reach its parameters, not the points."""
        return networks.geometry(field, points)

    def colour(self, weights: Tensor, at: Geometry, directions: Tensor) -> Tensor:
        """Colours [R, K, 3] of samples [R, K] seen along directions [R, 3]."""
        return networks.colour(weights, at, directions)

    def march(
        self, field: FieldParameters, occupied: Tensor, rays: Rays, jitter: Tensor, step: float, band: Band, count: int
    ) -> Samples:
        """Finds each ray's first surface, in fixed steps through the cells of `occupied` [n, n, n].

        Spreads `count` samples evenly over the stretches where the level is in the band, or over the whole ray
        if there are none. `jitter` [R], from 0 to 1, shifts both steps and samples.
        """
        return march.march(partial(self.level, field), occupied, rays, jitter, step, band, count)

    def composite(self, alpha: Tensor, colours: Tensor) -> tuple[Tensor, Tensor]:
        """Blends alpha [R, K] and colours [R, K, 3] front to back, to colour [R, 3] and transmittance [R]."""
        return blending.composite(alpha, colours)

    def background(self, table: Tensor, grid: GridLevel, rays: Rays, jitter: Tensor, wanted: Tensor) -> Tensor:
        """The colour [R, 3] of space beyond the unit sphere, or black where a ray is not `wanted` [R]."""
        return blending.background(table, grid, rays, jitter, wanted)

    def correlate(self, photos: Photos, patches: Patches, planes: Tensor) -> Tensor:
        """Normalised cross-correlation [P, S] of each patch with its sources, or 0 where one cannot see it.

        A plane [P, 3] holds the points X with plane · (X − camera centre) = 1. A zero plane is skipped.
        """
        return photographs.correlate(photos, patches, planes)

    @torch.no_grad()
    def adam(self, values: Tensor, gradient: Tensor, mean: Tensor, variance: Tensor, rate: float) -> None:
        """One Adam step on the entries with a finite, non-zero gradient. Clears the gradient."""
        touched = (gradient != 0) & gradient.square().isfinite()
        torch.where(touched, mean.lerp(gradient, 1 - ADAM_BETAS[0]), mean, out=mean)
        torch.where(touched, variance.lerp(gradient.square(), 1 - ADAM_BETAS[1]), variance, out=variance)
        values.addcdiv_(mean * touched, variance.sqrt() + ADAM_EPSILON, value=-rate)
        gradient.zero_()
