"""Choosing the sphere to reconstruct, where the layout gives none that is known to hold the object."""

import numpy as np

from fastsurf.errors import FastsurfError
from fastsurf.scene.cameras import Sphere, centres_of, normalised, share_framing
from fastsurf.scene.layouts.capture import Capture
from fastsurf.scene.photos import Album
from fastsurf.scene.rooms import room_around, wall_points
from fastsurf.scene.sweep import matched_points

MASK_MARGIN, POINT_MARGIN = 1.2, 1.3  # views from above all foreshorten a tall object
FEWEST_POINTS = 100
WIDEST, MATCH_MARGIN, FRAMED_BY = 1.5, 1.1, 2 / 3  # a framed sphere grows for matches that this share of views frames
EDGE_MIDDLES = np.array([[0, 0.5], [1, 0.5], [0.5, 0], [0.5, 1]])
LEAST_CONVERGENCE = 1e-3  # lines of sight within about 2° of each other meet nowhere in particular
SURE_CONVERGENCE = 0.02  # and within about 8°, sparse points know the depth better


def choose_region(
    capture: Capture,
    album: Album,
    projections: np.ndarray,
    masks: list[np.ndarray],
    measured: np.ndarray,
    given: Sphere | None,
    room: bool | None,
) -> tuple[Sphere, bool, str]:
    """The sphere, whether it is a room, and where it came from. `measured` [N, 3] is from depth maps."""
    known, origin = given or capture.sphere, "given" if given else "stored"
    if room or (room is None and not masks and not _share_a_target(projections, album.sizes)):
        if known and (room or (np.linalg.norm(known.from_user(centres_of(projections)), axis=1) < 1).all()):
            return known, True, origin
        walls, agreed = wall_points(album.images, projections) if not known else (measured, False)
        if room or agreed:
            walls = next((each for each in (measured, capture.points, walls) if len(each) >= FEWEST_POINTS), walls[:0])
            if not len(walls):
                raise FastsurfError("The photographs do not show how large the room is. Give --bounds X Y Z R.")
            return room_around(projections, walls), True, "fitted to the walls"
    sphere, origin = (given, origin) if given else _object_sphere(capture, album, projections, masks)
    return sphere, False, origin


def most_views_frame(projections: np.ndarray, sizes: np.ndarray, point: tuple[float, float, float]) -> bool:
    return bool(share_framing(projections, sizes, np.array([point]))[0] >= 0.5)


def _share_a_target(projections: np.ndarray, sizes: np.ndarray) -> bool:
    try:
        centre = fitted_sphere(projections, sizes, [], np.empty((0, 3))).centre
    except FastsurfError:
        return True  # they all look one way, which is no room
    return most_views_frame(projections, sizes, centre)


def _object_sphere(
    capture: Capture, album: Album, projections: np.ndarray, masks: list[np.ndarray]
) -> tuple[Sphere, str]:
    stored, sizes, origin = capture.sphere, album.sizes, "fitted to the masks" if masks else "fitted to the views"
    if not stored:
        framed = fitted_sphere(projections, sizes, masks, capture.points)
        if masks:
            return framed, origin
        if tight := _round_points(framed, capture.points, sizes):
            return tight, "fitted to the sparse points"
        return _widened(framed, album, projections), origin
    if capture.sphere_encloses:
        return stored, "stored"
    needed = _around(np.array(stored.centre), projections, sizes, masks)
    return (stored, "stored") if stored.radius * (MASK_MARGIN if masks else 1) >= needed.radius else (needed, origin)


def fitted_sphere(projections: np.ndarray, sizes: np.ndarray, masks: list[np.ndarray], points: np.ndarray) -> Sphere:
    targets = (sizes - 1) / 2
    for view, mask in enumerate(masks):
        if len(pixels := _outline(mask)):
            targets[view] = (pixels.min(0) + pixels.max(0)) / 2
    sights = np.concatenate(list(map(_directions, normalised(projections), targets[:, None])))
    return _around(_centre(centres_of(projections), sights, points), projections, sizes, masks)


