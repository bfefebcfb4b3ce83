"""The browser view: cameras with their photographs, the sphere, and the surface as it forms."""

from fastsurf.viewer.following import follow_run
from fastsurf.viewer.page import Viewer

__all__ = ["Viewer", "follow_run"]
