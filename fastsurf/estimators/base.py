"""The interface behind which a method keeps everything that is its own."""

from abc import ABC, abstractmethod
from typing import ClassVar, NamedTuple

from torch import Tensor, nn

from fastsurf.config import Schedule, Settings, scheduled
from fastsurf.ops.records import Geometry, Rays, Samples
from fastsurf.sampling.probe import Probe


class Trace(NamedTuple):
    """Rays, their samples, and the field there."""

    rays: Rays
    samples: Samples
    points: Tensor  # [R, K, 3]
    geometry: Geometry  # [R, K]
    steepness: Tensor  # [R, K], the gradient's length
    climb: Tensor  # [R, K], its part along the ray, with no derivative
    masked: bool  # whether the run has silhouettes


class Surface(NamedTuple):
    """The field where each ray first crosses zero, and a small random step away."""

    hit: Tensor  # [R] bool; the rest is meaningless elsewhere
    depth: Tensor  # [R]
    level: Tensor  # [R], near zero
    gradient: Tensor  # [R, 3]
    normal_change: Tensor  # [R], the distance between the unit normals at the two points, weighted by ray


class EstimatorSettings(Settings):
    smoothness: Schedule
    eikonal: Schedule


class Estimator(nn.Module, ABC):
    """A rule from a surface to weights along rays. `progress` is the fraction of the run that is done."""

    settings_type: ClassVar[type[EstimatorSettings]] = EstimatorSettings

    def __init__(self, settings: EstimatorSettings) -> None:
        super().__init__()
        self.settings = settings

    @abstractmethod
    def empty_above(self, progress: float) -> float:
        """The level beyond which space may be skipped."""

    @abstractmethod
    def place(self, probe: Probe, progress: float) -> Samples:
        """Where to look."""

    @abstractmethod
    def alpha(self, trace: Trace, progress: float) -> Tensor:
        """The opacity [R, K] of each sample."""

    def penalties(self, trace: Trace, surface: Surface, progress: float) -> dict[str, Tensor]:
        """Weighted terms to add to the loss."""
        roughness = (surface.normal_change * surface.hit).sum() / surface.hit.sum().clamp(min=1)
        terms = {"smoothness": scheduled(self.settings.smoothness, progress) * roughness}
        if weight := scheduled(self.settings.eikonal, progress):
            terms["eikonal"] = weight * self.eikonal(trace)
        return terms

    def eikonal(self, trace: Trace) -> Tensor:
        return (trace.steepness - 1).square().mean()
