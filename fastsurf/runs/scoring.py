"""A run's image scores."""

from fastsurf.errors import FastsurfError
from fastsurf.evaluate.images import ImageScores, score_images
from fastsurf.render.pictures import every_nth_pixel, photographed, picture
from fastsurf.runs.run import Run


def score_held_out(run: Run, longest_side: int | None, device: str = "auto", source: str | None = None) -> ImageScores:
    if not run.settings.scene.holdout:
        raise FastsurfError(f"{run.folder} held no views out, so it has no image scores. Train with --holdout 8.")
    photos = run.scene(source).held_out
    lattices = [every_nth_pixel(width, height, longest_side) for _, width, height in photos.frames.tolist()]
    with run.surface(device=device) as surface:
        return score_images(
            (picture(surface.model, photos.cameras[view], pixels).colour, photographed(photos, view, pixels))
            for view, pixels in enumerate(lattices)
        )
