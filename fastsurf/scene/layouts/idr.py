"""The IDR/NeuS and DVR/UNISURF layouts: image/, mask/ and one .npz of cameras, paired by position."""

import re
from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from fastsurf.errors import FastsurfError
from fastsurf.scene.cameras import Sphere
from fastsurf.scene.images import image_files, image_size
from fastsurf.scene.layouts.capture import Capture, View

NAME, NAMED = "IDR or DVR", "*.npz"
PATTERNS = ("cameras_sphere.npz", "cameras.npz")

Matrices = dict[str, np.ndarray]


def read(folder: Path, sources: list[Path]) -> Capture:
    cameras = sources[0]
    matrices = _read_matrices(cameras)
    images, masks = (image_files(folder / name) if (folder / name).is_dir() else [] for name in ("image", "mask"))
    count = sum(name.startswith("world_mat") for name in matrices)
    if not images:
        raise FastsurfError(f"There are no photographs in {folder / 'image'}.")
    if len(images) != count or any(f"world_mat_{view}" not in matrices for view in range(count)):
        raise FastsurfError(
            f"{folder / 'image'} has {len(images)} photographs, and {cameras.name} has {count} cameras. "
            f"They pair by position, so it must hold world_mat_0 to world_mat_{len(images) - 1}."
        )
    fault = None
    if masks and len(masks) != len(images):
        fault = f"{folder / 'mask'} has {len(masks)} masks for {len(images)} photographs, and they pair by position."
        masks = []
    _check_order(images)
    normalised = _is_rigid(matrices["world_mat_0"])
    projections = [
        _dvr_projection(matrices, view, image_size(image)) if normalised else matrices[f"world_mat_{view}"][:3]
        for view, image in enumerate(images)
    ]
    views = [View(image, projections[view], masks[view] if masks else None) for view, image in enumerate(images)]
    layout, sphere = "DVR" if normalised else "IDR", _sphere(matrices, cameras)
    return Capture(
        layout, cameras, views, sphere, sphere_encloses=not normalised, masks_are_silhouettes=True, mask_fault=fault
    )


def viewpoints(source: Path, size: tuple[int, int]) -> list[View]:
    matrices = _read_matrices(source)
    views: list[View] = []
    while (name := f"world_mat_{len(views)}") in matrices:
        projection = _dvr_projection(matrices, len(views), size) if _is_rigid(matrices[name]) else matrices[name][:3]
        views += [View(Path(f"{len(views):03}"), projection, size=size)]
    return views


def _read_matrices(path: Path) -> Matrices:
    try:
        with np.load(path, allow_pickle=False) as stored:
            names = [name for name in stored if re.fullmatch(r"(world|camera|scale)_mat_\d+", name)]
            return {name: _padded(stored[name]) for name in names}
    except (OSError, ValueError, TypeError, EOFError, BadZipFile) as error:
        raise FastsurfError(f"{path} cannot be read as an .npz file of camera matrices.") from error


def _padded(matrix: np.ndarray) -> np.ndarray:
    padded = np.eye(4)
    rows, columns = matrix.shape
    padded[:rows, :columns] = matrix
    return padded


def _check_order(images: list[Path]) -> None:
    def by_number(path: Path) -> str:
        return re.sub(r"\d+", lambda digits: digits[0].zfill(20), path.name)

    if images != sorted(images, key=by_number):
        raise FastsurfError(
            f"The names in {images[0].parent} sort differently as text and as numbers, so it is unclear which camera "
            "each has. Pad the numbers with zeros, as in 002.png and 010.png, in the order of the cameras."
        )


def _is_rigid(matrix: np.ndarray) -> bool:
    return np.allclose(matrix[:3, :3] @ matrix[:3, :3].T, np.eye(3), atol=1e-3)


def _dvr_projection(matrices: Matrices, view: int, size: tuple[int, int]) -> np.ndarray:
    if f"camera_mat_{view}" not in matrices:
        raise FastsurfError(f"world_mat_{view} holds no focal length, and there is no camera_mat_{view} to give one.")
    half_width, half_height = (np.array(size) - 1) / 2
    to_pixels = np.array([[half_width, 0, half_width], [0, half_height, half_height], [0, 0, 1]])
    return to_pixels @ (matrices[f"camera_mat_{view}"] @ matrices[f"world_mat_{view}"])[:3]


def _sphere(matrices: Matrices, path: Path) -> Sphere | None:
    scale = matrices.get("scale_mat_0")
    if scale is None:
        return None
    if not np.isfinite(scale).all() or not scale[:3, :3].any():
        raise FastsurfError(f"scale_mat_0 in {path} is not valid: it holds NaN or has no size.")
    return Sphere.around(scale[:3, 3], float(np.linalg.norm(scale[:3, :3], ord=2)))
