"""Choosing pixels: from tiles of the photographs, more often where the error is high."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from fastsurf.ops import Backend
from fastsurf.ops.records import Photos, Rays

TILES_ACROSS = 32
TILES = TILES_ACROSS**2
LARGEST_ERROR = 10.0  # times the mean; one wild ray must not draw a crowd
RIM_DRAWS, RIM_SHARE = 20_000, 0.2
MEMORY = 0.9  # the share of a tile's record that outlives each reweighting


class Batch(NamedTuple):
    tiles: Tensor  # [R] int64
    views: Tensor  # [R] int64
    positions: Tensor  # [R, 2] column and row
    rays: Rays
    colour: Tensor  # [R, 3]
    mask: Tensor  # [R], 0 where a pixel is empty space or is to be ignored, and 1 elsewhere

    def masked_mean(self, values: Tensor) -> Tensor:
        """Of values [R], over the pixels that count."""
        return values @ self.mask / self.mask.sum().clamp(min=1)


class PixelSampler(nn.Module):
    usable: Tensor  # [V] bool
    record: Tensor  # [tiles, 2], summed error and rays
    cumulative: Tensor  # [tiles] float64 where the device has it, the chance of drawing this tile or an earlier one

    def __init__(self, photos: Photos, backend: Backend) -> None:
        super().__init__()
        self.photos, self.backend = photos, backend
        steps = torch.arange(TILES_ACROSS, device=backend.device)
        sizes = (photos.frames[:, None, 1:] / TILES_ACROSS).expand(-1, TILES, -1)
        self._boxes = torch.cat([torch.cartesian_prod(steps, steps).flip(1) * sizes, sizes], -1).flatten(0, 1)
        self._views = torch.arange(len(self._boxes), device=backend.device) // TILES
        rays = backend.rays(photos.cameras, self._views, self._boxes[:, :2] + self._boxes[:, 2:] / 2)
        self._even = (rays.far > rays.near).to(torch.float32 if backend.device.type == "mps" else torch.float64)
        self.register_buffer("usable", torch.ones(len(photos.frames), dtype=torch.bool, device=backend.device))
        self.register_buffer("record", torch.zeros(len(self._boxes), 2, device=backend.device))
        self.register_buffer("cumulative", self._even.cumsum(0) / self._even.sum())

    def draw(self, count: int, generator: torch.Generator) -> Batch:
        # Stratified draws come out in order, so neighbouring rays share cache lines.
        random = torch.rand(count, 3, generator=generator, device=self.backend.device)
        shares = (torch.arange(count, device=random.device, dtype=self._even.dtype) + random[:, 2]) / count
        tiles = self.backend.search(self.cumulative[:-1], shares)
        return self._within(tiles, random[:, :2])

    def draw_from_one_view(self, count: int, generator: torch.Generator) -> Batch:
        """Evenly over one photograph, as the papers do."""
        device = self.backend.device
        view = torch.randint(len(self.photos.frames), (1,), generator=generator, device=device)
        tiles = view * TILES + torch.randint(TILES, (count,), generator=generator, device=device)
        return self._within(tiles, torch.rand(count, 2, generator=generator, device=device))

    def draw_at_rim(self, generator: torch.Generator) -> tuple[Rays, Tensor]:
        """Rays that pass far from the centre, and so mostly show backdrop, with their colours [R, 3]."""
        batch = self.draw(RIM_DRAWS, generator)
        reach = torch.linalg.cross(batch.rays.origins, batch.rays.directions).norm(dim=-1) * batch.mask
        chosen = reach.topk(int(RIM_SHARE * batch.mask.sum()) + 1).indices
        return batch.rays.part(chosen), batch.colour[chosen]

    def _within(self, tiles: Tensor, random: Tensor) -> Batch:
        views, boxes = self._views.index_select(0, tiles), self._boxes.index_select(0, tiles)
        positions = torch.addcmul(boxes[:, :2], boxes[:, 2:], random).floor()
        pixels = self.backend.pixels(self.photos, views, positions)
        rays = self.backend.rays(self.photos.cameras, views, positions)
        return Batch(tiles, views, positions, rays, pixels[:, :3].contiguous(), pixels[:, 3].contiguous())

    def report(self, batch: Batch, errors: Tensor) -> None:
        """Only the ratios between errors [R] count, since their scale drifts over a run."""
        self.record[:, 0].index_add_(0, batch.tiles, (errors / errors.mean()).nan_to_num(0, 0).clamp(max=LARGEST_ERROR))
        self.record[:, 1].index_add_(0, batch.tiles, torch.ones_like(errors))

    def reweight(self, focus: float) -> None:
        """`focus` is the share of rays that follow the error; the rest spread evenly."""
        total, rays = self.record.unbind(1)
        typical = total.sum() / rays.sum().clamp(min=1) + 1e-9
        even = self._even * self.usable.repeat_interleave(TILES)
        error = (total + typical) / (rays + 1) * even
        chances = torch.lerp(even / even.sum(), error / error.sum(), focus)
        self.cumulative = chances.cumsum(0)
        self.record *= MEMORY
