"""A photograph beside the model's colours and normals for the same view."""

import math

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from fastsurf.ops.records import Photos, camera_parts
from fastsurf.render.model import Model

LONGEST_SIDE = 640
RAYS_AT_ONCE = 16_384


@torch.no_grad()
def preview(model: Model, photos: Photos, view: int) -> np.ndarray:
    """[height, 3 × width, 3] uint8."""
    _, width, height = photos.frames[view].tolist()
    stride = math.ceil(max(width, height) / LONGEST_SIDE)
    rows, columns = (torch.arange(0, size, stride, device=model.backend.device).float() for size in (height, width))
    positions = torch.cartesian_prod(rows, columns).flip(1)
    panels = torch.cat([_panels(model, photos, view, part) for part in positions.split(RAYS_AT_ONCE)])
    side_by_side = panels.view(len(rows), len(columns), 3, 3).transpose(1, 2).flatten(1, 2)
    return (side_by_side.clamp(0, 1) * 255).round().byte().cpu().numpy()


def _panels(model: Model, photos: Photos, view: int, positions: Tensor) -> Tensor:
    """[R, 3 panels, 3]."""
    views = torch.full((len(positions),), view, device=positions.device)
    rays = model.backend.rays(photos.cameras, views, positions)
    rendering = model.render(rays, torch.full_like(rays.near, 0.5))
    _, depth, hit = rendering.samples
    normals = normalize(model.field(rays.at(depth[:, None])).gradient[:, 0], dim=-1)
    right, down, _ = normalize(camera_parts(photos.cameras[view])[1].T, dim=-1)
    in_view = normals @ torch.stack([right, -down, torch.linalg.cross(down, right)], 1)
    photographed = model.backend.pixels(photos, views, positions)[:, :3]
    return torch.stack([photographed, model.exposure(rendering.colour, views), (in_view + 1) / 2 * hit[:, None]], 1)
