"""The whole job: train into a folder, with checkpoints, then write the preview, mesh and metrics."""

import json
import time
from dataclasses import asdict
from pathlib import Path

import imageio.v3 as iio
import torch

from fastsurf.errors import FastsurfError
from fastsurf.ops import Backend, choose, using_backend
from fastsurf.render.model import Model
from fastsurf.render.preview import preview
from fastsurf.runs import files
from fastsurf.runs.checkpoint import Checkpoint
from fastsurf.runs.events import Meshing, Started, Stepped, Watcher
from fastsurf.runs.interrupts import deferred_interrupts
from fastsurf.runs.run import Run
from fastsurf.runs.settings import RunSettings
from fastsurf.scene import Scene, load
from fastsurf.training.loop import Position, train_steps
from fastsurf.training.trainer import Trainer

SAVE_EVERY_SECONDS = 30


def start(settings: RunSettings, scene: Scene | None, folder: Path, overwrite: bool, watch: Watcher) -> Run:
    if not overwrite:
        files.refuse_if_taken(folder)
    scene = scene or load(settings.scene)
    settings = settings.model_copy(update={"scene": scene.settings})
    with using_backend(settings.backend, settings.device) as backend, files.claimed(folder):
        trainer = new_trainer(settings, scene, backend)
        if not overwrite:
            files.refuse_if_taken(folder)  # another run may have ended here while the scene loaded
        for name in files.RUN_FILES:
            (folder / name).unlink(missing_ok=True)
        files.write_atomically(folder / files.CONFIG, settings.to_yaml().encode())
        _checkpoint(trainer, settings, scene, Position()).write(folder / files.CHECKPOINT)
        _train(trainer, settings, scene, Position(), folder, watch)
    return _finish(Run(folder), settings, watch)


def resume(folder: Path, watch: Watcher, backend_name: str | None, device: str | None) -> Run:
    stored = Run(folder).checkpoint
    settings = stored.settings
    if backend_name or device:  # the stored half of the pair might not suit the new half
        settings = settings.model_copy(update={"backend": backend_name or "auto", "device": device or "auto"})
    scene = load(settings.scene)
    cameras, frames = stored.tensors["cameras"], stored.tensors["frames"]
    same_views = frames.equal(scene.photos.frames) and cameras.allclose(scene.photos.cameras, rtol=1e-4, atol=1e-4)
    if not same_views or stored.masked != scene.masked:
        raise FastsurfError(f"The cameras, sizes or masks of {settings.scene.source} have changed since the run began.")
    with using_backend(settings.backend, settings.device) as backend, files.claimed(folder):
        trainer = new_trainer(settings, scene, backend)
        trainer.load_state_dict({name: stored.tensors[name] for name in trainer.state_dict()})
        if stored.tensors["random_state"].shape == trainer.generator.get_state().shape:  # it differs between devices
            trainer.generator.set_state(stored.tensors["random_state"])
        files.write_atomically(folder / files.CONFIG, settings.to_yaml().encode())
        _train(trainer, settings, scene, stored.position, folder, watch)
    return _finish(Run(folder), settings, watch)


def new_trainer(settings: RunSettings, scene: Scene, backend: Backend) -> Trainer:
    model = Model(settings, len(scene.photos.frames), scene.masked, backend, settings.seed)
    return Trainer(settings.train, model, backend.hold(scene.photos), settings.seed)


def _train(
    trainer: Trainer, settings: RunSettings, scene: Scene, begin: Position, folder: Path, watch: Watcher
) -> None:
    budget = f"{settings.minutes:g} minutes" if settings.minutes else f"{settings.steps} steps"
    summary = scene.summary | {"Method": f"{settings.method}, preset {settings.preset}, {budget}"}
    summary["Backend"] = trainer.model.backend.describe()
    if notice := choose(settings.backend, settings.device).notice:
        summary["Notice"] = notice
    saved = begin
    with deferred_interrupts() as interrupted:
        watch(Started(summary, begin))
        for position in train_steps(trainer, begin, settings.steps, settings.minutes):
            watch(Stepped(position))
            stopping = interrupted.is_set()
            if stopping or position.progress == 1 or position.seconds - saved.seconds > SAVE_EVERY_SECONDS:
                _checkpoint(trainer, settings, scene, position).write(folder / files.CHECKPOINT)
                saved = position
            if stopping:
                raise KeyboardInterrupt
    trainer.model.advance(1.0)
    picture = preview(trainer.model, trainer.pixels.photos, view=len(scene.photos.frames) // 2)
    files.write_atomically(folder / files.PREVIEW, iio.imwrite("<bytes>", picture, extension=".png"))


def _checkpoint(trainer: Trainer, settings: RunSettings, scene: Scene, position: Position) -> Checkpoint:
    tensors: dict[str, torch.Tensor] = dict(trainer.state_dict(), random_state=trainer.generator.get_state())
    tensors |= {"cameras": scene.photos.cameras, "frames": scene.photos.frames}
    return Checkpoint(settings, position, scene.sphere, scene.masked, tensors)


def _finish(run: Run, settings: RunSettings, watch: Watcher) -> Run:
    watch(Meshing(settings.mesh.resolution))
    began = time.monotonic()
    mesh = run.mesh(backend=settings.backend, device=settings.device)
    files.write_mesh(mesh, run.mesh_path)
    position = run.checkpoint.position
    metrics = {
        "steps": position.step,
        "loss": position.loss,
        "training_seconds": position.seconds,
        "meshing_seconds": time.monotonic() - began,
        "masks": run.checkpoint.masked,
        "sphere": asdict(run.checkpoint.sphere),
        "vertices": len(mesh.vertices),
        "faces": len(mesh.faces),
        "unseen_share": mesh.metadata["unseen_share"],
    }
    files.write_atomically(run.folder / files.METRICS, json.dumps(metrics, indent=2).encode())
    return run
