import pytest
import trimesh

from fastsurf.errors import FastsurfError
from fastsurf.evaluate.geometry import read_mesh, read_reference, score_mesh


def sphere(radius, centre=(0, 0, 0)):
    return trimesh.creation.icosphere(4, radius).apply_translation(centre)


@pytest.mark.parametrize("unit", [1e-3, 100.0])
def test_concentric_spheres_are_their_gap_apart(unit):
    scores = score_mesh(sphere(1.02 * unit), sphere(unit), threshold=0.03 * unit)
    assert [scores.accuracy, scores.completeness, scores.chamfer] == pytest.approx([0.02 * unit] * 3, rel=0.01)
    assert scores.fscore == 1


def test_large_faces_are_measured_exactly():
    assert score_mesh(trimesh.creation.box().subdivide(), trimesh.creation.box()).chamfer < 1e-5


def test_a_floater_costs_accuracy_but_not_completeness(tmp_path):
    trimesh.PointCloud(sphere(1).sample(200_000)).export(tmp_path / "cloud.ply")
    scores = score_mesh(sphere(1) + sphere(0.1, (11, 0, 0)), read_reference(str(tmp_path / "cloud.ply")), 0.05)
    assert scores.accuracy == pytest.approx(10 * 0.01 / 1.01, rel=0.15)
    assert scores.completeness < 1e-4
    assert scores.precision == pytest.approx(1 / 1.01, abs=0.002)


@pytest.mark.parametrize("suffix", ["ply", "obj", "stl", "glb", "PLY"])
def test_meshes_are_read_in_any_format(tmp_path, suffix):
    sphere(2, (1, 0, 0)).export(tmp_path / f"ball.{suffix}")
    assert read_mesh(tmp_path / f"ball.{suffix}").bounds[:, 0] == pytest.approx([-1, 3])


def test_bad_files_are_named(tmp_path):
    (tmp_path / "junk.ply").write_text("not a mesh")
    trimesh.PointCloud(sphere(1).vertices).export(tmp_path / "cloud.ply")
    for name, reason in [("junk.ply", "cannot be read"), ("cloud.ply", "no faces"), ("absent.ply", "not a file")]:
        with pytest.raises(FastsurfError, match=f"{name}.*{reason}"):
            read_mesh(tmp_path / name)
