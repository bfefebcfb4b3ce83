"""A run on disk."""

import json
from pathlib import Path
from typing import Any

from trimesh import Trimesh

from fastsurf.config import validated
from fastsurf.errors import FastsurfError
from fastsurf.ops import using_backend
from fastsurf.render.model import Model
from fastsurf.render.surface import surface_mesh
from fastsurf.runs import files
from fastsurf.runs.checkpoint import Checkpoint
from fastsurf.runs.settings import MeshSettings


class Run:
    """Needs only its folder: neither the photographs nor the backend that trained it."""

    def __init__(self, folder: Path) -> None:
        if not (folder / files.CHECKPOINT).is_file():
            raise FastsurfError(f"{folder} is not a run's folder: it has no {files.CHECKPOINT}.")
        self.folder, self.mesh_path = folder, folder / files.MESH
        self.checkpoint = Checkpoint.read(folder / files.CHECKPOINT)
        self.settings = self.checkpoint.settings

    @property
    def metrics(self) -> dict[str, Any]:
        return json.loads((self.folder / files.METRICS).read_bytes())

    def mesh(
        self,
        resolution: int | None = None,
        keep_unseen: bool | None = None,
        backend: str = "auto",
        device: str = "auto",
    ) -> Trimesh:
        """The surface with vertex colours, in the scene's own frame and units. Defaults are the run's."""
        given = {"resolution": resolution, "keep_unseen": keep_unseen}
        wanted = self.settings.mesh.model_dump() | {key: value for key, value in given.items() if value is not None}
        settings, stored = validated(MeshSettings, wanted), self.checkpoint
        with using_backend(backend, device) as ops:
            cameras, frames = (stored.tensors[name].to(ops.device) for name in ("cameras", "frames"))
            model = Model(self.settings, len(cameras), stored.masked, ops)
            model.load_state_dict(stored.under("model."))
            model.advance(stored.position.progress)
            mesh = surface_mesh(model, cameras, frames, settings.resolution, settings.keep_unseen)
        mesh.vertices = stored.sphere.to_user(mesh.vertices)
        return mesh