def reach_of_masks(projections: np.ndarray, masks: list[np.ndarray], centre: np.ndarray) -> list[float]:
    """How far each view's object reaches from a point, across the line of sight."""
    return _reaches(projections, [_outline(mask) for mask in masks], centre)


def _round_points(framed: Sphere, points: np.ndarray, sizes: np.ndarray) -> Sphere | None:
    """A tighter sphere, if the points within the framed one gather in part of it."""
    points = points[np.linalg.norm(framed.from_user(points), axis=1) < 1]
    if len(points) < FEWEST_POINTS:
        return None
    centre = np.quantile(points, [0.05, 0.95], axis=0).mean(0)
    reach = POINT_MARGIN * np.quantile(np.linalg.norm(points - centre, axis=1), 0.9)
    # Plain parts have no points, so it still holds whatever fits the photographs' shorter side.
    shorter = framed.radius * np.median(sizes.min(1) / sizes.max(1))
    return Sphere.around(centre, float(shorter)) if reach < shorter else None


def _widened(framed: Sphere, album: Album, projections: np.ndarray) -> Sphere:
    """An object that fills the photographs reaches into their corners, and out of some of them."""
    points, _ = matched_points(album.images, projections)
    reaches = np.linalg.norm(framed.from_user(points), axis=1)
    reaches = reaches[(reaches < WIDEST) & (share_framing(projections, album.sizes, points) >= FRAMED_BY)]
    reach = MATCH_MARGIN * float(np.quantile(reaches, 0.98)) if len(reaches) >= FEWEST_POINTS else 1
    return Sphere.around(np.array(framed.centre), framed.radius * min(max(reach, 1), WIDEST))


def _around(centre: np.ndarray, projections: np.ndarray, sizes: np.ndarray, masks: list[np.ndarray]) -> Sphere:
    if masks:
        return Sphere.around(centre, MASK_MARGIN * max(reach_of_masks(projections, masks, centre)))
    return Sphere.around(centre, float(np.median(_reaches(projections, [EDGE_MIDDLES * s for s in sizes], centre))))


def _reaches(projections: np.ndarray, pixels: list[np.ndarray], centre: np.ndarray) -> list[float]:
    return [
        np.linalg.norm(np.cross(centre - origin, _directions(projection, chosen)), axis=-1).max(initial=0)
        for projection, origin, chosen in zip(projections, centres_of(projections), pixels, strict=True)
    ]


def _outline(mask: np.ndarray) -> np.ndarray:
    """The column and row [N, 2] of each row's first and last object pixel, so that no wire is skipped."""
    solid = mask > 0
    rows = np.flatnonzero(solid.any(1))
    ends = solid[rows].argmax(1), mask.shape[1] - 1 - solid[rows, ::-1].argmax(1)
    return np.c_[np.concatenate(ends), np.tile(rows, 2)]


def _directions(projection: np.ndarray, pixels: np.ndarray) -> np.ndarray:
    directions = np.c_[pixels, np.ones(len(pixels))] @ np.linalg.inv(projection[:, :3]).T
    return directions / np.linalg.norm(directions, axis=-1, keepdims=True)


def _centre(origins: np.ndarray, sights: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Where the lines of sight meet, with misplaced cameras counting for little."""
    across = np.eye(3) - sights[:, :, None] * sights[:, None]
    convergence = np.linalg.eigvalsh(across.mean(0))[0]
    if convergence < SURE_CONVERGENCE and len(points):
        return np.median(points, axis=0)
    if convergence < LEAST_CONVERGENCE:
        raise FastsurfError("The cameras all look the same way, so they mark no object. Give --bounds X Y Z R.")
    weights = np.ones((len(origins), 1, 1))
    for _ in range(10):
        centre = np.linalg.solve((weights * across).sum(0), (weights * across @ origins[..., None]).sum(0))[:, 0]
        misses = np.linalg.norm(across @ (origins - centre)[..., None], axis=1, keepdims=True)
        weights = 1 / (1 + (misses / (3 * np.median(misses) + 1e-12)) ** 2)
    return centre
