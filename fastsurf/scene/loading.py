"""A scene, ready to train on."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import torch
from pydantic import PositiveFloat, field_validator

from fastsurf.config import Settings
from fastsurf.errors import FastsurfError
from fastsurf.ops.records import Photos
from fastsurf.scene import demo
from fastsurf.scene.bounds import choose_sphere
from fastsurf.scene.cameras import Sphere, packed_cameras
from fastsurf.scene.checks import check_cameras, check_object_fits
from fastsurf.scene.layouts import read_capture
from fastsurf.scene.locate import locate_cameras, locate_scene
from fastsurf.scene.masks import Meaning, blank_masks_note, meaning_of, without_maskless_views
from fastsurf.scene.photos import Album, read_album


class SceneSettings(Settings):
    source: str
    cameras: str | None = None
    masks: Literal["auto", "on", "off", "silhouette", "ignore"] = "auto"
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
    masked: bool  # by silhouettes; other masks only take pixels out
    summary: dict[str, str]  # what was found, for people


def load(settings: SceneSettings) -> Scene:
    given = Sphere(settings.bounds[:3], settings.bounds[3]) if settings.bounds else None
    if settings.source in demo.NAMES:
        return _draw(settings, given)
    folder = locate_scene(settings.source)
    cameras = locate_cameras(settings.cameras, folder) if settings.cameras else None
    settings = settings.model_copy(update={"source": str(folder), "cameras": cameras and str(cameras)})
    capture = read_capture(folder, cameras)
    meaning, mask_note = meaning_of(capture, settings.masks)
    if meaning is Meaning.SILHOUETTE:
        capture = without_maskless_views(capture)
    album, projections = read_album(capture.views, with_masks=meaning is not Meaning.NONE)
    has_files = any(view.mask for view in capture.views)
    if meaning is not Meaning.NONE and (blank := blank_masks_note(album, has_files, settings.masks, settings.source)):
        meaning, mask_note = Meaning.NONE, blank
    silhouettes = album.masks() if meaning is Meaning.SILHOUETTE else []
    sphere, origin = (given, "given") if given else choose_sphere(capture, projections, album.sizes, silhouettes)
    warnings = check_cameras(projections, album.sizes, sphere, str(capture.source), bool(given))
    warnings += check_object_fits(projections, silhouettes, sphere) if silhouettes else []
    source = capture.source.relative_to(folder) if capture.source.is_relative_to(folder) else capture.source
    summary = _summary(settings, album, f"{capture.layout} from {source}", f"{sphere} ({origin})", mask_note)
    summary |= {name: " ".join(lines) for name, lines in (("Note", capture.notes), ("Warning", warnings)) if lines}
    return Scene(settings, _photos(album, projections, sphere), sphere, bool(silhouettes), summary)


def _draw(settings: SceneSettings, given: Sphere | None) -> Scene:
    if settings.cameras or settings.masks == "ignore":
        raise FastsurfError(
            "The demo has its own cameras and silhouettes, so --cameras and --masks ignore do not apply."
        )
    album, projections = demo.draw(settings.source)
    sphere, meaning = given or demo.SPHERE, Meaning.NONE if settings.masks == "off" else Meaning.SILHOUETTE
    check_cameras(projections, album.sizes, sphere, "the demo", bool(given))
    if meaning is Meaning.NONE:
        album.pixels[:, 3] = 255
    summary = _summary(settings, album, "drawn", f"{sphere} ({'given' if given else 'stored'})", meaning.value)
    return Scene(settings, _photos(album, projections, sphere), sphere, meaning is Meaning.SILHOUETTE, summary)


def _photos(album: Album, projections: np.ndarray, sphere: Sphere) -> Photos:
    return Photos(torch.from_numpy(album.pixels), torch.from_numpy(album.frames), packed_cameras(projections, sphere))


def _summary(settings: SceneSettings, album: Album, layout: str, sphere: str, masks: str) -> dict[str, str]:
    largest = "{}×{}".format(*album.sizes[album.sizes.prod(1).argmax()])
    size = f"{'shrunk to ' * album.shrunk}{'up to ' * bool((album.sizes != album.sizes[0]).any())}{largest}"
    return {
        "Scene": f"{settings.source} ({len(album.sizes)} views, {size}, {layout})",
        "Sphere": sphere,
        "Masks": masks,
    }
