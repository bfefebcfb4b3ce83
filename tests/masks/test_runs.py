"""Found masks in a run, and what happens where there is no model or no object."""

import shutil
from dataclasses import replace

import imageio.v3 as iio
import numpy as np
import pytest

import fastsurf
from fastsurf.cli import main
from fastsurf.errors import FastsurfError
from fastsurf.masks import sam, with_found_masks
from fastsurf.runs.events import Noted, Started
from fastsurf.scene import SceneSettings, load_cameras, load_photographs
from fastsurf.scene.headers import Header
from fastsurf.scene.images import read_found_mask


def quietly(*_):
    pass


def as_if_found(folder, points=(), **settings):
    """The ball as bare photographs would give it."""
    posed = load_cameras(SceneSettings(source=str(folder), **settings))
    views = [replace(view, mask=None) for view in posed.capture.views]
    changes = {"views": views, "sphere": None, "cameras_are_found": True, "points": np.reshape(points, (-1, 3))}
    return posed._replace(capture=replace(posed.capture, **changes))


def test_a_run_keeps_its_masks_and_trains_again_when_one_is_mended(stand_in, ball_scene, small, tmp_path):
    out, events = tmp_path / "run", []
    run = fastsurf.train(ball_scene, steps=60, overrides=small | {"scene.masks": "find"}, out=out)
    for name in (f"{view:03}.png" for view in range(16)):  # Ten were outlined, and the others come from the hull.
        found, true = iio.imread(out / "masks" / f"{name}.png"), iio.imread(ball_scene / "mask" / name) > 0
        assert true[found > 200].all() and not true[found < 50].any() and (found > 127).sum() > 0.7 * true.sum()
    assert run.mesh(resolution=32).is_watertight
    fastsurf.resume(out, events.append)
    assert not events

    scale = fastsurf.scale(out, 250, points=run.frame.to_user(np.eye(3)[:2])).frame.scale
    millimetres_a_unit = scale / run.checkpoint.scene.sphere.radius
    path, checkpoint = out / "masks/003.png.png", (out / "checkpoint.safetensors").read_bytes()
    mask = iio.imread(path)
    for content, fault in ((b"text", "not a whole PNG"), (b"", "is missing"), (mask[:30], "cropped")):
        path.write_bytes(content) if isinstance(content, bytes) else iio.imwrite(path, content)
        with pytest.raises(FastsurfError, match=fault):
            fastsurf.resume(out)
        assert (out / "checkpoint.safetensors").read_bytes() == checkpoint and run.mesh_path.is_file()
    mask[:10, :10] = 255
    iio.imwrite(path, mask)
    mended = path.read_bytes()
    fastsurf.resume(out, events.append)
    (started,) = (event for event in events if isinstance(event, Started))
    assert started.position.step == 0 and (started.scene.photos.image(3)[:10, :10, 3] == 255).all()
    assert path.read_bytes() == mended and run.mesh_path.is_file()
    again = fastsurf.load_run(out)
    assert again.frame.scale / again.checkpoint.scene.sphere.radius == pytest.approx(millimetres_a_unit)
    assert again.metrics["verdict"]["units"] == "millimetres"
    events.clear()
    fastsurf.resume(out, events.append)
    assert not events

    shutil.rmtree(out)
    (out / "masks").mkdir(parents=True)
    (out / "masks/mine.png").write_bytes(b"mine")
    with pytest.raises(FastsurfError, match="files that fastsurf did not make"):
        fastsurf.train(ball_scene, steps=1, overrides=small | {"scene.masks": "find"}, out=out)
    fastsurf.train(ball_scene, steps=30, overrides=small, out=out)  # This one has no use for that name.
    assert (out / "masks/mine.png").read_bytes() == b"mine"


def test_masks_are_found_by_default_only_for_bare_photographs_and_only_once(stand_in, ball_scene, monkeypatch):
    for posed in (load_cameras(SceneSettings(source=str(ball_scene))), as_if_found(ball_scene, masks="off")):
        assert with_found_masks(posed, quietly, quietly) is posed
    first = with_found_masks(as_if_found(ball_scene), quietly, quietly)
    monkeypatch.delattr(stand_in, "embed")
    scene = load_photographs(with_found_masks(as_if_found(ball_scene), quietly, quietly))
    assert [each.view.found_mask for each in scene.photographs] == [view.found_mask for view in first.capture.views]
    assert scene.masked and 100 < scene.sphere.radius < 135
    assert scene.sphere.centre == pytest.approx([300, -200, 600], abs=5)


