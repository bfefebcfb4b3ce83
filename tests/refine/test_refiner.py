"""Refinement of a plate whose relief, paint and light are known exactly."""

from pathlib import Path

import numpy as np
import pytest
import torch
from scipy.ndimage import map_coordinates
from scipy.spatial.transform import Rotation
from trimesh import Trimesh
from trimesh.util import unitize

from fastsurf.errors import FastsurfError
from fastsurf.ops import using_backend
from fastsurf.refine.refiner import refine
from fastsurf.refine.settings import RefineSettings
from fastsurf.scene import Photograph
from fastsurf.scene.cameras import UNIT_SPHERE, cameras_in
from fastsurf.scene.close_ups import CloseUps
from fastsurf.scene.headers import Header
from fastsurf.scene.layouts.capture import View

SIDE, FOCAL, DISTANCE, VIEWS = 160, 400.0, 3.0, 10
PIXEL = DISTANCE / FOCAL
LATTICE = np.random.default_rng(0).standard_normal((64, 64))


def relief(x, y):
    """Bumps a pixel high on the left half of the plate. The right half is flat."""
    return PIXEL * np.sin(45 * x) * np.sin(40 * y) * (-10 * x).clip(0, 1)


def speckled(points, normals, view):
    return 130 + 30 * map_coordinates(LATTICE, points.T[:2] / (4 * PIXEL), order=2, mode="grid-wrap").T


def projection(view, turn=(0, 0, 0)):
    rotation = Rotation.from_euler("zx", [360 * view / VIEWS, 150 + 8 * (view % 2)], degrees=True).as_matrix()
    lens = np.array([[FOCAL, 0, (SIDE - 1) / 2], [0, FOCAL, (SIDE - 1) / 2], [0, 0, 1]])
    return lens @ Rotation.from_rotvec(turn).as_matrix() @ np.c_[rotation, [0, 0, DISTANCE]]


def photographs(paint, height=relief):
    """Each with its own exposure and noise."""
    random, pictures = np.random.default_rng(1), []
    for view in range(VIEWS):
        inverse = np.linalg.inv(projection(view)[:, :3])
        eye = -inverse @ projection(view)[:, 3]
        directions = np.stack([*np.meshgrid(np.arange(SIDE), np.arange(SIDE)), np.ones((SIDE, SIDE))], -1) @ inverse.T
        z = np.zeros((SIDE, SIDE))
        for _ in range(4):
            points = eye + directions * ((z - eye[2]) / directions[..., 2])[..., None]
            x, y = points[..., 0], points[..., 1]
            z = height(x, y)
        normals = np.stack([z - height(x + 1e-5, y), z - height(x, y + 1e-5), np.full_like(z, 1e-5)], -1)
        normals /= np.linalg.norm(normals, axis=-1, keepdims=True)
        grey = paint(points, normals, view) * random.uniform(0.8, 1.2) + random.normal(0, 1.2, z.shape)
        pictures.append(np.uint8(np.stack([grey, grey, grey, np.full_like(z, 255)], -1).clip(0, 255)))
    return pictures


def plate(height=lambda x, y: 0 * x, count=36):
    x, y = np.meshgrid(*[np.linspace(-0.4, 0.4, count)] * 2)
    corner = np.arange(count**2).reshape(count, count)[:-1, :-1].reshape(-1, 1)
    faces = np.r_[corner + np.array([0, 1, count + 1]), corner + np.array([0, count + 1, count])]
    return Trimesh(np.stack([x, y, height(x, y)], -1).reshape(-1, 3), faces, process=False)


@pytest.fixture
def refined(tmp_path):
    def run(pictures, mesh=None, turns=None, usable=None, backend="cpu", scratch=tmp_path, **settings):
        mesh, turns = mesh or plate(), np.zeros((VIEWS, 3)) if turns is None else turns
        projections = np.stack([projection(view, turn) for view, turn in enumerate(turns)])
        drawn = [
            Photograph(View(Path("plate"), matrix), Header((SIDE, SIDE)), drawn=picture)
            for matrix, picture in zip(projections, pictures, strict=True)
        ]
        cameras, usable = cameras_in(UNIT_SPHERE, projections), torch.tensor(usable or [True] * VIEWS)
        close_ups = CloseUps.around(mesh.vertices, drawn, cameras, np.full((VIEWS, 2), SIDE))
        with using_backend(backend, "cpu") as ops:
            return refine(ops, mesh, close_ups, cameras, usable, RefineSettings(**settings), "auto", scratch)

    return run


