"""What a run tells whoever is watching it."""

from collections.abc import Callable
from dataclasses import dataclass

from fastsurf.training.loop import Position


@dataclass(frozen=True)
class Started:
    summary: dict[str, str]  # scene, sphere, masks, method and backend, for people
    position: Position


@dataclass(frozen=True)
class Stepped:
    position: Position


@dataclass(frozen=True)
class Meshing:
    resolution: int


Event = Started | Stepped | Meshing
Watcher = Callable[[Event], None]
