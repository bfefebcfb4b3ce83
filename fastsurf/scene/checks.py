"""Finding cameras and spheres that cannot be right, before any training."""

import numpy as np

from fastsurf.errors import FastsurfError
from fastsurf.scene.bounds import fitted_sphere, most_views_frame, reach_of_masks
from fastsurf.scene.cameras import Sphere, centres_of, normalised
from fastsurf.scene.layouts.capture import FEWEST_VIEWS

CUT_BEYOND = 1.03  # radii; masks are seldom exact


def check_cameras(
    projections: np.ndarray, sizes: np.ndarray, sphere: Sphere, source: str, given: bool, room: bool
) -> list[str]:
    """Raises what would spoil a run, and returns what might. `source` names the cameras' file."""
    if room:
        inside = np.linalg.norm(sphere.from_user(centres_of(projections)), axis=1) < 1
        if inside.mean() < 0.5:
            raise FastsurfError(f"A room's sphere must hold its cameras, and that of {sphere} holds {inside.sum()}.")
        return []
    projections = normalised(projections)
    centre = projections @ [*sphere.centre, 1]  # [V, 3]: column and row times depth, and depth
    depth, spread = centre[:, 2:], sphere.radius * np.linalg.norm(projections[:, :2, :3], axis=-1)
    if not given and (depth < 0).mean() > 0.75:
        raise FastsurfError(
            f"The cameras in {source} face away from the object. If they came from OpenGL or Blender, or were "
            "converted from there twice, negate the y and z columns of each camera-to-world matrix. "
            "If this is a room, seen from inside, give --room."
        )
    in_frame = (centre[:, :2] > -spread) & (centre[:, :2] < sizes * depth + spread)
    seen = (depth[:, 0] > -sphere.radius) & in_frame.all(1)
    if seen.sum() < FEWEST_VIEWS:
        raise FastsurfError(
            f"{seen.sum()} of {len(seen)} views see the sphere of {sphere}. "
            f"Check the cameras in {source}, or {_suggestion(projections, sizes)}."
        )
    warnings = []
    if not given and not most_views_frame(projections, sizes, sphere.centre):
        warnings.append(
            f"The views share no target, so the poses in {source} may be inverted: "
            "camera-to-world where world-to-camera is expected, or the reverse. If this is a room, give --room."
        )
    if (inside := np.linalg.norm(centres_of(projections) - sphere.centre, axis=1) < sphere.radius).any():
        warnings.append(f"{inside.sum()} of the cameras are inside the sphere. Give a tighter one with --bounds.")
    principal = (projections[:, :2, :3] * projections[:, 2:, :3]).sum(-1)
    if np.median(np.abs(principal / sizes - 0.5).min(1)) > 0.2:
        warnings.append(f"The principal points in {source} are far off-centre. Were the photographs resized since?")
    return warnings


def check_object_fits(projections: np.ndarray, masks: list[np.ndarray], sphere: Sphere) -> list[str]:
    reach = float(np.quantile(reach_of_masks(projections, masks, np.array(sphere.centre)), 0.8))
    if reach < CUT_BEYOND * sphere.radius:
        return []
    return [f"The sphere cuts the object, whose masks reach {reach:.4g} from its centre. Widen it with --bounds."]


def _suggestion(projections: np.ndarray, sizes: np.ndarray) -> str:
    try:
        sphere = fitted_sphere(projections, sizes, [], np.empty((0, 3)))
    except FastsurfError:
        return "give the object's centre and radius with --bounds X Y Z R"
    numbers = (np.format_float_positional(x, 4, fractional=False, trim="-") for x in (*sphere.centre, sphere.radius))
    return f"give the sphere that they look at: --bounds {' '.join(numbers)}"
