"""A trained model's surface: its level, normal and colour at any points, and its mesh."""

from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize, pad
from trimesh import Trimesh

from fastsurf.errors import FastsurfError
from fastsurf.fields.background import GridBackground
from fastsurf.fields.labels import LabelHead
from fastsurf.mesh.camouflage import without_camouflage
from fastsurf.mesh.clean import Extent, near_points, without_unseen
from fastsurf.mesh.extract import extract_surface
from fastsurf.mesh.hollows import with_hidden_hollows_filled
from fastsurf.ops.cameras import Cameras
from fastsurf.ops.records import Geometry, Rays
from fastsurf.render.model import Model

POINTS_A_RAY = 4  # so many points cost no more memory than a ray of a picture does
VIEWS_NEEDED = 2
CLEARANCE = 0.01  # a surface this close in front of a point does not hide it
FACING_POWER = 12.0  # the inverse temperature of the softmax over cameras
ANY_EXTENT = Extent()
LIKELY_CAUSES = (
    "Most likely the sphere misses the object, the cameras do not belong to the photographs, black marks the object "
    "in the masks, or the run was too short. `fastsurf check` shows the first three."
)


class TrainedSurface:
    """Takes and gives NumPy arrays, in the unit sphere's frame. It never changes how the model trains on."""

    def __init__(self, model: Model, cameras: Cameras, frames: Tensor, extent: Extent = ANY_EXTENT) -> None:
        self.model, self.cameras, self.frames, self.extent = model, cameras, frames, extent

    def level(self, points: np.ndarray) -> np.ndarray:
        return self._in_parts(self.model.field.level, points)

    def normal(self, points: np.ndarray) -> np.ndarray:
        return self._in_parts(lambda part: normalize(self.model.field(part).gradient, dim=-1), points)

    def colour(self, points: np.ndarray) -> np.ndarray:
        return self._in_parts(lambda part: self.colour_of(part, self.model.field(part[:, None])), points)

    def label(self, head: LabelHead, points: np.ndarray) -> np.ndarray:
        head = head.to(self.model.backend.device)
        return self._in_parts(lambda part: head.classify(part, self.model.field(part).features).byte(), points)

    def seen(self, points: np.ndarray, on_surface: bool = True) -> np.ndarray:
        """Whether the cameras see each point. One that is `on_surface` must also face them."""
        query = partial(self._seen, on_surface=on_surface)
        return self._in_parts(query, points, at_once=self.model.rays_at_once * POINTS_A_RAY * 8)

    def mesh(self, resolution: int, keep_unseen: bool = False) -> Trimesh:
        """With no colours yet. `metadata["unseen_share"]` is the share of the faces that was removed."""
        extent = self.extent
        level = extent.bounded(self.level)
        if extent.is_one_object and not keep_unseen:
            level = with_hidden_hollows_filled(level, partial(self.seen, on_surface=False))
        mesh = extract_surface(level, resolution)
        all_faces = len(mesh.faces)
        if not all_faces:
            filled = self.level(np.zeros((1, 3)))[0] < 0
            raise FastsurfError(f"No surface was found: the sphere is {'full' if filled else 'empty'}. {LIKELY_CAUSES}")
        mesh = mesh if keep_unseen else without_unseen(mesh, self.seen, extent.is_one_object)
        if extent.points is not None and len(mesh.faces) and not keep_unseen:
            mesh = near_points(mesh, extent.points)
        if not len(mesh.faces):
            raise FastsurfError(f"No surface was found that two cameras see. {LIKELY_CAUSES}")
        has_background = isinstance(self.model.compositor.background, GridBackground) and not self.model.scene.room
        if has_background and not keep_unseen:
            mesh = without_camouflage(mesh, lambda points: self._in_parts(self._contrast, points))
        mesh.metadata["unseen_share"] = 1 - len(mesh.faces) / all_faces
        return mesh

    @torch.no_grad()
    def _in_parts(self, query: Callable[[Tensor], Tensor], points: np.ndarray, at_once: int = 0) -> np.ndarray:
        at_once = at_once or self.model.rays_at_once * POINTS_A_RAY
        parts = torch.tensor(points.reshape(-1, 3), dtype=torch.float32).split(at_once)
        values = torch.cat([query(part.to(self.model.backend.device)).cpu() for part in parts]).numpy()
        return values.reshape(points.shape[:-1] + values.shape[1:])

    def colour_of(self, points: Tensor, geometry: Geometry) -> Tensor:
        """[N, 3] at points [N, 3], given the field [N, 1] there."""
        sight = _view_directions(points, geometry.gradient[:, 0], self.cameras.centres)
        return self.model.colour(points[:, None], geometry, sight)[:, 0]

    def _contrast(self, points: Tensor) -> Tensor:
        """The difference in colour [N] between the surface and the background that it hides."""
        assert self.model.compositor.background
        geometry, halves = self.model.field(points[:, None]), torch.full_like(points[:, 0], 0.5)
        sight = _view_directions(points, geometry.gradient[:, 0], self.cameras.centres)
        behind = self.model.compositor.background(Rays.through_sphere(points, sight), halves, halves > 0)
        return (self.colour_of(points, geometry) - behind).abs().mean(1)

    def _seen(self, points: Tensor, on_surface: bool) -> Tensor:
        gradients = torch.cat([self.model.field(part).gradient for part in points.split(4096)]) if on_surface else None
        projections, centres = self.cameras.projections, self.cameras.centres
        views = torch.zeros(len(points), dtype=torch.int64, device=points.device)
        for projection, centre, size in zip(projections, centres, self.frames[:, 1:], strict=True):
            projected = pad(points, (0, 1), value=1.0) @ projection.T
            framed = ((projected[:, :2] > 0) & (projected[:, :2] < size * projected[:, 2:])).all(1)
            facing = ((centre - points) * gradients).sum(-1) > 0 if gradients is not None else True
            asked = (framed & (views < VIEWS_NEEDED) & facing).nonzero()[:, 0]
            sight = points[asked] - centre
            rays = Rays.through_sphere(centre.expand_as(sight), normalize(sight, dim=-1))
            short_of_point = (sight.norm(dim=-1) - CLEARANCE).maximum(rays.near)
            views[asked] += ~self.model.first_surface(rays._replace(far=short_of_point)).hit
        return views >= VIEWS_NEEDED


def _view_directions(points: Tensor, gradients: Tensor, centres: Tensor) -> Tensor:
    """Directions [N, 3] from the cameras that face each point most squarely, since colour is untrained in others.

    The cameras are blended by a softmax of their cosines. Choosing one would leave a seam wherever the choice changes.
    """
    normals = normalize(gradients, dim=-1)
    squares = points.square().sum(1, keepdim=True) - 2 * points @ centres.T + centres.square().sum(1)
    facing = (normals @ centres.T - (normals * points).sum(1, keepdim=True)) * squares.clamp(min=1e-9).rsqrt()
    return normalize(points - torch.softmax(FACING_POWER * facing, 1) @ centres, dim=-1)
