"""Traversal and compositing by nerfacc, which packs the samples of all rays into one list."""

import nerfacc
import torch
from torch import Tensor

from fastsurf.ops.records import Rays

MOST_ALPHA = 1 - 1e-6  # nerfacc divides by 1 − alpha, and its gradient is wrong at 1


def candidates(occupied: Tensor, rays: Rays, t: Tensor, step: float) -> Tensor:
    if not len(t):  # nerfacc must never be given no rays
        return torch.zeros_like(t, dtype=torch.bool)
    cube = t.new_tensor([[-1, -1, -1, 1, 1, 1]])
    # It keeps the intervals whose midpoints are in occupied cells, so they start half a step early.
    bounds = {"near_planes": t[:, 0] - step / 2, "far_planes": rays.far}
    _, found, _ = nerfacc.traverse_grids(rays.origins, rays.directions, occupied[None], cube, step_size=step, **bounds)
    return unpacked(found.ray_indices, found.vals, t, step)


def unpacked(ray_indices: Tensor, midpoints: Tensor, t: Tensor, step: float) -> Tensor:
    """Marks which of the distances `t` [R, steps] are among the packed midpoints."""
    numbers = ((midpoints - t[ray_indices, 0]) / step).round().long().clamp(0, t.shape[1] - 1)
    marks = torch.zeros_like(t, dtype=torch.bool)
    marks[ray_indices, numbers] = True
    return marks


def composite(alpha: Tensor, colours: Tensor) -> tuple[Tensor, Tensor]:
    (rays, samples), capped = alpha.shape, alpha * MOST_ALPHA
    ray_indices = torch.arange(rays, device=alpha.device).repeat_interleave(samples)
    if alpha.is_cuda and rays:
        weights, reaching = nerfacc.render_weight_from_alpha(capped.flatten(), ray_indices=ray_indices, n_rays=rays)
    else:  # its packed scan is a CUDA kernel
        weights, reaching = nerfacc.render_weight_from_alpha(capped)
    colour = nerfacc.accumulate_along_rays(weights.flatten(), colours.flatten(0, 1), ray_indices, n_rays=rays)
    return colour, reaching.view(rays, samples)[:, -1] * (1 - capped[:, -1])
