"""Distances between a mesh and a reference mesh or point cloud."""

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
import trimesh
from scipy.spatial import KDTree
from trimesh import PointCloud, Trimesh

from fastsurf.errors import FastsurfError
from fastsurf.mesh.extract import extract_surface
from fastsurf.scene import demo

SAMPLES = 100_000
CANDIDATE_FACES = 6
THRESHOLD_SHARE = 0.005  # of the reference's diagonal
DEMO_RESOLUTION = 384
PROTOCOL = "whole surfaces in the files' own units, with no culling, clipping or alignment"


@dataclass(frozen=True)
class Scores:
    accuracy: float
    completeness: float
    chamfer: float
    fscore: float
    precision: float
    recall: float
    threshold: float
    protocol: str = PROTOCOL


def score_mesh(mesh: Trimesh, reference: Trimesh | PointCloud, threshold: float | None = None) -> Scores:
    if threshold is None:
        threshold = THRESHOLD_SHARE * float(np.linalg.norm(np.ptp(reference.vertices, axis=0)))
    elif not 0 < threshold < math.inf:
        raise FastsurfError(f"The threshold must be a positive distance, not {threshold}.")
    outward, inward = _distances(_points(mesh), reference), _distances(_points(reference), mesh)
    accuracy, completeness = float(outward.mean()), float(inward.mean())
    precision, recall = float((outward <= threshold).mean()), float((inward <= threshold).mean())
    fscore = 2 * precision * recall / (precision + recall) if precision + recall else 0.0
    return Scores(accuracy, completeness, (accuracy + completeness) / 2, fscore, precision, recall, threshold)


def read_mesh(path: Path) -> Trimesh:
    shape = _read(path)
    if not isinstance(shape, Trimesh):
        raise FastsurfError(f"{path} has points but no faces. Only the reference may be a point cloud.")
    return shape


def read_reference(name: str) -> Trimesh | PointCloud:
    if name not in demo.NAMES:
        return _read(Path(name))
    solid, sphere = demo.NAMES[name].solid, demo.SPHERE
    mesh = extract_surface(lambda at: solid.level(torch.tensor(sphere.to_user(at)).float()).numpy(), DEMO_RESOLUTION)
    return Trimesh(sphere.to_user(mesh.vertices), mesh.faces, process=False)


def _read(path: Path) -> Trimesh | PointCloud:
    if not path.is_file():
        raise FastsurfError(f"{path} is not a file.")
    try:
        parts = trimesh.load_scene(path, process=False, skip_materials=True).dump()
    except Exception as error:  # trimesh's many parsers share no exception type
        raise FastsurfError(f"{path} cannot be read as a mesh or point cloud: {error}") from error
    meshes = [Trimesh(p.vertices, p.faces, process=False) for p in parts if isinstance(p, Trimesh) and len(p.faces)]
    points = np.concatenate([np.empty((0, 3)), *(p.vertices for p in parts if isinstance(p, Trimesh | PointCloud))])
    if not len(points) or not np.isfinite(points).all():
        raise FastsurfError(f"{path} has no points, or some that are not finite.")
    return sum(meshes[1:], meshes[0]) if meshes else PointCloud(points)


def _points(shape: Trimesh | PointCloud) -> np.ndarray:
    if isinstance(shape, Trimesh):
        return trimesh.sample.sample_surface(shape, SAMPLES, seed=0)[0]
    vertices = np.asarray(shape.vertices)
    return np.random.default_rng(0).permutation(vertices)[: 10 * SAMPLES]


def _distances(points: np.ndarray, shape: Trimesh | PointCloud) -> np.ndarray:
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
