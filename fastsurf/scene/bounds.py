"""Choosing the sphere to reconstruct, where the layout gives none that is known to hold the object."""

import numpy as np

from fastsurf.errors import FastsurfError
from fastsurf.scene.cameras import Sphere, centres_of, normalised
from fastsurf.scene.layouts.capture import Capture

MASK_MARGIN = 1.1
MASK_STRIDE = 4


def choose_sphere(capture: Capture, sizes: np.ndarray, masks: list[np.ndarray]) -> tuple[Sphere, str]:
    """The sphere, and where it came from. `sizes` [V, 2] are widths and heights."""
    stored = capture.sphere
    if stored and capture.sphere_encloses:
        return stored, "stored"
    projections = normalised(capture.projections)
    origins = centres_of(projections)
    middles = [
        _directions(projection, (size[None] - 1) / 2)[0] for projection, size in zip(projections, sizes, strict=True)
    ]
    if masks:
        rays = [
            _directions(projection, _object_pixels(mask)) for projection, mask in zip(projections, masks, strict=True)
        ]
        middles = [bundle.mean(0) if len(bundle) else middle for bundle, middle in zip(rays, middles, strict=True)]
    else:
        edges = np.array([[0, 0.5], [1, 0.5], [0.5, 0], [0.5, 1]])
        rays = [_directions(projection, edges * size) for projection, size in zip(projections, sizes, strict=True)]
    centre = np.array(stored.centre) if stored else _meeting_point(origins, np.stack(middles))
    reaches = [
        np.linalg.norm(np.cross(centre - origin, bundle), axis=-1).max(initial=0)
        for origin, bundle in zip(origins, rays, strict=True)
    ]
    radius = MASK_MARGIN * max(reaches) if masks else float(np.median(reaches))
    if stored and stored.radius >= (max(reaches) if masks else radius):
        return stored, "stored"
    return Sphere.around(centre, radius), "fitted to the masks" if masks else "fitted to the views"


def _object_pixels(mask: np.ndarray) -> np.ndarray:
    return np.argwhere(mask[::MASK_STRIDE, ::MASK_STRIDE])[:, ::-1] * MASK_STRIDE


def _directions(projection: np.ndarray, pixels: np.ndarray) -> np.ndarray:
    directions = np.c_[pixels, np.ones(len(pixels))] @ np.linalg.inv(projection[:, :3]).T
    return directions / np.linalg.norm(directions, axis=-1, keepdims=True)


def _meeting_point(origins: np.ndarray, directions: np.ndarray) -> np.ndarray:
    directions = directions / np.linalg.norm(directions, axis=-1, keepdims=True)
    across = np.eye(3) - directions[:, :, None] * directions[:, None]
    if np.linalg.eigvalsh(across.mean(0))[0] < 1e-3:
        raise FastsurfError("The cameras all look the same way, so they mark no object. Give --bounds X Y Z R.")
    return np.linalg.solve(across.sum(0), (across @ origins[..., None]).sum(0))[:, 0]
