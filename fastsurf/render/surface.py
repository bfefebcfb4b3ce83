"""A trained model's surface as a coloured mesh."""

from functools import partial

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize, pad
from trimesh import Trimesh

from fastsurf.errors import FastsurfError
from fastsurf.mesh.clean import without_unseen
from fastsurf.mesh.extract import extract_surface
from fastsurf.ops.records import Rays, camera_parts
from fastsurf.render.model import Model

POINTS_AT_ONCE = 65_536
VIEWS_NEEDED = 2
CLEARANCE = 0.01  # a surface this close in front of a point does not hide it


@torch.no_grad()
def surface_mesh(model: Model, cameras: Tensor, frames: Tensor, resolution: int, keep_unseen: bool) -> Trimesh:
    """In the unit sphere's frame. `metadata["unseen_share"]` is the share of the faces that was removed."""
    device = model.backend.device

    def in_parts(points: np.ndarray) -> tuple[Tensor, ...]:
        return torch.as_tensor(points, dtype=torch.float32, device=device).reshape(-1, 3).split(POINTS_AT_ONCE)

    def level(points: np.ndarray) -> np.ndarray:
        return (
            torch.cat([model.field.level(part) for part in in_parts(points)]).cpu().numpy().reshape(points.shape[:-1])
        )

    def seen(points: np.ndarray) -> np.ndarray:
        return torch.cat([_seen(model, cameras, frames, part) for part in in_parts(points)]).cpu().numpy()

    mesh = extract_surface(level, resolution)
    all_faces = len(mesh.faces)
    if all_faces and not keep_unseen:
        model.refresh_grid()
        mesh = without_unseen(mesh, seen)
    if not len(mesh.faces):
        raise FastsurfError(
            "No surface was found. Check that the sphere holds the object, that the cameras belong to the "
            "photographs and that white marks the object in the masks, or train for longer."
        )
    centres = camera_parts(cameras)[2]
    colours = torch.cat(list(map(partial(_colours, model, centres), in_parts(np.asarray(mesh.vertices)))))
    vertex_colours = (colours * 255).round().byte().cpu().numpy()
    metadata = {"unseen_share": 1 - len(mesh.faces) / all_faces}
    return Trimesh(mesh.vertices, mesh.faces, vertex_colors=vertex_colours, metadata=metadata, process=False)


def _seen(model: Model, cameras: Tensor, frames: Tensor, points: Tensor) -> Tensor:
    gradients = model.field(points).gradient
    views = torch.zeros(len(points), dtype=torch.int64, device=points.device)
    for projection, centre, size in zip(camera_parts(cameras)[0], camera_parts(cameras)[2], frames[:, 1:], strict=True):
        projected = pad(points, (0, 1), value=1.0) @ projection.T
        framed = ((projected[:, :2] > 0) & (projected[:, :2] < size * projected[:, 2:])).all(1)
        asked = (framed & (views < VIEWS_NEEDED) & (((centre - points) * gradients).sum(-1) > 0)).nonzero()[:, 0]
        sight = points[asked] - centre
        rays = Rays.through_sphere(centre.expand_as(sight), normalize(sight, dim=-1))
        short_of_point = (sight.norm(dim=-1) - CLEARANCE).maximum(rays.near)
        views[asked] += ~model.first_surface(rays._replace(far=short_of_point)).hit
    return views >= VIEWS_NEEDED


def _colours(model: Model, centres: Tensor, points: Tensor) -> Tensor:
    """As seen from the camera that is most nearly head-on: the network is untrained in other directions."""
    geometry = model.field(points[:, None])
    facing = (geometry.gradient[:, 0] @ normalize(centres, dim=-1).T).argmax(1)
    return model.colour(geometry, normalize(points - centres[facing], dim=-1))[:, 0]
