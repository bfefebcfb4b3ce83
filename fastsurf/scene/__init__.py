"""Cameras, photographs and bounds."""

from fastsurf.scene.cameras import Sphere
from fastsurf.scene.loading import Scene, SceneSettings, load

__all__ = ["Scene", "SceneSettings", "Sphere", "load"]
