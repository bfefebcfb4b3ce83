"""The ball travels and turns, because each frame has the same photographs from cameras that have moved with it."""

import json
import shutil

import av
import numpy as np
import pytest
import torch
import trimesh
from trimesh.transformations import rotation_matrix, translation_matrix

import fastsurf
from fastsurf import FastsurfError
from fastsurf.cli import main
from fastsurf.runs.events import FrameDone, Noted
from fastsurf.scene import SceneSettings, demo
from fastsurf.scene.cameras import Calibration
from fastsurf.scene.sequences import frames_of

CENTRE, RADIUS, NAMES = np.array([300.0, -200.0, 600.0]), 100.0, ["8", "9", "10"]


def motion(frame):
    return translation_matrix(frame * np.array([14, -9, 6])) @ rotation_matrix(0.08 * frame, [1, 0, 0], CENTRE)


def centre(frame):
    return motion(frame)[:3] @ [*CENTRE, 1]


@pytest.fixture(scope="module")
def sequence(ball_scene, tmp_path_factory):
    folder = tmp_path_factory.mktemp("sequence")
    for frame, name in enumerate(NAMES):
        path = shutil.copytree(ball_scene, folder / name) / "cameras_sphere.npz"
        given, moved = np.load(path), motion(frame)
        cameras = {key: given[key] @ np.linalg.inv(moved) for key in given if key.startswith("world")}
        spheres = {key: translation_matrix(centre(frame) - CENTRE) @ given[key] for key in given if key not in cameras}
        np.savez(path, **cameras, **spheres)
    return folder


@pytest.fixture(scope="module")
def stopped(sequence, small, tmp_path_factory):
    """Interrupted after its second frame."""

    def watch(event):
        if isinstance(event, FrameDone):
            raise KeyboardInterrupt

    folder = tmp_path_factory.mktemp("runs") / "sequence"
    with pytest.raises(KeyboardInterrupt):
        fastsurf.train(sequence, steps=300, overrides=small, out=folder, watch=watch)
    return folder


@pytest.fixture(scope="module")
def finished(stopped, tmp_path_factory):
    events = []
    run = fastsurf.resume(shutil.copytree(stopped, tmp_path_factory.mktemp("runs") / "sequence"), events.append)
    assert [event.name for event in events if isinstance(event, FrameDone)] == ["10"]
    assert not any("in full" in event.text for event in events if isinstance(event, Noted))
    return run


def errors(run):
    meshes = (trimesh.load(path, process=False) for path in run.frame_meshes.values())
    return [np.abs(np.linalg.norm(each.vertices - centre(n), axis=1) - RADIUS).mean() for n, each in enumerate(meshes)]


def test_each_frame_follows_the_one_before(finished):
    assert list(finished.frame_meshes) == NAMES
    first, *later = errors(finished)
    assert first < 6 and max(later) < 1.5 * first  # it moves by 18 between frames
    (latest,) = map(fastsurf.load_run, (finished.folder / ".fastsurf-frames").iterdir())
    tracked = latest.settings.scene.to_scene
    assert np.abs(tracked[:3] @ [*CENTRE, 1] - centre(2)).max() < 2 and np.abs(tracked - motion(2))[:3, :3].max() < 0.04


def test_a_deleted_frame_is_made_again_in_full(finished, tmp_path):
    folder, events = shutil.copytree(finished.folder, tmp_path / "run"), []
    shutil.rmtree(folder / ".fastsurf-frames")
    (folder / "meshes/10.ply").unlink()
    *_, last = errors(fastsurf.resume(folder, events.append))
    assert last < 1.25  # a quarter of a pixel; it moves by 18 between frames
    assert any("10 is trained in full" in getattr(event, "text", "") for event in events)


def test_a_sequence_renders_as_a_video(finished, tmp_path):
    assert main(["render", str(finished.folder), "--views", "0", "--side", "75", "--out", str(tmp_path)]) == 0
    with av.open(tmp_path / "sequence.mp4") as video:
        frames = [frame.to_ndarray(format="rgb24")[:, :75].astype(int) for frame in video.decode()]
    middles = [np.argwhere(frame.max(-1) > 60).mean(0) for frame in frames]
    assert len(frames) == 3 and np.linalg.norm(middles[2] - middles[0]) > 2


def test_overwriting_removes_the_frames_and_keeps_the_users_meshes(finished, ball_scene, train, tmp_path):
    folder = shutil.copytree(finished.folder, tmp_path / "run")
    (folder / "meshes/mine.ply").write_text("mine")
    assert not train(ball_scene, folder, overwrite=True).frame_meshes
    assert [path.name for path in folder.glob("meshes/*.ply")] == ["mine.ply"]


def test_neus2s_layout_gives_each_frame_its_own_photographs(ball_scene, tmp_path):
    ball = fastsurf.load_scene(ball_scene)
    (tmp_path / "train").mkdir()
    for name, prefix in (("000280", ""), ("000281", "../")):
        shutil.copytree(ball_scene / "image", tmp_path / "images" / name)
        frames = [
            {
                "file_path": f"{prefix}images/{name}/{view:03}.png",
                "transform_matrix": np.r_[np.c_[rotation.T, (place - CENTRE) / 200], [[0, 0, 0, 1]]].tolist(),
                "intrinsic_matrix": np.pad(lens, (0, 1)).tolist(),
            }
            for view, (lens, rotation, place) in enumerate(zip(*Calibration.of(ball.projections), strict=True))
        ]
        top = {"from_na": True, "w": 80, "h": 60, "scale": 0.5, "frames": frames}
        (tmp_path / f"train/transform_{name}.json").write_text(json.dumps(top))
    assert list(frames_of(SceneSettings(source=str(tmp_path)))) == ["000280", "000281"]
    for frame, name in ((None, "000280"), ("000281", "000281")):
        scene = fastsurf.scene.load(SceneSettings(source=str(tmp_path), frame=frame))
        assert len(scene.names) == 16 and {each.path.resolve().parent.name for each in scene.photographs} == {name}
    with pytest.raises(FastsurfError, match="from '000280' to '000281'"):
        fastsurf.scene.load(SceneSettings(source=str(tmp_path), frame="3"))


def test_other_numbered_folders_are_no_sequence(ball_scene, tmp_path):
    for name in ("1", "2"):
        shutil.copytree(ball_scene / "image", tmp_path / "rounds" / name)
        shutil.copytree(ball_scene, tmp_path / "dtu" / f"scan{name}")
    assert not any(frames_of(SceneSettings(source=str(tmp_path / name))) for name in ("rounds", "dtu"))


def test_the_moving_demo_stays_in_its_sphere_and_lets_go_of_its_ball():
    first, last = (demo.subject("demo/moving", name) for name in ("000", "029"))
    for subject, is_held in ((first, True), (last, False)):
        *body, ball = subject.solid.parts
        place = torch.tensor([ball.centre])
        assert (min(part.level(place) for part in body) < ball.radius) == is_held
        assert place.norm() + ball.radius < demo.SPHERE.radius
        assert subject.at_rest(place)[0].tolist() == pytest.approx([0, -58, 16], abs=1e-3)
