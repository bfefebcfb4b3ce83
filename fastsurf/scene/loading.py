"""A scene, ready to train on."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import torch
from pydantic import PositiveFloat, field_validator

from fastsurf.config import Settings
from fastsurf.errors import FastsurfError
from fastsurf.ops.records import Photos, camera_parts
from fastsurf.scene import demo
from fastsurf.scene.bounds import choose_sphere
from fastsurf.scene.cameras import Sphere, packed_cameras
from fastsurf.scene.layouts import read_capture
from fastsurf.scene.locate import locate_cameras, locate_scene
from fastsurf.scene.photos import Album, read_album

FEWEST_VIEWS = 2


class SceneSettings(Settings):
    source: str
    cameras: str | None = None
    masks: Literal["auto", "on", "off"] = "auto"
    bounds: tuple[float, float, float, PositiveFloat] | None = None

    @field_validator("masks", mode="before")
    @classmethod
    def _from_yaml_boolean(cls, value: object) -> object:
        """YAML reads a bare on or off as a boolean."""
        return ("on" if value else "off") if isinstance(value, bool) else value


@dataclass(frozen=True)
class Scene:
    settings: SceneSettings  # with paths made absolute, so that they load the same scene from anywhere
    photos: Photos
    sphere: Sphere
    masked: bool
    summary: dict[str, str]  # what was found, for people


def load(settings: SceneSettings) -> Scene:
    given = Sphere(settings.bounds[:3], settings.bounds[3]) if settings.bounds else None
    if settings.source in demo.NAMES:
        if settings.cameras:
            raise FastsurfError("The demo has its own cameras, so --cameras does not apply.")
        album, projections = demo.draw(settings.source)
        layout, sphere, origin = "drawn", demo.SPHERE, "stored"
        masked, mask_note = _use_of_masks(settings, album, has_files=True)
    else:
        folder = locate_scene(settings.source)
        cameras = locate_cameras(settings.cameras, folder) if settings.cameras else None
        settings = settings.model_copy(update={"source": str(folder), "cameras": cameras and str(cameras)})
        capture = read_capture(folder, cameras)
        if len(capture.images) < FEWEST_VIEWS:
            raise FastsurfError(f"{folder} has one photograph. A surface needs at least {FEWEST_VIEWS} views.")
        album = read_album(capture.images, [] if settings.masks == "off" else capture.masks)
        layout, projections = capture.layout, capture.projections
        masked, mask_note = _use_of_masks(settings, album, has_files=bool(capture.masks))
        if not given:
            sphere, origin = choose_sphere(capture, album.sizes, album.masks() if masked else [])
    if given:
        sphere, origin = given, "given"
    photos = Photos(torch.from_numpy(album.pixels), torch.from_numpy(album.frames), packed_cameras(projections, sphere))
    _check_in_view(photos, sphere)
    size = "{}×{}".format(*album.sizes[0]) if (album.sizes == album.sizes[0]).all() else "mixed sizes"
    summary = {
        "Scene": f"{settings.source} ({len(album.sizes)} views, {size}, {layout})",
        "Sphere": f"{sphere} ({origin})",
        "Masks": mask_note,
    }
    return Scene(settings, photos, sphere, masked, summary)


def _use_of_masks(settings: SceneSettings, album: Album, has_files: bool) -> tuple[bool, str]:
    if settings.masks == "off":
        return False, "off"
    if not any(map(np.any, album.masks())):
        raise FastsurfError("Every mask is black, and white marks the object. Mend them, or train with --masks off.")
    if not all(map(np.all, album.masks())):
        return True, "on (black is empty space)"
    if has_files:
        return False, "off (warning: they are all white, so they mark no outline)"
    if settings.masks == "on":
        raise FastsurfError(f"--masks on was given, but {settings.source} has no masks: no mask/ folder and no alpha.")
    return False, "off (the scene has none)"


def _check_in_view(photos: Photos, sphere: Sphere) -> None:
    projections = camera_parts(photos.cameras)[0]
    centre, depth = projections[:, :2, 3], projections[:, 2, 3:]
    radius = projections[:, :2, :3].norm(dim=-1)  # like `centre`, in pixels times depth
    seen = (depth > -1)[:, 0] & ((centre > -radius) & (centre < photos.frames[:, 1:] * depth + radius)).all(1)
    if seen.sum() < FEWEST_VIEWS:
        raise FastsurfError(
            f"{int(seen.sum())} of {len(seen)} views see the sphere of {sphere}. "
            "Check the cameras, or give the object's centre and radius with --bounds X Y Z R."
        )
