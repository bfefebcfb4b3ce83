"""Choosing the sphere to reconstruct, where the layout gives none that is known to hold the object."""

import numpy as np

from fastsurf.errors import FastsurfError
from fastsurf.scene.cameras import Sphere, centres_of, normalised
from fastsurf.scene.layouts.capture import Capture

MASK_MARGIN = 1.1
MASK_STRIDE = 4
EDGE_MIDDLES = np.array([[0, 0.5], [1, 0.5], [0.5, 0], [0.5, 1]])
LEAST_CONVERGENCE = 1e-3  # lines of sight within about 2° of each other meet nowhere in particular
SURE_CONVERGENCE = 0.02  # and within about 8°, sparse points know the depth better


def choose_sphere(
    capture: Capture, projections: np.ndarray, sizes: np.ndarray, masks: list[np.ndarray]
) -> tuple[Sphere, str]:
    """The sphere, and where it came from. `sizes` [V, 2] are widths and heights."""
    stored, origin = capture.sphere, "fitted to the masks" if masks else "fitted to the views"
    if not stored:
        return fitted_sphere(projections, sizes, masks, capture.points), origin
    if capture.sphere_encloses:
        return stored, "stored"
    needed = _around(np.array(stored.centre), projections, sizes, masks)
    return (stored, "stored") if stored.radius * (MASK_MARGIN if masks else 1) >= needed.radius else (needed, origin)


def fitted_sphere(
    projections: np.ndarray, sizes: np.ndarray, masks: list[np.ndarray], points: np.ndarray | None
) -> Sphere:
    targets = (sizes - 1) / 2
    for view, mask in enumerate(masks):
        if len(pixels := _object_pixels(mask, MASK_STRIDE)):
            targets[view] = pixels.mean(0)
    sights = np.concatenate(list(map(_directions, normalised(projections), targets[:, None])))
    return _around(_centre(centres_of(projections), sights, points), projections, sizes, masks)


def reach_of_masks(projections: np.ndarray, masks: list[np.ndarray], centre: np.ndarray, stride: int) -> list[float]:
    """How far each view's object reaches from a point, across the line of sight."""
    return _reaches(projections, [_object_pixels(mask, stride) for mask in masks], centre)


def _around(centre: np.ndarray, projections: np.ndarray, sizes: np.ndarray, masks: list[np.ndarray]) -> Sphere:
    if masks:
        return Sphere.around(centre, MASK_MARGIN * max(reach_of_masks(projections, masks, centre, MASK_STRIDE)))
    return Sphere.around(centre, float(np.median(_reaches(projections, [EDGE_MIDDLES * s for s in sizes], centre))))


def _reaches(projections: np.ndarray, pixels: list[np.ndarray], centre: np.ndarray) -> list[float]:
    return [
        np.linalg.norm(np.cross(centre - origin, _directions(projection, chosen)), axis=-1).max(initial=0)
        for projection, origin, chosen in zip(projections, centres_of(projections), pixels, strict=True)
    ]


def _object_pixels(mask: np.ndarray, stride: int) -> np.ndarray:
    return np.argwhere(mask[::stride, ::stride])[:, ::-1] * stride


def _directions(projection: np.ndarray, pixels: np.ndarray) -> np.ndarray:
    directions = np.c_[pixels, np.ones(len(pixels))] @ np.linalg.inv(projection[:, :3]).T
    return directions / np.linalg.norm(directions, axis=-1, keepdims=True)


def _centre(origins: np.ndarray, sights: np.ndarray, points: np.ndarray | None) -> np.ndarray:
    """Where the lines of sight meet, with misplaced cameras counting for little."""
    across = np.eye(3) - sights[:, :, None] * sights[:, None]
    convergence = np.linalg.eigvalsh(across.mean(0))[0]
    if convergence < SURE_CONVERGENCE and points is not None and len(points):
        return np.median(points, axis=0)
    if convergence < LEAST_CONVERGENCE:
        raise FastsurfError("The cameras all look the same way, so they mark no object. Give --bounds X Y Z R.")
    weights = np.ones((len(origins), 1, 1))
    for _ in range(10):
        centre = np.linalg.solve((weights * across).sum(0), (weights * across @ origins[..., None]).sum(0))[:, 0]
        misses = np.linalg.norm(across @ (origins - centre)[..., None], axis=1, keepdims=True)
        weights = 1 / (1 + (misses / (3 * np.median(misses) + 1e-12)) ** 2)
    return centre
