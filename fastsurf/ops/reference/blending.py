"""Compositing, and the backdrop that shows through what is left."""

import torch
from torch import Tensor
from torch.nn.functional import pad

from fastsurf.ops.parameters import SHELLS, GridLevel
from fastsurf.ops.records import Rays
from fastsurf.ops.reference.encoding import interpolate


def composite(alpha: Tensor, colours: Tensor) -> tuple[Tensor, Tensor]:
    through = pad(1 - alpha, (1, 0), value=1.0).cumprod(1)
    return ((alpha * through[:, :-1])[..., None] * colours).sum(1), through[:, -1]


def background(table: Tensor, grid: GridLevel, rays: Rays, jitter: Tensor, wanted: Tensor) -> Tensor:
    origins, directions = rays.origins[wanted, None], rays.directions[wanted, None]
    closest = origins - directions * (origins * directions).sum(-1, keepdim=True)
    inverse_radius = (1 - (torch.arange(SHELLS, device=jitter.device) + jitter[wanted, None]) / SHELLS)[..., None]
    along = (1 - closest.square().sum(-1, keepdim=True) * inverse_radius**2).clamp(0, 1).sqrt()
    contracted = (closest * inverse_radius + directions * along) * (1 - inverse_radius / 2)
    values = interpolate(table, grid, contracted.flatten(0, 1)).sigmoid().unflatten(0, (-1, SHELLS))
    alpha = pad(values[:, :-1, 3], (0, 1), value=1.0)  # the last shell stops every ray
    return torch.zeros_like(rays.origins).index_put((wanted,), composite(alpha, values[..., :3])[0])
