"""Reading a capture's photographs and masks into one flat block of bytes."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import torch

from fastsurf.errors import FastsurfError
from fastsurf.scene.images import image_size, read_mask, read_rgba


class Album:
    """RGBA photographs of any sizes. Alpha is the mask: 255 on the object and 0 elsewhere."""

    def __init__(self, sizes: np.ndarray) -> None:
        self.sizes = sizes  # [V, 2] width and height
        areas = sizes.prod(1)
        self.frames = np.c_[areas.cumsum() - areas, sizes].astype(np.int64)
        self.pixels = np.empty((areas.sum(), 4), np.uint8)
        self.images = [self.pixels[first : first + w * h].reshape(h, w, 4) for first, w, h in self.frames]

    def masks(self) -> list[np.ndarray]:
        return [image[..., 3] for image in self.images]


def read_album(images: list[Path], masks: list[Path]) -> Album:
    """With no mask files, the photographs' own alpha stands in for them."""
    if masks and len(masks) != len(images):
        raise FastsurfError(
            f"{masks[0].parent} has {len(masks)} masks for {len(images)} photographs. "
            "They pair by position, so give one for each, or train with --masks off."
        )
    album = Album(np.array([image_size(path) for path in images]))

    def fill(view: int) -> None:
        image = album.images[view]
        image[:] = read_rgba(images[view])
        mask = read_mask(masks[view]) if masks else image[..., 3] > 127
        if mask.shape != image.shape[:2]:
            raise FastsurfError(
                f"{masks[view]} is {mask.shape[1]}×{mask.shape[0]}, "
                f"but {images[view].name} is {image.shape[1]}×{image.shape[0]}."
            )
        if not masks and not mask.all():
            image[..., :3] *= mask[..., None]  # the colour under zero alpha is arbitrary
        image[..., 3] = mask * np.uint8(255)

    with ThreadPoolExecutor(torch.get_num_threads()) as pool:
        list(pool.map(fill, range(len(images))))
    return album
