"""Runs that earlier versions stored open whole."""

import hashlib
import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import ExifTags, Image

import fastsurf
from fastsurf import FastsurfError
from fastsurf.runs.events import Reporter
from fastsurf.runs.reloading import reload_scene
from fastsurf.scene.cameras import centres_of
from fastsurf.scene.layouts import read_viewpoints
from fastsurf.sfm.cache import cache_folder

STORED = Path(__file__).parents[1] / "runs/stored"


@pytest.fixture
def old_run(tmp_path):
    return shutil.copytree(STORED / "format-1", tmp_path / "run")


@pytest.fixture
def old_cache_entry(unposed, write_true_model):
    """What fastsurf 0.1 left in the cache for the ball's photographs."""
    photographs, digest = sorted(unposed.glob("image/*")), hashlib.sha256(b"1")
    for path in (*photographs, *sorted(unposed.glob("mask/*"))):
        digest.update(path.name.encode() + hashlib.sha256(path.read_bytes()).digest())
    entry = cache_folder() / digest.hexdigest()[:16]
    shutil.copytree(unposed / "image", entry / "images")
    write_true_model(entry)
    (entry / "names.json").write_text(json.dumps({path.name: path.name for path in photographs}))


def assert_has_the_balls_cameras(run, ball_scene):
    views = read_viewpoints(run.folder / "cameras/cameras.bin", (1, 1))
    in_scene = centres_of(fastsurf.load_scene(ball_scene).projections)
    true = run.frame.to_user(run.checkpoint.scene.sphere.from_user(in_scene))
    assert run.metrics["steps"] == run.settings.steps
    assert centres_of(np.stack([view.projection for view in views])) == pytest.approx(true, abs=0.01)


@pytest.mark.parametrize("stored", sorted(STORED.iterdir()), ids=lambda path: path.name)
def test_a_run_of_every_format_opens_whole_and_resumes(stored, ball_scene, tmp_path):
    expected = json.loads((stored / "expected.json").read_bytes())
    run = fastsurf.load_run(shutil.copytree(stored, tmp_path / "run"))
    for query in ("level", "normal", "colour"):
        assert getattr(run, query)(expected["points"]) == pytest.approx(np.array(expected[query]), abs=1e-3)
    assert run.mesh().area == pytest.approx(expected["area"], rel=1e-2)  # on 32 cells, diagonals matter
    assert_has_the_balls_cameras(fastsurf.resume(run.folder, scene=ball_scene), ball_scene)


def test_a_finished_run_keeps_its_refined_surface_colours_labels_and_scale():
    run = fastsurf.load_run(STORED / "format-2-finished")
    expected, mesh = json.loads((run.folder / "expected.json").read_bytes()), run.mesh()
    assert len(mesh.vertices) == expected["vertices"] and mesh.area == pytest.approx(expected["area"], rel=1e-5)
    assert mesh.visual.vertex_colors[:, :3].mean(0) == pytest.approx(expected["mean_colour"], abs=1e-3)
    assert [run.labels.names[number] for number in run.label(expected["points"][:2])] == ["top", "bottom"]
    assert mesh.extents == pytest.approx(400, rel=0.1)  # the ball is 200 units wide, and was scaled to 400 mm


def test_an_old_run_resumes_on_the_cameras_in_the_old_cache(old_run, unposed, old_cache_entry, ball_scene):
    assert_has_the_balls_cameras(fastsurf.resume(old_run, scene=unposed), ball_scene)
    assert [path.suffix for path in cache_folder().rglob("*")] == [".json"]
    shutil.rmtree(cache_folder())
    assert len(fastsurf.load_run(old_run).scene().names) == 16


def test_an_old_run_with_no_cache_has_new_cameras_moved_into_its_frame(old_run, unposed, colmap_calls, ball_scene):
    scene = fastsurf.load_run(old_run).scene(str(unposed))
    assert scene.photos.cameras.packed.allclose(
        fastsurf.load_scene(ball_scene, holdout=2).photos.cameras.packed, 1e-3, 1e-3
    )
    assert scene.points[0] == pytest.approx([300, -200, 600], abs=0.01) and colmap_calls == [16]


