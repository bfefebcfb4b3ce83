"""Points on, and distances to, a mesh or a point cloud."""

import math

import numpy as np
import trimesh
from scipy.spatial import KDTree
from trimesh import PointCloud, Trimesh

SAMPLES = 100_000
CANDIDATE_FACES = 6

Shape = Trimesh | PointCloud


def points_on(shape: Shape) -> np.ndarray:
    if isinstance(shape, Trimesh):
        return trimesh.sample.sample_surface(shape, SAMPLES, seed=0)[0]
    vertices = np.asarray(shape.vertices)
    return np.random.default_rng(0).permutation(vertices)[: 10 * SAMPLES]


def distances_to(points: np.ndarray, shape: Shape) -> np.ndarray:
    if isinstance(shape, PointCloud):
        return KDTree(shape.vertices).query(points, workers=-1)[0]
    # Centres stand for small faces and samples for large ones; the distance to a face so found is exact.
    samples, sampled = trimesh.sample.sample_surface(shape, 2 * SAMPLES, seed=1)[:2]
    owners = np.concatenate([np.arange(len(shape.faces)), sampled])
    tree = KDTree(np.concatenate([shape.triangles_center, samples]), balanced_tree=False, compact_nodes=False)
    candidates, triangles = owners[tree.query(points, CANDIDATE_FACES, workers=-1)[1]], shape.triangles
    # trimesh's tolerances are absolute, so it is given faces of about unit size.
    size = math.sqrt(shape.area / len(triangles)) or 1.0
    offsets = [
        trimesh.triangles.closest_point((triangles[faces] - points[:, None]) / size, np.zeros_like(points))
        for faces in candidates.T
    ]
    return np.nanmin(np.linalg.norm(offsets, axis=-1), 0) * size
