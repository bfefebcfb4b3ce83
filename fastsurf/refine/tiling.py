"""Cutting the surface into tiles, and choosing the views and pyramid levels in which each is compared."""

import torch
from torch import Tensor
from torch.nn.functional import normalize

from fastsurf.ops.evidence import FINENESS, TILE_SAMPLES, Observations, Tiles
from fastsurf.refine.surface import Surface

SAMPLE_SPACING = 2.2  # in pixels of the level that is chosen, to within a factor of √2
INDEPENDENT_AREA = 5.0  # in units of r² / |∇r|² for residuals r. A sample that stands for less counts for less.
PROBES = 8  # samples of a tile that decide how much of it a view sees
LEAST_COHERENCE = 0.7  # of the normals that a coarse sample averages; one that straddles a thin part is left out


class Tiling:
    """Each sample is the mean of `stride` vertices in a row. It stays valid while they move."""

    def __init__(self, surface: Surface, observed: Observations, stride: int, views: int) -> None:
        self.surface, self.stride = surface, stride
        self._origins = self._grouped(surface.origins)[:, :, 0].contiguous()
        centres = self._grouped(surface.vertices).mean((1, 2))
        normals = normalize(self._grouped(surface.shapes.normals).mean((1, 2)), dim=-1)
        sight = observed.cameras.centres - centres[:, None]
        distances = sight.norm(dim=-1)
        cosines = torch.einsum("tvi,ti->tv", sight, normals) / distances
        shares = observed.seen[:, self._origins[:, :: TILE_SAMPLES // PROBES]].sum(-1, dtype=torch.uint8).T / PROBES
        merits, self._views = (shares * (cosines + 0.1)).topk(min(views, len(observed.cameras)))

        footprints = distances * observed.cameras.pixel_to_direction[..., 0].norm(dim=-1)
        self.pixel = float(footprints.gather(1, self._views[:, :1]).median())  # what one covers, in a tile's best view
        lengths = self._grouped(surface.shapes.spacings).mean((1, 2)) * (0.87 * stride) ** 0.5  # of a hexagonal lattice
        spacings = (lengths[:, None] / footprints.gather(1, self._views)).where(merits > 0, 0)
        levels = observed.frames.shape[1]
        self._levels = (spacings / SAMPLE_SPACING).log2().round().clamp(0, levels - 1).long().where(merits > 0, levels)
        self.spacings = spacings[:, : spacings.shape[1] // 2].amax(1)  # [T], in pixels of its sharpest good view
        self._areas = lengths[:, None].square()

    def tiles(self) -> Tiles:
        """As the surface now lies."""
        points, normals = map(self._grouped, (self.surface.vertices, self.surface.shapes.normals))
        if self.stride == 1:
            return Tiles(points[:, :, 0], normals[:, :, 0], self._origins, self._views, self._levels)
        normals = normals.mean(2)
        normals = normalize(normals, dim=-1) * (normals.norm(dim=-1, keepdim=True) > LEAST_COHERENCE)
        return Tiles(points.mean(2), normals, self._origins, self._views, self._levels)

    def shared_out(self, equations: Tensor) -> Tensor:
        """[11, N] for each vertex, from its sample's equations [12, T, S], which may be overwritten.

        Neighbours share their errors in a blurred photograph or under moving shading, and must not count as many.
        """
        independence = (equations[FINENESS] * self._areas / INDEPENDENT_AREA).clamp(max=1)
        return self.spread(equations[:FINENESS].mul_(independence / self.stride).flatten(-2), self.stride)

    def spread(self, values: Tensor, run: int) -> Tensor:
        """[..., N], from one value for each run of so many vertices."""
        return values[..., None].expand(*values.shape, run).flatten(-2)[..., : len(self.surface)]

    def _grouped(self, values: Tensor) -> Tensor:
        """[T, S, stride, ...] from [N, ...]. The last vertex fills up the last tile."""
        filling = values[-1:].expand(-len(values) % (TILE_SAMPLES * self.stride), *values.shape[1:])
        return torch.cat([values, filling]).unflatten(0, (-1, TILE_SAMPLES, self.stride))
