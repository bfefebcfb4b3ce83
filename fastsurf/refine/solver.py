"""One Gauss-Newton step of the whole surface: the photographs' evidence against a prior of smoothness."""

from collections.abc import Callable

import torch
from torch import Tensor

from fastsurf.ops.evidence import HEIGHT, HEIGHT_PULL, SLOPE
from fastsurf.refine.surface import Surface

# The priors' standard deviations, and what is added to the first one's square.
BEND_SIGMA = 0.1  # of the Laplacian along the normal, in edge lengths, on a smooth part of the field's mesh
HEIGHT_SIGMA = 0.55  # of the height above the field's mesh, in the length that the field resolves
RESOLVED_PIXELS = 2.5  # That length is its mesh's edge, but no less than this: finer cells make it no more accurate.
ROUGHNESS, POOLING = 0.5, 6  # this share of the squared Laplacian, after so many passes of diffusion

SHADING_WEIGHT = 0.8  # since the errors of a reflectance map are common to neighbouring samples
ITERATIONS = 12  # of conjugate gradients


def rises(surface: Surface, equations: Tensor, field_spacing: float, pixel: float) -> Tensor:
    """How far [N] each vertex should move along its normal, given its normal equations [11, N].

    `field_spacing` is the length of an edge of the field's mesh, and `pixel` what a pixel covers of it.
    docs/refinement.md writes out the cost.
    """
    ops, rings, free, degrees = surface.ops, surface.rings, surface.free, surface.degrees
    spacings = surface.shapes.spacings.clamp(min=field_spacing / 100)  # or a speck would swamp the solver's sums
    squares, bends = spacings.square(), surface.shapes.bends * free
    resolved = max(field_spacing, RESOLVED_PIXELS * pixel)
    tether = squares / (HEIGHT_SIGMA * resolved**2) ** 2  # in proportion to the vertex's area
    # The local roughness makes the prior's tails heavy, so that a crease is not smoothed as a ripple is.
    roughness = ROUGHNESS * surface.smoothed(bends.square(), POOLING)
    bending = free / (BEND_SIGMA**2 * spacings**3 / field_spacing + roughness)

    slope = ops.ring_slope_terms(rings, surface.vertices, surface.shapes.normals, equations[SLOPE])
    slope *= SHADING_WEIGHT * free
    stiffness = torch.cat([slope[:6], (bending / degrees.square())[None]])
    loads = torch.stack([*slope[6:], -bending * bends / degrees], 1)
    states = torch.cat([surface.vertices, bends[:, None]], 1)
    pulls = equations[HEIGHT_PULL] - tether * surface.heights + ops.ring_reactions(rings, states, loads)
    direct = equations[HEIGHT] + tether
    diagonal = direct + bending + ops.ring_sums(rings, stiffness[6] + stiffness[:3].sum(0) * squares / 2)

    def product(heights: Tensor) -> Tensor:
        states[:, 3] = heights
        return ops.ring_reactions(rings, states, ops.ring_forces(rings, states, stiffness)).addcmul_(direct, heights)

    return _conjugate_gradients(product, pulls, free / diagonal)


def _conjugate_gradients(product: Callable[[Tensor], Tensor], residual: Tensor, preconditioner: Tensor) -> Tensor:
    """x [N] such that product(x) is near the residual, which it overwrites. It is 0 where the preconditioner is."""
    solution, direction = torch.zeros_like(residual), preconditioner * residual
    size = residual @ direction
    for _ in range(ITERATIONS):
        image = product(direction)
        length = size / (direction @ image).clamp(min=1e-30)
        solution.addcmul_(direction, length)
        preconditioned = preconditioner * residual.addcmul_(image, length, value=-1)
        last, size = size, residual @ preconditioned
        direction = preconditioned.addcmul_(direction, size / last.clamp(min=1e-30))
    return solution
