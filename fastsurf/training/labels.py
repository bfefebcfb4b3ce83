"""Fitting the label head to a scene's labels. The field is finished and stays as it is, so geometry cannot suffer.

The loss is the generalised cross-entropy (Zhang and Sabuncu, 2018), for the probability p of the given class:

    L = (1 − p^q) / q

Its gradient fades as p falls, so a label that the other views contradict is ignored.
"""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cosine_similarity

from fastsurf.errors import FastsurfError
from fastsurf.fields.labels import LabelHead
from fastsurf.ops.cameras import Cameras
from fastsurf.render.model import Model
from fastsurf.scene import Scene
from fastsurf.scene.labels import UNKNOWN, Labels, read_labels
from fastsurf.scene.shown_pixels import stored_pixels

RAYS, FEWEST_RAYS_A_VIEW = 600_000, 2000
STEPS, BATCH, RATE, WEIGHT_DECAY = 1000, 1024, 0.02, 0.1
LEAST_COSINE = 0.3  # a more oblique pixel counts for no more, since its label is less sure
FIRST_Q, LAST_Q = 0.3, 1.0  # It starts nearer the plain cross-entropy, which does not give up on a small class.


def fit_labels(
    model: Model, cameras: Cameras, scene: Scene, labels: Labels, progress: Callable[[float], None]
) -> LabelHead:
    """`cameras` [V] are those of the scene's views, as training left them."""
    generator = torch.Generator().manual_seed(0)
    count = max(RAYS // len(labels.files), FEWEST_RAYS_A_VIEW)
    samples = []
    for done, (view, path) in enumerate(labels.files.items()):
        picture = read_labels(path, scene.photographs[view])
        positions = torch.rand(count, 2, generator=generator) * (scene.frames[view, 1:] - 1)
        given = _labels_at(picture, scene, view, positions.numpy())
        samples.append(_on_surface(model, cameras[view], positions[given != UNKNOWN], given[given != UNKNOWN]))
        progress((done + 1) / len(labels.files))
    points, features, given, areas = (torch.cat(each) for each in zip(*samples, strict=True))
    if not len(given):
        raise FastsurfError("No labelled pixel shows the surface. Mend the labels, or delete their folder, and resume.")
    return _fitted(points, features, given, areas)


def _labels_at(picture: np.ndarray, scene: Scene, view: int, positions: np.ndarray) -> Tensor:
    """[R] int64, at positions [R, 2] in the view's working picture, which may be undistorted, turned or mirrored."""
    shares = (stored_pixels(scene, view, positions) + 0.5) / scene.photographs[view].header.size
    size = np.array(picture.shape[::-1])
    columns, rows = (shares * size).astype(int).clip(0, size - 1).T
    return torch.from_numpy(picture[rows, columns]).long()


@torch.no_grad()
def _on_surface(model: Model, camera: Cameras, positions: Tensor, given: Tensor) -> list[Tensor]:
    """The points [N, 3] that those pixels show, their features [N, F] and labels [N], and the area [N] of a pixel."""
    device, parts = model.backend.device, []
    for some, labels in zip(*(each.to(device).split(model.rays_at_once) for each in (positions, given)), strict=True):
        rays = model.backend.rays(camera[None].to(device), torch.zeros_like(labels), some)
        first = model.first_surface(rays)
        points = rays.at(first.depth[:, None])[first.hit, 0]
        at = model.field(points)
        cosines = cosine_similarity(at.gradient, rays.directions[first.hit]).abs().clamp(min=LEAST_COSINE)
        parts.append((points, at.features, labels[first.hit], first.depth[first.hit].square() / cosines))
    return [torch.cat(each) for each in zip(*parts, strict=True)]


def _fitted(points: Tensor, features: Tensor, given: Tensor, areas: Tensor) -> LabelHead:
    """Points are drawn by area, so that each view has one vote on a piece of surface, however many pixels show it."""
    classes, targets = given.unique(return_inverse=True)
    with torch.random.fork_rng([]):
        torch.default_generator.manual_seed(0)
        head = LabelHead(features.shape[1], classes).to(points.device)
        batches = torch.multinomial(areas.cpu(), STEPS * BATCH, replacement=True).view(STEPS, BATCH).to(points.device)
    optimiser = torch.optim.AdamW(head.parameters(), RATE, weight_decay=WEIGHT_DECAY)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, RATE, total_steps=STEPS)
    for batch, q in zip(batches, np.linspace(FIRST_Q, LAST_Q, STEPS), strict=True):
        log_probability = head(points[batch], features[batch]).log_softmax(1).gather(1, targets[batch, None])
        optimiser.zero_grad()
        ((1 - (q * log_probability).exp()) / q).mean().backward()
        optimiser.step()
        schedule.step()
    return head.requires_grad_(False)
