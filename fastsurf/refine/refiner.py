"""The steps of refinement in order, from coarse to fine."""

from collections.abc import Callable
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
import torch
from torch import Tensor
from trimesh import Trimesh

from fastsurf.mesh.visibility import Visibility
from fastsurf.ops import Backend
from fastsurf.ops.cameras import Cameras
from fastsurf.ops.evidence import SLOPE, TILE_SAMPLES, NoiseModel, Observations, Tiles
from fastsurf.refine.calibration import BINS, better_cameras, reflectance_maps
from fastsurf.refine.pyramids import read_pyramids
from fastsurf.refine.settings import RefineSettings
from fastsurf.refine.solver import rises
from fastsurf.refine.subdivision import subdivided, wanting_detail
from fastsurf.refine.surface import Surface
from fastsurf.refine.tiling import Tiling
from fastsurf.scene.close_ups import CloseUps
from fastsurf.training.camera_refinement import WRONG_ABOVE

Progress = Callable[[str, float], None]  # is told a task, and the share of it that is done

NOISE = NoiseModel()
DEPTH_BUFFER = 700  # pixels along its longer side
MOST_DEVICE_BYTES = 2**31  # Larger pyramids stay on the host.
EVENING_MOVES = 4  # that even out the slivers of marching cubes
COARSE_STRIDES = (16, 4)  # vertices to a sample in the first steps, which reach further
LONGEST_RISE = 0.7  # in a step, in samples' spacings
CALIBRATION_SAMPLES = 120_000  # for each view
LEAST_CAMERA_GAIN = 1.05  # by which new cameras must divide the reprojection error, since fitting noise gains a little


class Refined(NamedTuple):
    vertices: np.ndarray  # [N, 3] float32
    faces: np.ndarray  # [F, 3] int32
    cameras: Cameras  # [V], of the working pictures


def refine(
    ops: Backend,
    mesh: Trimesh,
    close_ups: CloseUps,
    cameras: Cameras,
    usable: Tensor,
    settings: RefineSettings,
    move_cameras: Literal["auto", "on", "off"],
    scratch: Path,
    progress: Progress = lambda task, share: None,
) -> Refined:
    """A mesh in the unit sphere's frame and the cameras [V] of the working pictures, of which some are `usable` [V].

    With `move_cameras` at "auto", they move only if they prove wrong, as in training.
    The folder `scratch` needs room for 1.4 bytes a pixel of the close-ups.
    """
    vertices = torch.tensor(mesh.vertices, dtype=torch.float32, device=ops.device)
    faces, given = np.array(mesh.faces, np.int32), close_ups.cameras(cameras).to(ops.device)
    pixels, frames = read_pyramids(close_ups, scratch, lambda share: progress("reading photographs", share))
    seen = _seen(ops, vertices, faces, given, frames, usable)
    pixels = pixels.to(ops.device) if len(pixels) <= MOST_DEVICE_BYTES else pixels
    observed = Observations(pixels, frames.to(ops.device), given, seen, vertices.new_zeros(len(given), BINS, BINS))
    refiner = Refiner(ops, vertices, faces, observed, settings, move_cameras)
    refiner.run(progress)
    if refiner.observed.cameras is not given:
        to_working = torch.from_numpy(np.linalg.inv(close_ups.from_working))
        moved = Cameras.from_projections(to_working @ refiner.observed.cameras.projections.cpu().double())
        cameras = Cameras(moved.packed.where(usable[:, None], cameras.packed))
    return Refined(refiner.surface.vertices.cpu().numpy(), refiner.surface.faces, cameras)


def _seen(
    ops: Backend, vertices: Tensor, faces: np.ndarray, cameras: Cameras, frames: Tensor, usable: Tensor
) -> Tensor:
    """As `Observations` has it."""
    seen = torch.zeros(len(cameras), len(vertices) + 3, dtype=torch.bool, device=ops.device)
    corners, projections = torch.from_numpy(faces).to(ops.device), cameras.projections.cpu().double().numpy()
    for view in usable.nonzero()[:, 0].tolist():
        _, width, height = frames[view, 0].tolist()
        visibility = Visibility(ops, vertices, corners, projections[view], (width, height), DEPTH_BUFFER)
        seen[view, : len(vertices)] = visibility.sees(vertices, margin=1)
    return seen


class Refiner:
    def __init__(
        self,
        ops: Backend,
        vertices: Tensor,
        faces: np.ndarray,
        observed: Observations,
        settings: RefineSettings,
        move_cameras: Literal["auto", "on", "off"],
    ) -> None:
        self.observed, self._given, self._settings = observed, observed.cameras, settings
        self._ops, self._moves_cameras = ops.refinement, move_cameras != "off"
        self._camera_gain = WRONG_ABOVE if move_cameras == "auto" else LEAST_CAMERA_GAIN
        origins = torch.arange(len(vertices), dtype=torch.int32, device=ops.device)
        self.surface = Surface(self._ops, vertices, faces, origins, vertices.new_zeros(len(vertices)))
        for _ in range(EVENING_MOVES):
            self.surface.move(torch.zeros_like(self.surface.heights))
        self._field_spacing = float(self.surface.shapes.spacings.median())

    def run(self, progress: Progress) -> None:
        for stride in COARSE_STRIDES:
            self._step(self._tiling(stride), with_cameras=stride == COARSE_STRIDES[-1])
        steps = self._settings.steps
        while True:
            tiling, have_settled = self._tiling(1), False
            for step in range(steps):
                progress(f"{len(self.surface):,} vertices", step / steps)
                # The cameras are adjusted at every other step, so that the surface can follow, until they stay put.
                before, is_due = self.observed.cameras, step % 2 == 1 and not have_settled
                self._step(tiling, with_cameras=is_due)
                have_settled |= is_due and self.observed.cameras is before
            wanted = wanting_detail(self.surface, tiling.spread(tiling.spacings, TILE_SAMPLES), self._settings)
            if wanted is None:
                return
            self.surface, steps = subdivided(self.surface, wanted), self._settings.later_steps

    def _tiling(self, stride: int) -> Tiling:
        return Tiling(self.surface, self.observed, stride, self._settings.views)

    def _step(self, tiling: Tiling, with_cameras: bool) -> None:
        tiles = tiling.tiles()
        self._calibrate(tiles, with_cameras and self._moves_cameras)
        equations = tiling.shared_out(self._ops.equations(self.observed, tiles, NOISE))
        if tiling.stride > 1:  # A mean of many normals says little of any one.
            equations[SLOPE] = 0
        longest = self.surface.shapes.spacings * (LONGEST_RISE * tiling.stride**0.5)
        self.surface.move(rises(self.surface, equations, self._field_spacing, tiling.pixel).clamp(-longest, longest))

    def _calibrate(self, tiles: Tiles, with_cameras: bool) -> None:
        cameras = self.observed.cameras
        every = tiles.views.numel() * TILE_SAMPLES // (CALIBRATION_SAMPLES * len(cameras)) + 1
        some = tiles.part(slice(None, None, every))
        residuals = self._ops.residuals(self.observed, some, NOISE)
        if with_cameras and (better := better_cameras(cameras, self._given, some, residuals, self._camera_gain)):
            cameras, self._camera_gain = better, LEAST_CAMERA_GAIN
        maps = reflectance_maps(some, residuals, len(cameras)) if self._settings.shading else self.observed.reflectance
        self.observed = self.observed._replace(cameras=cameras, reflectance=maps)
