"""What a run tells whoever is watching it."""

from collections.abc import Callable
from dataclasses import dataclass

from fastsurf.render.surface import TrainedSurface
from fastsurf.scene import Scene
from fastsurf.training.loop import Position


@dataclass(frozen=True)
class Noted:
    text: str


@dataclass(frozen=True)
class Started:
    summary: dict[str, str]  # scene, sphere, masks, method and backend, for people
    position: Position
    scene: Scene


@dataclass(frozen=True)
class Stepped:
    position: Position
    surface: TrainedSurface  # the live model, to be used only before the watcher returns


@dataclass(frozen=True)
class Meshing:
    resolution: int


Event = Noted | Started | Stepped | Meshing
Watcher = Callable[[Event], None]
