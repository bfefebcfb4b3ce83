"""Fitting each view's own unknowns to the surface: its reflectance map and its camera."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor
from torch.nn.functional import pad

from fastsurf.ops.cameras import Cameras
from fastsurf.ops.evidence import Residuals, Tiles
from fastsurf.sfm.bundle_adjustment import bundle_adjust
from fastsurf.stereo.matching import Tracks

BINS = 64  # across a reflectance map, so about 2° each at its centre
BLURS = (4.8, 2.4, 1.2)  # in bins. Each fits what the ones before it left.
PRIOR_SAMPLES = 0.8  # that are added to each square of a blur's size, and say that nothing is left
RIDGE = 0.05**2  # Normals that vary by less than about 0.05 radians give a map no slope.
TILES_TOGETHER = 4  # in one half of the surface, since neighbouring tiles share their errors
AGREEMENT_BLUR = 3  # times a band's own blur: the window in which the two halves are compared
DOUBT = 0.3  # A band is dropped where less than this share of its power is common to them.
FAINT = 0.003  # in log brightness; weaker detail counts as not agreed on
TRACKS_A_VIEW, FEWEST_TRACKS, MOST_TRACKS = 20, 600, 3000
LARGEST_SIGMA = 0.3  # of a tile's place in a view, in pixels of its level, for it to count as an observation
SHORTEST_TRACK = 3  # views
FEWEST_OBSERVATIONS = 20  # of the median view
POINT_SIGMA = 0.001  # in radii. The tracks' points stay this near the surface, which keeps it from drifting as a whole.


def reflectance_maps(tiles: Tiles, residuals: Residuals, views: int) -> Tensor:
    """[V, bins, bins]: kernel regression of each view's shading on the normal, from coarse to fine.

    A map that fitted noise would facet the surface. So it is fitted to two halves of the surface, and each band of
    detail is kept only as far as they agree on it.
    """
    halves = torch.arange(len(tiles.views), device=tiles.views.device)[:, None] // TILES_TOGETHER % 2
    cells = (residuals.bins + ((halves * views + tiles.views).int() * BINS**2)[..., None]).ravel()
    totals, counts = (
        cells.bincount(each.ravel(), 2 * views * BINS**2).view(2, views, BINS, BINS)
        for each in (residuals.usable * residuals.shading, residuals.usable)
    )
    samples = counts.sum((0, 2, 3))[:, None, None] + 1e-9
    shares, maps = counts.sum(0) / samples, totals.sum((0, 2, 3))[:, None, None] / samples
    bands = _linear_fits(totals - counts * maps, counts)
    fits, maps = maps + bands, maps + _agreed(bands, lambda each: (each * shares).sum((1, 2), keepdim=True))
    for sigma in BLURS:
        bands = _blurred(totals - counts * fits, sigma) / (_blurred(counts, sigma) + PRIOR_SAMPLES / sigma**2)
        fits, maps = fits + bands, maps + _agreed(bands, partial(_blurred, sigma=AGREEMENT_BLUR * sigma))
    return maps


def _agreed(halves: Tensor, local_mean: Callable[[Tensor], Tensor]) -> Tensor:
    """The mean of two fits [2, V, bins, bins], shrunk by the share of its power that they have in common."""
    mean = halves.mean(0)
    common = local_mean(halves.prod(0)) / (local_mean(mean.square()) + FAINT**2)
    return mean * ((common - DOUBT) / (1 - DOUBT)).clamp(min=0)


def _linear_fits(totals: Tensor, counts: Tensor) -> Tensor:
    """[..., bins, bins], by ridge regression. Blurs alone would flatten a map towards the edge of its samples."""
    axis = torch.linspace(-1, 1, BINS, device=totals.device)
    basis = pad(torch.cartesian_prod(axis, axis), (1, 0), value=1.0)
    moments = (basis.T * counts.flatten(-2)[..., None, :]) @ basis
    ridge = (RIDGE * moments[..., 0, :1] * axis.new_tensor([0, 1, 1]) + 1).diag_embed()
    return (torch.linalg.solve(moments + ridge, totals.flatten(-2) @ basis) @ basis.T).view_as(totals)


def _blurred(maps: Tensor, sigma: float) -> Tensor:
    bins = torch.arange(BINS, device=maps.device)
    blur = (-0.5 * ((bins - bins[:, None]) / sigma).square()).clamp(min=-20).exp()  # with no slow denormals
    blur /= blur[BINS // 2].sum()
    return blur @ maps @ blur


def better_cameras(cameras: Cameras, given: Cameras, tiles: Tiles, residuals: Residuals, gain: float) -> Cameras | None:
    """By bundle adjustment, if that divides the reprojection error by `gain`.

    Each tile is a track, seen in each view where it would best match the others.
    """
    xx, xy, yy, x, y = residuals.shifts.cpu().double().unbind(-1)
    views, centres = tiles.views.cpu(), tiles.points.mean(1).cpu()
    least_information = (xx + yy) / 2 - torch.hypot((xx - yy) / 2, xy)
    found = least_information * 4.0 ** tiles.levels.cpu() > LARGEST_SIGMA**-2
    tracks = (found.sum(1) >= SHORTEST_TRACK).nonzero()[:, 0]
    wanted = min(max(TRACKS_A_VIEW * len(cameras), FEWEST_TRACKS), MOST_TRACKS)
    tracks = tracks[torch.linspace(0, len(tracks) - 1, min(wanted, len(tracks))).long()]
    numbers, slots = found[tracks].nonzero().T
    chosen = tracks[numbers], slots
    if views[chosen].bincount(minlength=len(cameras)).median() < FEWEST_OBSERVATIONS:
        return None
    shifts = (torch.stack([yy * x - xy * y, xx * y - xy * x], -1) / (xx * yy - xy * xy)[..., None])[chosen]
    projections = cameras.projections.cpu().double()[views[chosen]]
    projected = (projections[..., :3] @ centres[chosen[0], :, None].double())[..., 0] + projections[..., 3]
    pixels = projected[:, :2] / projected[:, 2:] + shifts
    adjusted = bundle_adjust(cameras, given, Tracks(centres[tracks], numbers, views[chosen], pixels), POINT_SIGMA)
    is_better = adjusted.error_before > gain * adjusted.error_after
    return adjusted.cameras.to(cameras.packed.device) if is_better else None
