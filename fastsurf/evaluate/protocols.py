"""Ways of scoring a mesh against known geometry. Every score names its protocol and units."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from trimesh import Trimesh

from fastsurf.errors import FastsurfError
from fastsurf.evaluate.distances import SAMPLES, Shape, distances_to, points_on
from fastsurf.scene.layouts.files import parsing

THRESHOLD_SHARE = 0.005  # of the reference's diagonal
OWN_UNITS = "the files' own"
FARTHEST, ABOVE_FLOOR, EXCUSED = 20.0, 3.0, 5.0  # mm
ERROR_COLOURS = np.array([[235, 235, 235], [250, 200, 40], [200, 20, 30]])


@dataclass(frozen=True)
class Scores:
    accuracy: float | None  # the mean distance from the mesh to the reference,
    completeness: float  # and back
    chamfer: float | None
    median: float  # of the distances back
    fscore: float | None
    precision: float | None
    recall: float
    threshold: float
    protocol: str
    units: str


class Protocol(ABC):
    name: str

    def __init__(self, reference: Shape, units: str = OWN_UNITS) -> None:
        self.reference, self.units = reference, units

    @abstractmethod
    def distances(self, mesh: Trimesh) -> tuple[np.ndarray | None, np.ndarray]:
        """Those that count: from the mesh to the reference, if that can be known, and back."""

    def score(self, mesh: Trimesh, threshold: float | None = None) -> Scores:
        threshold = self.threshold(threshold)
        outward, inward = self.distances(mesh)
        if not len(inward) or (outward is not None and not len(outward)):
            raise FastsurfError("No part of the mesh is near the reference. Are they in the same frame and units?")
        completeness, median, recall = (
            float(x) for x in (inward.mean(), np.median(inward), (inward <= threshold).mean())
        )
        if outward is None:
            return Scores(None, completeness, None, median, None, None, recall, threshold, self.name, self.units)
        accuracy, precision = float(outward.mean()), float((outward <= threshold).mean())
        chamfer, fscore = (accuracy + completeness) / 2, 2 * precision * recall / (precision + recall or 1)
        return Scores(
            accuracy, completeness, chamfer, median, fscore, precision, recall, threshold, self.name, self.units
        )

    def threshold(self, given: float | None) -> float:
        if given is not None and not 0 < given < math.inf:
            raise FastsurfError(f"The threshold must be a positive distance, not {given}.")
        return given or THRESHOLD_SHARE * float(np.linalg.norm(np.ptp(self.reference.vertices, axis=0)))

    def coloured_by_error(self, mesh: Trimesh, threshold: float | None = None) -> Trimesh:
        """Grey on the reference, yellow at half the threshold from it, and red from the threshold on."""
        shares = distances_to(np.asarray(mesh.vertices), self.reference) / self.threshold(threshold)
        colours = np.stack([np.interp(shares, [0, 0.5, 1], channel) for channel in ERROR_COLOURS.T], 1)
        return Trimesh(mesh.vertices, mesh.faces, vertex_colors=colours.astype(np.uint8), process=False)


class WholeSurfaces(Protocol):
    name = "whole surfaces, with no culling, clipping or alignment"

    def distances(self, mesh: Trimesh) -> tuple[np.ndarray, np.ndarray]:
        return distances_to(points_on(mesh), self.reference), distances_to(points_on(self.reference), mesh)


class SparsePoints(Protocol):
    name = "from sparse reference points to the mesh; they cannot show extra surface, so there is no Chamfer distance"

    def distances(self, mesh: Trimesh) -> tuple[None, np.ndarray]:
        return None, distances_to(points_on(self.reference), mesh)


class SeenAboveFloor(Protocol):
    """An .npz in millimetres, of `vertices`, `faces`, which of those are `seen`, and the `floor`'s height in z."""

    name = f"seen surface from {ABOVE_FLOOR:g} mm above the floor, with distances clipped at {FARTHEST:g} mm"

    def __init__(self, path: Path) -> None:
        with parsing(path, "a reference"), np.load(path, allow_pickle=False) as stored:
            vertices, faces, seen = stored["vertices"], stored["faces"], stored["seen"].astype(bool)
            super().__init__(Trimesh(vertices, faces, process=False), "mm")
            self._seen, self._lowest = Trimesh(vertices, faces[seen], process=False), stored["floor"] + ABOVE_FLOOR

    def distances(self, mesh: Trimesh) -> tuple[np.ndarray, np.ndarray]:
        own, true = (
            points[points[:, 2] > self._lowest] for points in (mesh.sample(SAMPLES, seed=0), points_on(self._seen))
        )
        outward = distances_to(own, self.reference)
        counted = (distances_to(own, self._seen) < outward + 1e-6) | (outward > EXCUSED)
        return outward[counted].clip(max=FARTHEST), distances_to(true, mesh).clip(max=FARTHEST)