def test_an_old_run_refuses_changed_photographs(old_run, scene_copy, unposed, old_cache_entry):
    for scene in (unposed, scene_copy):
        shutil.copy(scene / "image/005.png", scene / "image/001.png")
        with pytest.raises(FastsurfError, match=r"photographs or masks .* have changed"):
            fastsurf.resume(old_run, scene=scene)
        shutil.rmtree(cache_folder(), ignore_errors=True)


def test_an_old_run_refuses_changed_16_bit_tiffs_which_it_read_rightly(old_run, scene_copy):
    for path in scene_copy.glob("image/*.png"):
        tifffile.imwrite(path.with_suffix(".tif"), np.array(Image.open(path)) * np.uint16(257))
        path.unlink()
    stored = fastsurf.load_run(old_run).checkpoint
    decisions = replace(stored.scene.decisions, names=[name.replace(".png", ".tif") for name in stored.scene.names])
    stored = replace(stored, scene=replace(stored.scene, decisions=decisions))
    assert reload_scene(old_run, stored, str(scene_copy), Reporter("field")).fingerprint == stored.scene.fingerprint
    shutil.copy(scene_copy / "image/005.tif", scene_copy / "image/001.tif")
    with pytest.raises(FastsurfError, match="have changed"):
        reload_scene(old_run, stored, str(scene_copy), Reporter("field"))


def test_an_old_run_keeps_the_users_own_cameras_folder(old_run, ball_scene):
    (old_run / "cameras").mkdir()
    (old_run / "cameras/cameras.bin").write_text("mine")
    with pytest.raises(FastsurfError, match="cameras holds files that fastsurf did not make"):
        fastsurf.resume(old_run, scene=ball_scene)
    assert (old_run / "cameras/cameras.bin").read_text() == "mine"


def test_an_old_run_goes_on_without_masks_that_it_overlooked(scene_copy, train, tmp_path):
    (scene_copy / "mask").rename(tmp_path / "aside")
    stored = replace(train(scene_copy, tmp_path / "run", 2).checkpoint, format=1)
    (tmp_path / "aside").rename(scene_copy / "Masks")
    scene = reload_scene(tmp_path / "run", stored, None, Reporter("field"))
    assert not scene.decisions.mask_files and scene.fingerprint == stored.scene.fingerprint


def test_an_old_run_goes_on_without_the_k4_that_it_dropped(old_run, scene_copy, ball_scene):
    """Its files say k4 = 9, and the run is on the pictures as they are, as if that were 0."""
    (scene_copy / "cameras_sphere.npz").unlink()
    frames = []
    for photograph in fastsurf.load_scene(ball_scene).photographs:
        to_world = np.linalg.inv(np.r_[photograph.stored_camera().world_to_camera, [[0, 0, 0, 1]]]) * [1, -1, -1, 1]
        frames.append({"file_path": f"image/{photograph.name}", "transform_matrix": to_world.tolist()})
    (scene_copy / "transforms.json").write_text(json.dumps({"fl_x": 120, "k4": 9, "frames": frames}))
    fingerprint = fastsurf.load_run(old_run).checkpoint.scene.fingerprint
    assert fastsurf.resume(old_run, scene=scene_copy).scene().fingerprint == fingerprint


def test_an_old_run_does_not_take_an_export_that_it_could_not_read(old_run, unposed, colmap_calls):
    (unposed / "cameras.xml").write_text("<document><chunk><camera /><transform/></chunk></document>")
    assert len(fastsurf.load_run(old_run).scene(str(unposed)).names) == 16 and colmap_calls == [16]


def test_an_old_run_goes_on_with_photographs_that_it_misread(scene_copy, train, tmp_path):
    picture = scene_copy / "image/001.png"
    Image.open(picture).save(picture.with_suffix(".tif"), tiffinfo={ExifTags.Base.Orientation: 6})
    picture.unlink()
    stored = train(scene_copy, tmp_path / "run", 2).checkpoint
    stored = replace(stored, scene=replace(stored.scene, fingerprint=0), format=1)
    assert reload_scene(tmp_path / "run", stored, None, Reporter("field")).names == stored.scene.names
