"""Deciding what a scene's masks mean."""

from dataclasses import replace
from enum import Enum

import numpy as np

from fastsurf.errors import FastsurfError
from fastsurf.scene.images import read_mask
from fastsurf.scene.layouts.capture import Capture, left_out
from fastsurf.scene.photos import Album

SAMPLED_MASKS = 8


class Meaning(Enum):
    NONE = "off"
    SILHOUETTE = "on (black is empty space)"
    IGNORE = "on (masked pixels are ignored)"


def meaning_of(capture: Capture, wanted: str) -> tuple[Meaning, str]:
    """What to take the masks for, and how to say so. `wanted` is the user's --masks."""
    if capture.mask_fault and wanted != "off":
        raise FastsurfError(f"{capture.mask_fault} Give one for each, or train with --masks off.")
    if wanted not in ("auto", "on"):
        meaning = {"off": Meaning.NONE, "silhouette": Meaning.SILHOUETTE, "ignore": Meaning.IGNORE}[wanted]
        return meaning, meaning.value
    masked = [view for view in capture.views if view.mask]
    if not masked or capture.masks_are_silhouettes:
        return Meaning.SILHOUETTE, Meaning.SILHOUETTE.value
    if masked[0].mask_is_inverted:
        return Meaning.IGNORE, Meaning.IGNORE.value
    masks = [read_mask(view.mask) for view in masked[:: len(masked) // SAMPLED_MASKS + 1] if view.mask]
    # An object stands clear of most of the frame's border. A passer-by does not cover it, and a vignette never moves.
    border = np.mean([np.concatenate([mask[0], mask[-1], mask[:, 0], mask[:, -1]]).mean() for mask in masks])
    vignette = masks[0].mean() > 0.5 and all(np.array_equal(mask, masks[0]) for mask in masks)
    meaning, other = (Meaning.IGNORE, "silhouette") if border > 0.5 or vignette else (Meaning.SILHOUETTE, "ignore")
    return meaning, f"{meaning.value}, judged by their look; if that is wrong, give --masks {other}"


def without_maskless_views(capture: Capture) -> Capture:
    """Among silhouettes, a view with no mask would call its whole frame solid."""
    lacking = [view.image for view in capture.views if not view.mask]
    if len(lacking) in (0, len(capture.views)):
        return capture
    views = [view for view in capture.views if view.mask]
    return replace(capture, views=views, notes=(*capture.notes, left_out(lacking, "with no mask")))


def blank_masks_note(album: Album, has_files: bool, wanted: str, source: str) -> str | None:
    """Why the masks that were read mark nothing, if they do not."""
    if not any(map(np.any, album.masks())):
        raise FastsurfError("Every mask is black, and white marks the object. Mend them, or train with --masks off.")
    if not all(map(np.all, album.masks())):
        return None
    if has_files:
        return "off (warning: they are all white, so they mark no outline)"
    if wanted != "auto":
        raise FastsurfError(f"--masks {wanted} was given, but {source} has no masks: no mask files and no alpha.")
    return "off (the scene has none)"