def test_with_no_single_object_the_sphere_covers_the_sparse_points(stand_in, scene_copy):
    for path in (scene_copy / "image").iterdir():
        iio.imwrite(path, np.full((60, 80, 3), [200, 40, 40], np.uint8))  # One thing fills every frame.
    points = np.random.default_rng(0).uniform(-1, 1, (500, 3)) * [400, 400, 5] + [300, -200, 500]
    scene = load_photographs(with_found_masks(as_if_found(scene_copy, points), quietly, quietly))
    assert scene.decisions.is_region and not scene.masked and not scene.room
    assert "no single object" in scene.summary["Note"] and "Warning" not in scene.summary
    assert np.linalg.norm(scene.sphere.from_user(points), axis=1).max() == pytest.approx(1, abs=0.15)


def test_a_run_goes_on_without_a_model_and_says_why(ball_scene, monkeypatch, tmp_path):
    scene = load_photographs(with_found_masks(as_if_found(ball_scene), quietly, quietly))
    assert not scene.masked and "FASTSURF_SAM" in scene.summary["Note"]

    def refuse(repository, name, revision, token):
        assert len(revision) == 40 and token is False
        raise ConnectionError

    monkeypatch.delenv("FASTSURF_SAM")
    monkeypatch.setattr("huggingface_hub.try_to_load_from_cache", lambda *_, **__: None)
    monkeypatch.setattr("huggingface_hub.hf_hub_download", refuse)
    events = []
    scene = fastsurf.load_scene(ball_scene, masks="find", watch=events.append)
    assert "could not be downloaded (ConnectionError)" in scene.summary["Note"]
    assert "Downloading facebook/sam2.1" in next(event.text for event in events if isinstance(event, Noted))

    monkeypatch.setattr("huggingface_hub.try_to_load_from_cache", lambda _, name, **__: str(tmp_path / name))
    assert sam._model_folder(pytest.fail) == tmp_path  # Once it is cached, nothing is asked of the network.


def test_an_object_is_a_pixel_or_a_point_and_needs_found_masks(ball_scene):
    assert SceneSettings(source="", object=["1", "-2", "3"]).object == (1, -2, 3)
    assert SceneSettings(source="", object=["a.jpg", "2", "3"]).object == ("a.jpg", 2, 3)
    with pytest.raises(FastsurfError, match="cannot go with --masks off"):
        fastsurf.load_scene(ball_scene, masks="off", object=(1, 2, 3))


def test_a_mask_is_read_as_an_editor_may_save_it_and_damage_is_refused(tmp_path):
    grey = np.random.default_rng(0).integers(0, 256, (6, 8), np.uint8)
    white = np.full_like(grey, 255)
    for pixels in (grey, np.dstack([grey] * 3), np.dstack([white] * 3 + [grey]), grey * np.uint16(257)):
        content = iio.imwrite("<bytes>", pixels, extension=".png")
        assert np.array_equal(read_found_mask(content, tmp_path, Header((16, 12))), grey)
    generator, refused = np.random.default_rng(0), 0
    for _ in range(200):
        damaged = bytearray(content[: generator.integers(20, len(content) + 20)])
        damaged[generator.integers(len(damaged))] = generator.integers(256)
        try:
            assert read_found_mask(bytes(damaged), tmp_path, Header((16, 12))).ndim == 2
        except FastsurfError:
            refused += 1
    assert refused > 100


def test_the_command_line_names_an_object_by_a_point(stand_in, ball_scene, tmp_path, capsys):
    arguments = ["check", str(ball_scene), "--out", str(tmp_path / "check.png"), "--object"]
    assert main([*arguments, "300", "-200", "600"]) == 0
    assert "found by SAM" in capsys.readouterr().out
    assert main([*arguments, "000.png", "40", "30"]) != 0  # The ball has no sparse points to give it a depth.
    assert "Give --object X Y Z" in capsys.readouterr().err
