"""Refining cameras, and learning from depth, on the demo's exact geometry."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.spatial.transform import Rotation
from torch.nn.functional import normalize

from fastsurf import load_scene
from fastsurf.ops import using_backend
from fastsurf.ops.cameras import Cameras
from fastsurf.pipeline.field import new_trainer
from fastsurf.runs.settings import resolve
from fastsurf.scene.cameras import UNIT_SPHERE, cameras_in, centres_of, rotations_of
from fastsurf.scene.priors import MapSamples, Priors
from fastsurf.sfm.bundle_adjustment import bundle_adjust
from fastsurf.stereo.matching import Tracks
from fastsurf.stereo.views import nearest_views


@pytest.fixture(scope="module")
def scene():
    return load_scene("demo")


def disturbed(cameras, degrees, zoom=1.0):
    projections = cameras.projections.double().numpy()
    rotations, centres = rotations_of(projections), centres_of(projections)
    lenses = projections[:, :, :3] @ rotations.transpose(0, 2, 1) @ np.diag([zoom, zoom, 1])
    axes = np.random.default_rng(0).normal(size=(len(cameras), 3))
    rotations = (
        Rotation.from_rotvec(axes / np.linalg.norm(axes, axis=1)[:, None] * degrees, True).as_matrix() @ rotations
    )
    return cameras_in(UNIT_SPHERE, lenses @ np.concatenate([rotations, -rotations @ centres[..., None]], 2))


def pixels_of(cameras, points):
    seen = cameras.projections @ torch.cat([points, torch.ones(len(points), 1)], 1).T
    return (seen[:, :2] / seen[:, 2:]).transpose(1, 2)


def trained(scene, steps, until, *layers):
    with using_backend("auto", "cpu") as backend:
        trainer = new_trainer(resolve({"scene": {"source": "demo"}, "preset": "draft"}, *layers), scene, backend)
        for step in range(round(steps * until)):
            trainer.step(step, step / steps)
    return trainer


def test_adjustment_undoes_wrong_poses_and_focal_lengths_despite_false_matches(scene):
    true, points = scene.photos.cameras, torch.rand(200, 3) * 2 - 1
    owners, views = torch.arange(200).repeat_interleave(12), torch.randint(len(true), (2400,))
    pixels = pixels_of(true, points)[views, owners]
    pixels[::10] += 20 * torch.randn(240, 2)
    given = disturbed(true, 0.5, zoom=1.01)
    result = bundle_adjust(given, given, Tracks(points + 0.02, owners, views, pixels))
    assert result.error_after < result.error_before / 20
    assert (pixels_of(result.cameras, points) - pixels_of(true, points)).norm(dim=-1).median() < 1  # from 5
    assert result.cameras.pixel_to_direction[..., 0].norm(dim=1).mean() == pytest.approx(1 / 640, rel=0.003)


@pytest.mark.parametrize(("point_sigma", "shift"), [(None, 0), (0.001, 0.03)])
def test_the_given_cameras_keep_the_frame_unless_the_points_are_held(scene, point_sigma, shift):
    true, points = scene.photos.cameras, torch.rand(2000, 3) * 2 - 1
    owners, views = torch.arange(2000).repeat_interleave(6), torch.randint(len(true), (12_000,))
    pixels = pixels_of(true, points)[views, owners] + 0.1 * torch.randn(12_000, 2)
    result = bundle_adjust(true, true, Tracks(points + 0.03, owners, views, pixels), point_sigma)
    assert (result.cameras.centres - true.centres).mean(0).tolist() == pytest.approx([shift] * 3, abs=0.002)


def test_training_refines_wrong_cameras_and_leaves_right_ones_alone(scene):
    true, points = scene.photos.cameras, torch.rand(50, 3) - 0.5
    right = trained(scene, 600, 0.22)
    assert right.refiner.cameras.packed.equal(true.packed) and "erosion" in right.step(144, 0.24)
    given = disturbed(true, 0.3)
    wrong = trained(replace(scene, photos=replace(scene.photos, cameras=given)), 600, 0.3)
    refined = wrong.refiner.cameras.clone()
    before, after = (
        (pixels_of(each, points) - pixels_of(true, points)).norm(dim=-1).mean() for each in (given, refined)
    )
    assert after < before / 3
    assert "erosion" not in wrong.step(192, 0.32) and "erosion" in wrong.step(224, 0.37)  # after the last round


def test_one_misplaced_camera_among_right_ones_is_left_out():
    scene = load_scene("demo", "off")
    given = scene.photos.cameras.clone()
    given.packed[7] = disturbed(given, 8).packed[7]
    trainer = trained(replace(scene, photos=replace(scene.photos, cameras=given)), 600, 0.22)
    assert (~trainer.sampler.usable).nonzero().tolist() == [[7]]


def test_a_burst_of_photographs_counts_as_one_neighbour(scene):
    cameras = scene.photos.cameras
    assert (nearest_views(Cameras.joined([cameras] * 3), 8, False)[:48] % 48).equal(nearest_views(cameras, 8, False))


@pytest.mark.parametrize("count", [300, 500, 700, 1100])
def test_every_view_gets_points_to_match(scene, count):
    trainer = trained(scene, 600, 0.002)
    points = trainer.refiner.surface_points(count, trainer.generator)
    assert len(points.views) == count and len(points.views[:, 0].unique()) == 48


@pytest.mark.parametrize("kind", ["points", "depth", "relative_depth", "normals"])
def test_each_kind_of_prior_pulls_the_field_towards_itself(ball_scene, kind):
    """The ball's photographs say nothing here, and the prior is of an egg."""
    scene, stretch = load_scene(ball_scene, "off"), torch.tensor([0.35, 0.4, 0.5])
    scene.photos.pixels[:, 3] = 0
    views, positions = torch.randint(16, (40_000,)), torch.rand(40_000, 2) * 30 + torch.tensor([25, 15])
    with using_backend("reference", "cpu") as backend:
        rays = backend.rays(scene.photos.cameras, views, positions)
    origins, directions = rays.origins / stretch, rays.directions / stretch
    a, b, c = directions.square().sum(1), (origins * directions).sum(1), origins.square().sum(1) - 1
    t = (-b - (b * b - a * c).sqrt()) / a
    points, hit = rays.at(t[:, None])[:, 0], t.isfinite()
    depth = t * (rays.directions * scene.photos.cameras.optical_axes[views]).sum(1)
    maps = depth, (depth - 3) * (views + 1), normalize(points / stretch**2, dim=1)
    maps = MapSamples(*(values[hit] for values in (views, positions, *maps)))
    scene = replace(scene, priors=Priors(points[hit], maps))
    weights = {"points": 0, "depth": 0, "relative_depth": 0, "normals": 0} | {kind: 1}
    only = {"train": {"rays": 8, "evidence": weights, "patches": {"weight": 0}, "refine_cameras": "off"}}
    field = trained(scene, 200, 0.6, only, {"field": {"log2_rows": 12}, "march": {"cells": 24}}).model.field
    radii = torch.linspace(0.1, 0.9, 400)[:, None, None] * torch.cat([torch.eye(3), -torch.eye(3)])
    reach = (field.level(radii) < 0).sum(0).view(2, 3).sum(0)
    assert reach[0] < reach[1] < reach[2] and reach[2] > 1.2 * reach[0]
