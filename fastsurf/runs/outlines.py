"""Scoring a run's mesh against true outlines of the object in some of its photographs."""

from pathlib import Path

import numpy as np
import torch
from PIL import Image
from trimesh import Trimesh

from fastsurf.errors import FastsurfError
from fastsurf.evaluate.reading import read_mesh
from fastsurf.ops import Backend, using_backend
from fastsurf.runs import files
from fastsurf.runs.run import Run
from fastsurf.scene.cameras import resizing
from fastsurf.scene.images import same_shape
from fastsurf.scene.layouts import read_viewpoints
from fastsurf.scene.layouts.capture import View
from fastsurf.verdict.coverage import count_pieces

FOLDER = "silhouettes"


def silhouettes_beside(run: Run, source: str | None) -> Path | None:
    """The true outlines beside the run's folder of bare photographs. `source` is its new place, if it has moved."""
    folder = Path(source or run.settings.scene.source).parent / FOLDER
    return folder if (run.folder / files.FOUND_CAMERAS).is_file() and folder.is_dir() else None


def score_outlines(run: Run, folder: Path) -> dict[str, float | None]:
    """`iou` is that of the worst photograph, and is zero if one that has an outline was given no camera."""
    if not (paths := sorted(folder.glob("*.png"))):
        raise FastsurfError(
            f"{folder} holds no PNG files. Each is named as its photograph is, and white on the object."
        )
    views, mesh = read_viewpoints(run.folder / files.CAMERAS, (1, 1)), read_mesh(run.mesh_path)
    by_stem = {view.image.stem: view for view in views}
    with using_backend("auto", "cpu") as ops:
        iou = min(_overlap(ops, mesh, by_stem[path.stem], path) if path.stem in by_stem else 0.0 for path in paths)
    offered = run.metrics.get("verdict", {}).get("photographs")
    return {"placed": offered and len(views) / offered, "pieces": count_pieces(mesh), "iou": iou}


def _overlap(ops: Backend, mesh: Trimesh, view: View, path: Path) -> float:
    """The vertices are taken through the lens, so that the outline is compared as it is, with its distortion."""
    with Image.open(path) as image:
        size, outline = image.size, np.array(image.convert("L")) > 127
    assert view.size and view.intrinsics
    if not same_shape(size, view.size):
        raise FastsurfError("{} is {}×{}, but its photograph is stored as {}×{}.".format(path, *size, *view.size))
    pose = np.linalg.solve(view.intrinsics.matrix, view.projection)
    x, y, depth = (np.asarray(mesh.vertices) @ pose[:, :3].T + pose[:, 3]).T
    lens = view.intrinsics.resized(resizing(view.size, size))
    pixels = lens.unfolded_pixels(x / depth, y / depth, size)
    vertices = torch.tensor(np.c_[pixels, np.ones_like(x)] * np.sign(depth)[:, None]).float()
    covered = (
        ops.rasteriser.rasterise(vertices, torch.tensor(mesh.faces).int(), torch.eye(3, 4), *size).face.numpy() >= 0
    )
    return float((covered & outline).sum() / max((covered | outline).sum(), 1))
