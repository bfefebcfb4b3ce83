"""Blending a ray's samples front to back, over whatever lies beyond the unit sphere."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from fastsurf.estimators import Trace
from fastsurf.fields.appearance import GridBackground
from fastsurf.fields.mlp import MlpBackground, MlpSettings
from fastsurf.ops import Backend
from fastsurf.sampling.probe import Probe
from fastsurf.sampling.strata import stratified

OPAQUE_BELOW = 0.05  # transmittance
CUT_SHORT_OPAQUE_BELOW = 0.6  # for a ray that is still going deeper at its last sample
OUTSIDE_SAMPLES = 32
LAST_WIDTH = 1 / 32


class Blend(NamedTuple):
    colour: Tensor  # [R, 3]
    transmittance: Tensor  # [R], the share of light from beyond the samples
    opaque: Tensor  # [R] bool, where that light is taken as none


class GridBlender(nn.Module):
    """For a few samples that end just behind the surface, with a coarse grid as the backdrop."""

    def __init__(self, masked: bool, backend: Backend) -> None:
        super().__init__()
        self.backend, self.backdrop = backend, None if masked else GridBackground(backend)

    def forward(self, probe: Probe, trace: Trace, alpha: Tensor, colours: Tensor) -> Blend:
        colour, transmittance = self.backend.composite(alpha, colours)
        # Some light always leaks past so few samples. Left in, it would inflate the object.
        level = trace.geometry.level.detach()
        cut_short = level[:, -1] <= level.amin(1).clamp(max=0)
        opaque = transmittance < torch.where(cut_short, CUT_SHORT_OPAQUE_BELOW, OPAQUE_BELOW)
        if probe.is_training and not self.backdrop:  # and with black behind, so would every outline's wish to be bright
            return Blend(colour / (1 - transmittance).clamp(min=OPAQUE_BELOW)[:, None], transmittance, opaque)
        colour = colour / (1 - transmittance * opaque)[:, None]
        return Blend(self.behind(probe, colour, transmittance, opaque), transmittance, opaque)

    def behind(self, probe: Probe, colour: Tensor, transmittance: Tensor, opaque: Tensor) -> Tensor:
        """Adds the backdrop to the colours [R, 3] of rays that are not opaque."""
        if not self.backdrop:
            return colour
        return torch.addcmul(colour, transmittance[:, None], self.backdrop(probe.rays, probe.jitter, ~opaque))


class PaperBlender(nn.Module):
    """Plain compositing. With a backdrop, NeRF++ takes over every sample outside the unit sphere, and adds its own."""

    def __init__(self, settings: MlpSettings, masked: bool, backend: Backend) -> None:
        super().__init__()
        self.backend = backend
        self.backdrop = MlpBackground(settings) if settings.background and not masked else None

    def forward(self, probe: Probe, trace: Trace, alpha: Tensor, colours: Tensor) -> Blend:
        if self.backdrop:
            t, widths = trace.samples.t, trace.samples.widths
            starts = t if widths is None else t - widths / 2
            alpha, colours = self._with_backdrop(probe, starts, trace.points.norm(dim=-1) >= 1, alpha, colours)
        colour, transmittance = self.backend.composite(alpha, colours)
        return Blend(colour, transmittance, torch.zeros_like(trace.samples.hit))

    def behind(self, probe: Probe, colour: Tensor, transmittance: Tensor, opaque: Tensor) -> Tensor:
        """Adds the backdrop to the colours [R, 3] of rays that are not opaque."""
        if not self.backdrop:
            return colour
        nothing = colour[:, :0]
        beyond = self._with_backdrop(probe, nothing, nothing.bool(), nothing, colour[:, None][:, :0])
        return colour + (transmittance * ~opaque)[:, None] * self.backend.composite(*beyond)[0]

    def _with_backdrop(
        self, probe: Probe, starts: Tensor, outside: Tensor, alpha: Tensor, colours: Tensor
    ) -> tuple[Tensor, Tensor]:
        """From sections that begin at `starts` [R, K], to alpha and colours for K + OUTSIDE_SAMPLES."""
        assert self.backdrop
        rays = probe.rays
        shares = torch.linspace(1e-3, 1 - 1 / (OUTSIDE_SAMPLES + 1), OUTSIDE_SAMPLES, device=starts.device)
        shares = stratified(shares.expand(len(starts), -1), probe.random(OUTSIDE_SAMPLES)).flip(1)
        far = 1 - (rays.origins * rays.directions).sum(-1, keepdim=True)
        starts = torch.cat([starts, far / shares + LAST_WIDTH / 2], 1).cummax(1).values
        widths = pad(starts.diff(dim=1), (0, 1), value=LAST_WIDTH)
        asked = pad(outside, (0, OUTSIDE_SAMPLES), value=True)
        points = rays.at(starts + widths / 2)
        density, colour = self.backdrop(points[asked], rays.directions[:, None].expand_as(points)[asked])
        return (
            pad(alpha, (0, OUTSIDE_SAMPLES)).index_put((asked,), 1 - torch.exp(-density * widths[asked])),
            pad(colours, (0, 0, 0, OUTSIDE_SAMPLES)).index_put((asked,), colour),
        )
