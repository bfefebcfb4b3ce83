"""A run on disk."""

import json
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from trimesh import Trimesh

from fastsurf.config import validated
from fastsurf.errors import FastsurfError
from fastsurf.export.finish import Finish, finished_mesh
from fastsurf.mesh.clean import Extent
from fastsurf.mesh.picture import Viewpoint
from fastsurf.ops import Backend, using_backend
from fastsurf.ops.cameras import Cameras
from fastsurf.render.model import Model, SceneProperties
from fastsurf.render.surface import TrainedSurface
from fastsurf.runs import files
from fastsurf.runs.checkpoint import Checkpoint
from fastsurf.runs.events import Reporter
from fastsurf.runs.labels import LearnedLabels
from fastsurf.runs.placement import Placement
from fastsurf.runs.refined import RefinedSurface
from fastsurf.runs.reloading import reload_scene, reloaded_photographs
from fastsurf.runs.settings import MeshSettings
from fastsurf.scene import Photograph, Scene
from fastsurf.scene.close_ups import CloseUps
from fastsurf.scene.similarity import Similarity
from fastsurf.sfm import FoundCameras
from fastsurf.state import prefixed
from fastsurf.texture.blending import Photographed
from fastsurf.texture.palette import Palette


class Run:
    """Needs only its folder: neither the photographs nor the backend that trained it."""

    def __init__(self, folder: Path) -> None:
        files.refuse_unless_run(folder)
        self.folder = folder
        self.mesh_path = folder / files.MESH
        self.report_path = folder / files.REPORT
        self.checkpoint = Checkpoint.read(folder / files.CHECKPOINT)
        self.settings = self.checkpoint.settings
        self._absolute_folder = folder.absolute()
        self._models: dict[tuple[str, str], Model] = {}

    def __reduce__(self) -> tuple[type["Run"], tuple[Path]]:
        """A run is pickled as its folder, so that a worker process can return it."""
        return Run, (self._absolute_folder,)

    @property
    def metrics(self) -> dict[str, Any]:
        if not (self.folder / files.METRICS).is_file():
            raise FastsurfError(f"{self.folder} has no {files.METRICS} yet. Resume the run to finish it.")
        return json.loads((self.folder / files.METRICS).read_bytes())

    @property
    def placement(self) -> Placement:
        """How its results lie in the user's frame, which is the scene's own unless the run was stood up or scaled."""
        if (path := self._absolute_folder / files.PLACEMENT).is_file():
            return Placement.read(path)
        return Placement.of(Similarity.of(self.checkpoint.scene.sphere), np.array(self.checkpoint.scene.up))

    @property
    def frame(self) -> Similarity:
        """From the unit sphere's frame to the user's, which is that of mesh.ply and of the cameras' folder."""
        return self.placement.frame

    @property
    def up(self) -> np.ndarray:
        """[3] in the unit sphere's frame."""
        return np.array(self.placement.up)

    @property
    def training_cameras(self) -> Cameras:
        """[V] in the unit sphere's frame, as training left them."""
        return Cameras(self.checkpoint.tensors["refinement.cameras"])

    @cached_property
    def refined(self) -> RefinedSurface | None:
        """What the refine stage left, if it has run."""
        path = self._absolute_folder / files.REFINED
        return RefinedSurface.read(path) if path.is_file() else None

    @property
    def labels(self) -> LearnedLabels | None:
        path = self._absolute_folder / files.LABELS
        return LearnedLabels.read(path) if path.is_file() else None

    @property
    def frame_meshes(self) -> dict[str, Path]:
        """For a sequence, the mesh of each frame that is done, by its name and in order."""
        return files.frame_meshes(self.folder)

    @property
    def cameras(self) -> Cameras:
        """[V] in the unit sphere's frame: those of the training views, as the last stage left them."""
        return self.refined.cameras if self.refined else self.training_cameras

    @property
    def used_views(self) -> list[int]:
        """The numbers of the training views, without those that were dropped."""
        return self.checkpoint.tensors["sampler.usable_views"].nonzero()[:, 0].tolist()

    @property
    def dropped_views(self) -> list[str]:
        """The names of those that matched no others, which camera refinement left out."""
        usable = self.checkpoint.tensors["sampler.usable_views"].tolist()
        return [name for name, is_usable in zip(self.checkpoint.scene.names, usable, strict=False) if not is_usable]

    @property
    def given_cameras(self) -> Cameras:
        """Those of the training views and then of the held-out ones, as the scene gave them."""
        return self.checkpoint.given_cameras

    @property
    def viewpoint(self) -> Viewpoint:
        """In the unit sphere's frame, from the camera that is nearest to the cameras' mean direction."""
        centres = self.training_cameras.centres.numpy()
        towards = centres[(centres @ centres.mean(0) / np.linalg.norm(centres, axis=1).clip(1e-9)).argmax()]
        return Viewpoint(self.up, towards)

    def mesh(
        self,
        resolution: int | None = None,
        keep_unseen: bool | None = None,
        backend: str = "auto",
        device: str = "auto",
        *,
        unrefined: bool = False,
        scene: str | Path | None = None,
        **finish: Any,
    ) -> Trimesh:
        """The coloured surface, in the frame and units of mesh.ply. Defaults are the run's.

        It is the field's own if it is to be `unrefined`, or to have a `resolution` or `keep_unseen` of its own.
        `finish` may hold `faces`, `texture`, `texture_size`, `solid`, `drop_ground`, `label` and `size`, as
        `fastsurf mesh` has them. A texture is taken from the photographs, whose new place is `scene`. If they are
        gone, `metadata["notes"]` says so.
        """
        given = {"resolution": resolution, "keep_unseen": keep_unseen}
        wanted = self.settings.mesh.model_dump() | {key: value for key, value in given.items() if value is not None}
        settings, asked = validated(MeshSettings, wanted), validated(Finish, finish)
        asked.check()
        labels = self.labels
        if asked.label is not None:
            asked = asked.model_copy(update={"label": str(self._required_labels().number_of(asked.label))})
        refined = None if unrefined or settings != self.settings.mesh else self.refined
        stored = refined.colours if refined else None
        notes, photographs = [], None
        with ExitStack() as stack:
            try:
                photographs = stack.enter_context(self._photographs(scene)) if asked.texture else None
            except FastsurfError as error:
                if scene:
                    raise
                origin = "the field" if stored is None else "the colours stored in the run"
                notes.append(f"{error} Without the photographs the texture comes from {origin}, and is less sharp.")
            surface = stack.enter_context(self.surface(backend, device))
            assert settings.resolution
            if refined:
                mesh = Trimesh(refined.vertices, refined.faces, process=False)
            else:
                mesh = surface.mesh(settings.resolution, settings.keep_unseen)
            mesh.metadata["notes"], ops = notes, surface.model.backend
            photographed = self.photographed(ops, mesh, self.close_ups(photographs, mesh)) if photographs else None
            palette = Palette(mesh, surface.colour, stored, photographed)
            classify = partial(surface.label, labels.head) if labels else None
            return finished_mesh(
                palette, surface.level, asked, settings.resolution, self.frame, self.up, self.placement.stands, classify
            )

    def close_ups(self, photographs: list[Photograph], mesh: Trimesh) -> CloseUps:
        """Of a mesh in the unit sphere's frame, in the training views."""
        return CloseUps.around(mesh.vertices, photographs, self.cameras, self.checkpoint.frames[:, 1:].numpy())

    def photographed(self, ops: Backend, mesh: Trimesh, close_ups: CloseUps) -> Photographed:
        return Photographed(ops, mesh, close_ups, self.cameras, self.used_views)

    def level(self, points: ArrayLike) -> np.ndarray:
        """[...] at points [..., 3] in the mesh's frame: zero on the surface and positive outside."""
        with self.surface() as surface:
            return surface.level(self._inside(points)) * np.float32(self.frame.scale)

    def normal(self, points: ArrayLike) -> np.ndarray:
        """[..., 3], of unit length and pointing outward."""
        with self.surface() as surface:
            return surface.normal(self._inside(points)) @ self.frame.rotation.T.astype(np.float32)

    def colour(self, points: ArrayLike) -> np.ndarray:
        """[..., 3] from 0 to 1, as the cameras that face each point saw it."""
        with self.surface() as surface:
            return surface.colour(self._inside(points))

    def label(self, points: ArrayLike) -> np.ndarray:
        """[...] uint8, the class number at points on or near the surface."""
        with self.surface() as surface:
            return surface.label(self._required_labels().head, self._inside(points))

    @contextmanager
    def surface(self, backend: str = "auto", device: str = "auto") -> Iterator[TrainedSurface]:
        """The trained model, in the unit sphere's frame."""
        stored, views = self.checkpoint, len(self.training_cameras)
        with using_backend(self.settings.backend_for(backend), device) as ops:
            if not (model := self._models.get((backend, device))):
                properties = SceneProperties.of(self.given_cameras[:views], stored.scene.masked, stored.scene.room)
                model = Model(self.settings, properties, ops)
                stored.restore(prefixed("model", model.state()))
                model.advance(stored.position.progress)
                model.expire_grid()
                self._models[backend, device] = model
            yield TrainedSurface(
                model, self.training_cameras.to(ops.device), stored.frames[:views].to(ops.device), self._extent
            )

    def scene(self, source: str | None = None) -> Scene:
        """The scene that the run was trained on, from its old place or from `source`."""
        return reload_scene(self.folder, self.checkpoint, source, Reporter("field"))

    def in_unit_sphere(self, mesh: Trimesh) -> Trimesh:
        """A mesh of this run in the unit sphere's frame, without its colours."""
        return Trimesh(self.frame.from_user(np.asarray(mesh.vertices)), mesh.faces, process=False)

    def in_scene_frame(self, mesh: Trimesh) -> Trimesh:
        """A mesh of this run, where the scene's own reference lies. Found cameras give a scene no frame of its own."""
        if (self.folder / files.FOUND_CAMERAS).is_file() or not (self.folder / files.PLACEMENT).is_file():
            return mesh
        return Trimesh(
            self.checkpoint.scene.sphere.to_user(self.frame.from_user(mesh.vertices)), mesh.faces, process=False
        )

    def _photographs(self, source: str | Path | None) -> AbstractContextManager[list[Photograph]]:
        checksum = int(self.refined.checksum[0]) if self.refined and self.refined.checksum is not None else None
        return reloaded_photographs(self._absolute_folder, self.checkpoint, str(source) if source else None, checksum)

    @cached_property
    def _extent(self) -> Extent:
        decisions, sphere = self.checkpoint.scene.decisions, self.checkpoint.scene.sphere
        if decisions.is_region:
            found = FoundCameras.read(self._absolute_folder / files.FOUND_CAMERAS)
            return Extent(points=sphere.from_user(np.array(found.points)))
        if not decisions.support:
            return Extent(decisions.found_masks is not None)
        normal, offset = np.array(decisions.support[:3]), decisions.support[3]
        return Extent(True, np.r_[normal, (offset - normal @ sphere.centre) / sphere.radius])

    def _required_labels(self) -> LearnedLabels:
        if not (labels := self.labels):
            raise FastsurfError(f"{self.folder} has no labels. Give its scene a labels folder, and resume the run.")
        return labels

    def _inside(self, points: ArrayLike) -> np.ndarray:
        try:
            given = np.asarray(points, float)
        except (TypeError, ValueError) as error:
            raise FastsurfError(f"Expected finite points of shape [..., 3]: {error}") from error
        given = given.reshape(0, 3) if given.shape == (0,) else given  # an empty list
        if given.shape[-1:] != (3,) or not np.isfinite(given).all():
            raise FastsurfError(f"Expected finite points of shape [..., 3], and got shape {list(given.shape)}.")
        return self.frame.from_user(given)
