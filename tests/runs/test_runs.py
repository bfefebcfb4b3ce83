"""Runs through the Python interface."""

import shutil

import numpy as np
import pytest
import torch
from filelock import FileLock
from safetensors.torch import save_file

import fastsurf
from fastsurf import FastsurfError
from fastsurf.estimators import methods
from fastsurf.runs.events import Stepped
from fastsurf.training import trainer

SMALL = {"train.rays": 128, "field.log2_rows": 12, "field.finest": 64, "march.cells": 24, "mesh.resolution": 48}


def train(scene, out, steps=30, overrides=SMALL, **options):
    return fastsurf.train(scene, device="cpu", steps=steps, overrides=overrides, out=out, **options)


def test_a_moved_run_meshes_on_any_backend_without_its_photographs(scene_copy, tmp_path):
    train(fastsurf.load_scene(scene_copy), tmp_path / "run")
    shutil.rmtree(scene_copy)
    run = fastsurf.load_run((tmp_path / "run").rename(tmp_path / "moved"))
    native, reference = run.mesh(backend="cpu"), run.mesh(backend="reference")
    assert native.area == pytest.approx(reference.area, rel=1e-3)
    assert native.bounds == pytest.approx(reference.bounds, abs=0.01)


def test_the_mesh_depends_on_the_seed_but_not_on_threads(ball_scene, tmp_path):
    meshes, threads = [], torch.get_num_threads()
    for count, seed in [(1, 0), (3, 0), (threads, 1)]:
        torch.set_num_threads(count)
        meshes.append(train(ball_scene, tmp_path / f"{count}-{seed}", seed=seed).mesh_path.read_bytes())
    assert meshes[0] == meshes[1] != meshes[2]


@pytest.mark.parametrize("method", methods())
def test_a_crash_resumes_from_the_last_timed_checkpoint(ball_scene, tmp_path, monkeypatch, method):
    def crash(event):
        if isinstance(event, Stepped) and event.position.step == 41:
            raise ZeroDivisionError

    scene = fastsurf.load_scene(ball_scene, masks="off")
    unbroken = train(scene, tmp_path / "unbroken", 80, method=method)
    monkeypatch.setattr("fastsurf.runs.job.SAVE_EVERY_SECONDS", -1)
    with pytest.raises(ZeroDivisionError):
        train(scene, tmp_path / "broken", 80, method=method, watch=crash)
    assert fastsurf.load_run(tmp_path / "broken").checkpoint.position.step == 40
    assert fastsurf.resume(tmp_path / "broken").mesh_path.read_bytes() == unbroken.mesh_path.read_bytes()


def test_a_run_resumes_on_another_backend(ball_scene, tmp_path):
    def stop(event):
        if isinstance(event, Stepped):
            raise ZeroDivisionError

    with pytest.raises(ZeroDivisionError):
        train(ball_scene, tmp_path, 3, backend="cpu", watch=stop)
    run = fastsurf.resume(tmp_path, backend="reference")
    assert (run.settings.backend, run.metrics["steps"]) == ("reference", 3)


def test_replayed_steps_learn_from_new_batches_and_hold_the_schedules(ball_scene, tmp_path, monkeypatch):
    updates, update = [], trainer.Trainer.update

    def recorded(self, step, progress):
        updates.append((progress, update(self, step, progress)))
        return updates[-1][1]

    monkeypatch.setattr(trainer.Trainer, "update", recorded)
    monkeypatch.setattr("fastsurf.ops.Backend.replayable", lambda self, work, generator: work)
    train(ball_scene, tmp_path, 8)
    assert [progress for progress, _ in updates] == [0] * 4 + [0.5] * 4
    assert len({loss.item() for _, loss in updates}) == 8


def test_resuming_on_a_changed_scene_is_refused(scene_copy, tmp_path):
    train(scene_copy, tmp_path / "run", 2)
    shutil.rmtree(scene_copy / "mask")
    with pytest.raises(FastsurfError, match="changed since"):
        fastsurf.resume(tmp_path / "run")


def test_two_runs_cannot_share_a_folder(ball_scene, tmp_path):
    with FileLock(tmp_path / ".lock"), pytest.raises(FastsurfError, match="Another process"):
        train(ball_scene, tmp_path, overwrite=True)


def test_a_lasting_nan_stops_the_run_and_keeps_a_good_checkpoint(ball_scene, tmp_path, monkeypatch):
    monkeypatch.setattr(trainer, "mask_errors", lambda *_: torch.tensor(torch.nan))
    with pytest.raises(FastsurfError, match="became NaN"):
        train(ball_scene, tmp_path)
    assert fastsurf.load_run(tmp_path).checkpoint.tensors["model.field.table"].isfinite().all()


@pytest.mark.parametrize("method", methods())
def test_batches_that_hit_nothing_have_a_finite_loss_and_an_empty_mesh_is_an_error(ball_scene, tmp_path, method):
    losses = []
    empty = SMALL | {"field.start_radius": 0, "train.rays": 1}
    with pytest.raises(FastsurfError, match="No surface was found"):
        train(
            ball_scene, tmp_path, 2, empty, method=method, watch=lambda e: isinstance(e, Stepped) and losses.append(e)
        )
    assert len(losses) == 2 and all(0 <= event.position.loss < np.inf for event in losses)
    assert not (tmp_path / "mesh.ply").exists()


def test_damaged_and_foreign_checkpoints_are_named(ball_scene, tmp_path):
    path = train(ball_scene, tmp_path, 2).folder / "checkpoint.safetensors"
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(FastsurfError, match="damaged"):
        fastsurf.load_run(tmp_path)
    save_file({"weight": torch.zeros(1)}, path)
    with pytest.raises(FastsurfError, match="not a fastsurf checkpoint"):
        fastsurf.load_run(tmp_path)
