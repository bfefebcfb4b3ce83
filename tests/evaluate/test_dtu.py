import json

import numpy as np
import pytest
import trimesh
from scipy.io import savemat
from scipy.spatial import KDTree

from fastsurf.cli import main
from fastsurf.evaluate import dtu
from fastsurf.evaluate.references import dtu_reference

CENTRE = np.array([300.0, -200, 600])


def ball(radius, offset=(0, 0, 0), subdivisions=4):
    return trimesh.creation.icosphere(subdivisions, radius).apply_translation(CENTRE + offset)


@pytest.fixture
def official(tmp_path):
    """A scanned ball of radius 8, whose table is at its equator and whose observed box ends 30 mm out along x."""
    cloud, observed, plane = dtu.official_files(tmp_path, 7)
    for path in (cloud, observed):
        path.parent.mkdir(parents=True)
    trimesh.PointCloud(ball(8).sample(60_000, seed=0)).export(cloud)
    box = CENTRE + np.array([[-200], [200]])
    savemat(observed, {"ObsMask": np.indices((201,) * 3)[0] < 115, "BB": box, "Res": 2.0})
    savemat(plane, {"P": np.array([[0], [0], [1], [-600.0]])})
    return tmp_path


def test_thinning_leaves_no_close_pair_and_no_gap():
    points = np.random.default_rng(0).random((20_000, 3)) * [8, 8, 0.1]
    kept = KDTree(dtu.thinned(points))
    assert not kept.query_pairs(dtu.SPACING) and kept.query(points)[0].max() <= dtu.SPACING


def test_a_large_face_is_sampled_evenly_at_the_spacing():
    face = trimesh.Trimesh([[0, 0, 0], [30, 0, 0], [10, 20, 0]], [[0, 1, 2]])
    points = dtu.lattice_samples(face)
    assert len(points) == pytest.approx(face.area / dtu.SPACING**2, rel=0.02)
    assert points.mean(0) == pytest.approx(face.centroid, abs=0.1)


def test_what_is_unobserved_far_off_or_under_the_table_is_left_out(official):
    upper = ball(8.5)
    upper.update_faces(upper.triangles_center[:, 2] > 599)
    scores = dtu_reference(official, 7, "none", None).score(upper + ball(2, (0, 60, 0), 2) + ball(2, (32, 0, 0), 2))
    assert [scores.accuracy, scores.completeness] == pytest.approx([0.5, 0.51], abs=0.015)
    assert (scores.protocol, scores.units) == ("DTU, with no mask culling", "mm")
    assert dtu_reference(official, 7, "none", None).score(upper + ball(4, (0, 20, 0), 2)).accuracy > 2


@pytest.mark.parametrize(("culling", "pieces"), [("unisurf", 1), ("2dgs", 2), ("neus", 1)])
def test_each_culling_has_its_own_reach(official, ball_scene, culling, pieces):
    reference = dtu_reference(official, 7, culling, str(ball_scene))
    floater = ball(3, (185, 0, 0), 1)  # about 17 pixels outside the masks
    assert dtu.culled(ball(100) + floater, reference._scene, dtu.CULLINGS[culling]).body_count == pieces
    assert culling in reference.name


def test_the_command_names_its_protocol_and_what_is_missing(official, capsys):
    ball(8.5).export(mesh := official / "mesh.ply")
    assert main(["eval", str(mesh), "--dtu", str(official), "--scan", "7", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["protocol"].startswith("DTU")
    for options, message in [
        ("--scan 8", "ObsMask8_10.mat is missing"),
        ("--scan 7 --cull neus", "--scene"),
        ("", "--scan"),
    ]:
        assert main(["eval", str(mesh), "--dtu", str(official), *options.split()]) == 1
        assert message in capsys.readouterr().err
