"""Everything that is learned, and volume rendering with it."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from fastsurf.config import Settings
from fastsurf.estimators import EstimatorSettings, estimator_type
from fastsurf.fields.appearance import Background, ColourField, Exposure
from fastsurf.fields.geometry import FieldSettings, GeometryField
from fastsurf.ops import Backend
from fastsurf.ops.records import Band, Geometry, Rays, Samples
from fastsurf.sampling.occupancy import MarchSettings, OccupancyGrid

OPAQUE_BELOW = 0.05  # transmittance
CUT_SHORT_OPAQUE_BELOW = 0.6  # for a ray that is still going deeper at its last sample


class ModelSettings(Settings):
    method: str
    estimator: EstimatorSettings
    field: FieldSettings
    march: MarchSettings


class Rendering(NamedTuple):
    colour: Tensor  # [R, 3]
    transmittance: Tensor  # [R], the share of light from beyond the unit sphere
    opaque: Tensor  # [R] bool
    samples: Samples
    geometry: Geometry  # [R, K]


class Model(nn.Module):
    def __init__(self, settings: ModelSettings, views: int, masked: bool, backend: Backend, seed: int = 0) -> None:
        super().__init__()
        generator = torch.Generator(backend.device).manual_seed(seed)
        self.backend = backend
        self.field = GeometryField(settings.field, backend, generator)
        self.colour = ColourField(backend, generator)
        self.background = None if masked else Background(backend)
        self.exposure = Exposure(views, backend.device)
        self.grid = OccupancyGrid(settings.march, backend.device)
        self.estimator = estimator_type(settings.method)(settings.estimator).to(backend.device)
        self.advance(0.0)

    def advance(self, progress: float) -> None:
        """Moves every schedule to a fraction of the run."""
        self.progress = progress
        self.field.advance(progress)

    def refresh_grid(self) -> None:
        self.grid.refresh(self.field, self.estimator.empty_above(self.progress))

    def render(self, rays: Rays, jitter: Tensor) -> Rendering:
        def march(band: Band, count: int) -> Samples:
            return self.grid.march(self.field, rays, jitter, band, count, self.progress)

        samples = self.estimator.place(rays, march, jitter, self.progress)
        geometry = self.field(rays.at(samples.t))
        alpha = self.estimator.alpha(samples, geometry, self.progress)
        colour, transmittance = self.backend.composite(alpha, self.colour(geometry, rays.directions))
        # Samples end just behind the surface, so some light always leaks. Left in, it would inflate the object.
        level = geometry.level.detach()
        cut_short = level[:, -1] <= level.amin(1).clamp(max=0)
        opaque = transmittance < torch.where(cut_short, CUT_SHORT_OPAQUE_BELOW, OPAQUE_BELOW)
        colour = colour / (1 - transmittance * opaque)[:, None]
        if self.background:
            colour = torch.addcmul(colour, transmittance[:, None], self.background(rays, jitter, ~opaque))
        return Rendering(colour, transmittance, opaque, samples, geometry)

    def first_surface(self, rays: Rays) -> Samples:
        band = Band(0.0, self.estimator.empty_above(self.progress))
        return self.grid.march(self.field, rays, torch.full_like(rays.near, 0.5), band, 1, self.progress)
