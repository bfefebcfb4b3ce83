"""Solids made of balls, rods and boxes, with exact levels and exact ray intersections."""

from dataclasses import dataclass

import torch
from torch import Tensor

Point = tuple[float, float, float]


@dataclass(frozen=True)
class Ball:
    centre: Point
    radius: float

    def level(self, points: Tensor) -> Tensor:
        return (points - torch.tensor(self.centre)).norm(dim=-1) - self.radius

    def span(self, origin: Tensor, directions: Tensor) -> tuple[Tensor, Tensor]:
        """Where rays [R, 3] from one origin enter and leave; NaN if they miss."""
        return _round_span(origin - torch.tensor(self.centre), directions, self.radius)


@dataclass(frozen=True)
class Rod:
    start: Point
    end: Point
    radius: float

    def _axis(self) -> tuple[Tensor, Tensor, Tensor]:
        """Its middle, direction and half length."""
        start, end = torch.tensor(self.start).float(), torch.tensor(self.end).float()
        return (start + end) / 2, (end - start) / (end - start).norm(), (end - start).norm() / 2

    def level(self, points: Tensor) -> Tensor:
        middle, axis, half_length = self._axis()
        along = (points - middle) @ axis
        return torch.maximum(
            (points - middle - along[..., None] * axis).norm(dim=-1) - self.radius, along.abs() - half_length
        )

    def span(self, origin: Tensor, directions: Tensor) -> tuple[Tensor, Tensor]:
        middle, axis, half_length = self._axis()
        height, climb = (origin - middle) @ axis, directions @ axis
        enters, leaves = _round_span(origin - middle - height * axis, directions - climb[:, None] * axis, self.radius)
        level_with_middle, half_span = -height / climb, half_length / climb.abs()
        enters, leaves = enters.maximum(level_with_middle - half_span), leaves.minimum(level_with_middle + half_span)
        return _if_crossed(enters, leaves)


@dataclass(frozen=True)
class Box:
    centre: Point
    half_sides: Point

    def level(self, points: Tensor) -> Tensor:
        return ((points - torch.tensor(self.centre)).abs() - torch.tensor(self.half_sides)).amax(-1)

    def span(self, origin: Tensor, directions: Tensor) -> tuple[Tensor, Tensor]:
        middle, half_span = (
            (torch.tensor(self.centre) - origin) / directions,
            torch.tensor(self.half_sides) / directions.abs(),
        )
        enters, leaves = (middle - half_span).amax(-1), (middle + half_span).amin(-1)
        return _if_crossed(enters, leaves)


def _if_crossed(enters: Tensor, leaves: Tensor) -> tuple[Tensor, Tensor]:
    return enters.where(enters < leaves, torch.nan), leaves.where(enters < leaves, torch.nan)


def _round_span(offset: Tensor, directions: Tensor, radius: float) -> tuple[Tensor, Tensor]:
    speed = torch.einsum("ij,ij->i", directions, directions)
    middle = -(directions @ offset) / speed
    half_span = (middle.square() - (offset @ offset - radius**2) / speed).sqrt()
    return middle - half_span, middle + half_span


@dataclass(frozen=True)
class Solid:
    """The union of `parts`, less the union of `hollows`, with `inserts` put back."""

    parts: tuple[Ball | Rod | Box, ...]
    hollows: tuple[Ball | Rod | Box, ...] = ()
    inserts: tuple[Ball | Rod | Box, ...] = ()

    def level(self, points: Tensor) -> Tensor:
        outside = torch.stack([part.level(points) for part in self.parts]).amin(0)
        hollowed = torch.stack([outside, *(-hollow.level(points) for hollow in self.hollows)]).amax(0)
        return torch.stack([hollowed, *(insert.level(points) for insert in self.inserts)]).amin(0)

    def depth(self, origin: Tensor, directions: Tensor) -> Tensor:
        """The distance [R] to the first surface, or infinity."""
        parts = [part.span(origin, directions) for part in self.parts]
        hollows = [hollow.span(origin, directions) for hollow in self.hollows]

        def within(spans: list[tuple[Tensor, Tensor]], t: Tensor) -> Tensor:
            inside = torch.zeros(len(t), dtype=torch.bool)
            for enters, leaves in spans:
                inside |= (enters < t) & (t < leaves)
            return inside

        crossings = [t.where(~within(hollows, t), torch.inf) for t, _ in parts]
        crossings += [t.where(within(parts, t) & ~within(hollows, t), torch.inf) for _, t in hollows]
        crossings += [insert.span(origin, directions)[0] for insert in self.inserts]
        distances = torch.stack(crossings)
        return distances.where(distances > 0, torch.inf).amin(0)
