"""Bundle adjustment of every pose and of one factor on all focal lengths.

Gauss-Newton with a Cauchy loss and the Schur complement (Triggs et al., 2000). Tracks cannot tell where the whole
scene is or how large, so a weak prior on the given cameras fixes that gauge and keeps the user's frame.
"""

from typing import NamedTuple

import numpy as np
import torch
from scipy import ndimage, sparse
from scipy.sparse.linalg import spsolve
from scipy.spatial.transform import Rotation
from torch import Tensor

from fastsurf.ops.cameras import Cameras
from fastsurf.scene.cameras import UNIT_SPHERE, Calibration, cameras_in
from fastsurf.stereo.matching import Tracks

# The standard deviations of the priors.
ROTATION_SIGMA = 0.02  # radians
TRANSLATION_SIGMA = 0.06  # radii
LOG_FOCAL_SIGMA = 0.01
POINT_REACH = 0.3  # in radii. It damps the steps of free points, and unlike a prior it does not pull them back.
CAUCHY_SCALE = 3.0  # times the median error
POINT_STEPS, JOINT_STEPS = 3, 8  # with the cameras fixed, and then with them free


class Adjusted(NamedTuple):
    cameras: Cameras
    error_before: float  # the median reprojection error, in radii at the point's depth, with the cameras fixed
    error_after: float
    inliers: Tensor  # [V], how many of each view's observations fit


def bundle_adjust(current: Cameras, given: Cameras, tracks: Tracks, point_sigma: float | None = None) -> Adjusted:
    """With a `point_sigma`, the points stay about that near their first guesses, and they hold the frame."""
    cameras, prior = Calibration.of(current), Calibration.of(given)
    points = guesses = tracks.points.double().numpy()
    numbers, views = tracks.point_numbers.numpy(), tracks.views.numpy()
    sigmas = np.r_[np.tile([ROTATION_SIGMA] * 3 + [TRANSLATION_SIGMA] * 3, len(current)), LOG_FOCAL_SIGMA]
    camera_columns = np.c_[6 * views[:, None] + np.arange(6), np.full(len(views), len(sigmas) - 1)]
    medians = []
    for step in range(POINT_STEPS + JOINT_STEPS):
        errors, by_camera, by_point = _linearised(cameras, points[numbers], views, tracks.pixels.numpy())
        sizes = np.linalg.norm(errors, axis=1)
        medians.append(float(np.median(sizes)))
        weights = _cauchy_weights(sizes, views, len(current))[:, None, None]
        residuals = (errors[..., None] * weights).ravel()
        by_camera, by_point = by_camera * weights, by_point * weights

        blocks = np.tile(np.eye(3) / (point_sigma or POINT_REACH) ** 2, (len(points), 1, 1))
        np.add.at(blocks, numbers, by_point.transpose(0, 2, 1) @ by_point)
        inverse = sparse.bsr_array((np.linalg.inv(blocks), np.arange(len(points)), np.arange(len(points) + 1))).tocsr()
        point_jacobian = _jacobian(by_point, 3 * numbers[:, None] + np.arange(3), points.size)
        held = (points - guesses).ravel() / point_sigma**2 if point_sigma else 0
        if step >= POINT_STEPS:
            camera_jacobian = _jacobian(by_camera, camera_columns, len(sigmas))
            coupling = camera_jacobian.T @ point_jacobian
            schur = camera_jacobian.T @ camera_jacobian + sparse.diags(sigmas**-2) - coupling @ inverse @ coupling.T
            gradient = camera_jacobian.T @ residuals + _difference(cameras, prior) / sigmas**2
            gradient -= coupling @ (inverse @ (point_jacobian.T @ residuals + held))
            change = -spsolve(sparse.csc_array(schur), gradient)
            cameras = _moved(cameras, change)
            residuals = residuals + camera_jacobian @ change
        points = points - (inverse @ (point_jacobian.T @ residuals + held)).reshape(-1, 3)
    inliers = torch.tensor(np.bincount(views, sizes < CAUCHY_SCALE * medians[-1], len(current)))
    return Adjusted(cameras_in(UNIT_SPHERE, cameras.projections()), medians[POINT_STEPS], medians[-1], inliers)


def _cauchy_weights(sizes: np.ndarray, views: np.ndarray, count: int) -> np.ndarray:
    """For errors [M]. Each is measured against its own view's, since a badly placed view has only large ones."""
    median = np.median(sizes)
    usual = np.maximum(ndimage.median(sizes, views, np.arange(count))[views], median)
    return 1 / np.hypot(CAUCHY_SCALE * median + 1e-9, sizes * median / (usual + 1e-12))


def _moved(cameras: Calibration, change: np.ndarray) -> Calibration:
    """By [6 V + 1]: each camera's rotation vector and translation, and then the log of the focal factor."""
    rotations, translations = np.split(change[:-1].reshape(-1, 6), 2, 1)
    return Calibration(
        cameras.intrinsics @ np.diag(np.exp([change[-1], change[-1], 0])),
        Rotation.from_rotvec(rotations).as_matrix() @ cameras.rotations,
        cameras.centres + translations,
    )


def _difference(cameras: Calibration, start: Calibration) -> np.ndarray:
    """The change [6 V + 1] that moves `start` to `cameras`."""
    rotations = Rotation.from_matrix(cameras.rotations @ start.rotations.transpose(0, 2, 1)).as_rotvec()
    log_focal = np.log(cameras.intrinsics[:, 0, 0] / start.intrinsics[:, 0, 0]).mean()
    return np.r_[np.c_[rotations, cameras.centres - start.centres].ravel(), log_focal]


def _linearised(
    cameras: Calibration, points: np.ndarray, views: np.ndarray, pixels: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Errors [M, 2] in radii at the point's depth, and their derivatives by camera [M, 2, 7] and point [M, 2, 3]."""
    rotations = cameras.rotations[views]
    local = (rotations @ (points - cameras.centres[views])[..., None])[..., 0]
    observed = (np.linalg.inv(cameras.intrinsics)[views] @ np.c_[pixels, np.ones(len(views))][..., None])[:, :2, 0]
    by_local = np.concatenate(
        [np.broadcast_to(np.eye(2), (len(views), 2, 2)), -local[:, :2, None] / local[:, 2:, None]], 2
    )
    by_point = by_local @ rotations
    by_camera = np.concatenate([np.cross(local[:, None], by_local), -by_point, local[:, :2, None]], 2)
    return local[:, :2] - observed * local[:, 2:], by_camera, by_point


def _jacobian(derivatives: np.ndarray, columns: np.ndarray, width: int) -> sparse.csr_array:
    """Derivatives [M, 2, K] by the unknowns `columns` [M, K], as a matrix with two rows for each observation."""
    starts = np.arange(2 * len(columns) + 1) * columns.shape[1]
    return sparse.csr_array((derivatives.ravel(), np.repeat(columns, 2, 0).ravel(), starts), (2 * len(columns), width))