def error(vertices, height=relief):
    """The root mean square, in pixels, away from the border."""
    x, y, z = np.asarray(vertices)[np.abs(vertices[:, :2]).max(1) < 0.35].T
    return np.sqrt(np.mean((z - height(x, y)) ** 2)) / PIXEL


@pytest.mark.parametrize("backend", ["cpu", "reference"])
def test_relief_comes_back_in_a_whole_mesh(refined, backend, tmp_path):
    vertices, faces, cameras = refined(photographs(speckled), backend=backend, steps=4, later_steps=3)
    assert error(plate().vertices) > 0.3 and error(vertices) < 0.08
    mesh = Trimesh(vertices, faces, process=False)
    assert mesh.euler_number == 1 and mesh.is_winding_consistent and mesh.face_normals[:, 2].min() > 0.7
    assert np.ptp(vertices[:, :2], axis=0) == pytest.approx(0.8, abs=0.01)
    assert np.allclose(cameras.projections[3], projection(3), atol=0.02)
    assert not list(tmp_path.iterdir())


def test_the_budget_of_vertices_is_spent_where_the_detail_is(refined):
    x = refined(photographs(speckled), most_vertices=2700, steps=4, later_steps=1).vertices[:, 0]
    assert 2000 < len(x) <= 2700 and (x < 0).sum() > 2.25 * (x > 0).sum()


@pytest.mark.parametrize("grey", [150, 400], ids=["plain", "clipped"])
def test_where_the_photographs_say_nothing_ripples_are_smoothed_and_no_noise_is_added(refined, grey):
    def flat(x, y):
        return 0 * x

    rippled = plate(lambda x, y: 0.3 * PIXEL * np.sin(60 * x) * np.sin(70 * y))
    vertices = refined(photographs(lambda *_: np.full((SIDE, SIDE), grey), flat), rippled).vertices
    assert error(vertices, flat) < 0.5 * error(rippled.vertices, flat)


def test_masked_pixels_and_views_that_were_left_out_are_no_evidence(refined):
    pictures = photographs(speckled)
    assert error(refined(pictures, usable=[False] * VIEWS).vertices, lambda x, y: 0) == 0
    for picture in pictures:
        picture[..., 3] = 0
    assert error(refined(pictures).vertices, lambda x, y: 0) == 0


def test_a_passer_by_is_outvoted(refined):
    pictures = photographs(speckled)
    without = refined(pictures, usable=[False] * 2 + [True] * (VIEWS - 2), steps=4, later_steps=2)
    for picture in pictures[:2]:
        picture[40:120] = picture[40:120, ::-1]
    assert error(refined(pictures, steps=4, later_steps=2).vertices) < 1.5 * error(without.vertices)


def test_light_that_turns_with_the_camera_shows_the_shape_of_plain_paint(refined):
    def dome(x, y):
        return 0.12 * np.cos(3 * x) * np.cos(3 * y) - 0.1

    def lit(points, normals, view):
        return 40 + 140 * normals @ unitize(np.linalg.solve(projection(view)[:, :3], [200, 0, -1]))

    def engraved(x, y):
        return dome(x, y) + relief(x, y) / 2

    pictures = photographs(lit, engraved)
    smooth = plate(dome, 64)
    assert error(refined(pictures, smooth, steps=4).vertices, engraved) < 0.75 * error(smooth.vertices, engraved)


def test_cameras_that_are_a_pixel_off_are_brought_into_agreement(refined):
    turns = np.random.default_rng(2).normal(0, 1 / FOCAL, (VIEWS, 3))
    vertices, _, cameras = refined(photographs(speckled), plate(count=72), turns)

    def disagreement(projections):
        """In pixels, between the places on the plate that the views take a vertex to show."""
        pixels = np.c_[vertices[::9], np.ones(len(vertices[::9]))] @ np.transpose(projections, (0, 2, 1))
        places = pixels @ np.stack([np.linalg.inv(projection(view)[:, [0, 1, 3]]).T for view in range(VIEWS)])
        return np.median(np.std(places[..., :2] / places[..., 2:], axis=0)[vertices[::9, 0] > 0]) / PIXEL

    given = np.stack([projection(view, turn) for view, turn in enumerate(turns)])
    assert disagreement(given) > 0.7 and disagreement(cameras.projections.numpy()) < 0.2


def test_a_folder_that_cannot_take_the_pictures_is_named(refined, tmp_path):
    with pytest.raises(FastsurfError, match=r"cannot keep its pictures in .*gone"):
        refined(photographs(speckled), scratch=tmp_path / "gone")
