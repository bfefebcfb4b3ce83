"""Photographs and masks, as people save them."""

from pathlib import Path

import imageio.v3 as iio
import numpy as np
from PIL import ExifTags, Image, ImageOps

from fastsurf.errors import FastsurfError, need

HEIC_SUFFIXES = {".heic", ".heif"}
SUFFIXES = {".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff", ".webp", *HEIC_SUFFIXES}
LARGEST_SIDE = 16_384
LARGEST_LABEL = 32  # a mask whose values stay below this holds labels, where any but zero is the object


def image_files(folder: Path) -> list[Path]:
    """Sorted as text, with stray files left out."""
    files = (path for path in folder.iterdir() if path.suffix.lower() in SUFFIXES and not path.name.startswith("."))
    return sorted(files, key=lambda path: path.name)


def image_size(path: Path) -> tuple[int, int]:
    """Width and height, from the header alone."""
    if path.suffix.lower() in HEIC_SUFFIXES:  # imageio finds the plug-in by itself
        need("capture", f"Reading {path}", "pillow_heif")
    try:
        height, width = iio.improps(path, plugin="pillow", index=0).shape[:2]
    except (OSError, Image.DecompressionBombError) as error:
        raise FastsurfError(f"{path} cannot be read as an image: {error}") from error
    if not 2 <= min(width, height) <= max(width, height) <= LARGEST_SIDE:
        raise FastsurfError(f"{path} is {width}×{height}. Each side must be from 2 to {LARGEST_SIDE} pixels.")
    return width, height


def orientation(path: Path) -> int:
    """The EXIF tag: 1 is upright, and those above 4 swap width and height."""
    with Image.open(path) as image:
        tag = Image.Image.getexif(image).get(ExifTags.Base.Orientation)  # PNG's own method would decode every pixel
    return tag if isinstance(tag, int) else 1


def upright(image: Image.Image, tag: int) -> Image.Image:
    image.getexif()[ExifTags.Base.Orientation] = tag
    return ImageOps.exif_transpose(image)


def same_shape(first: tuple[int, int], second: tuple[int, int]) -> bool:
    """Whether one is the other resized, with each side rounded either way."""
    (width, height), (long_width, long_height) = sorted([first, second])
    return abs(width * long_height - height * long_width) < long_width + long_height


def resized(image: np.ndarray, width: int, height: int) -> np.ndarray:
    """[height, width, 1 or 4] uint8. Alpha here is a mask and must not tint, so Pillow is not told that it is one."""
    if image.shape[:2] == (height, width):
        return image
    whole = Image.frombuffer("L" if image.shape[2] == 1 else "CMYK", image.shape[1::-1], image.tobytes())
    return np.atleast_3d(np.asarray(whole.resize((width, height), Image.Resampling.LANCZOS)))


def read_rgba(path: Path, upright: bool = False) -> np.ndarray:
    """[height, width, 4] uint8. Cameras usually describe the stored orientation, not the upright one."""
    try:
        if iio.improps(path, plugin="pillow", index=0).dtype.itemsize == 1:
            return iio.imread(path, plugin="pillow", index=0, mode="RGBA", rotate=upright, writeable_output=False)
        # 16-bit grey, which Pillow's conversion would clip
        deep = iio.imread(path, plugin="pillow", index=0, rotate=upright)
    except OSError as error:
        raise FastsurfError(f"{path} cannot be read as an image: {error}") from error
    grey = np.ceil(deep / 257).astype(np.uint8)
    return np.stack([grey, grey, grey, np.full_like(grey, 255)], -1)


def read_mask(path: Path) -> np.ndarray:
    """[height, width] bool, true on the object."""
    red, green, blue, alpha = np.moveaxis(read_rgba(path), -1, 0)
    values = alpha if alpha.min() < alpha.max() else np.maximum(np.maximum(red, green), blue)
    brightest = values.max()
    return values > (0 if brightest < LARGEST_LABEL else brightest // 2)
