"""Where a run's results lie in the user's frame, if that is not the frame of its scene."""

from pathlib import Path
from typing import Annotated

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, PositiveFloat

from fastsurf.errors import FastsurfError
from fastsurf.runs.writing import write_atomically
from fastsurf.scene.similarity import Similarity

Vector = tuple[float, float, float]
Millimetres = Annotated[float, Field(ge=1e-6, le=1e9)]


class Placement(BaseModel):
    """What placement.json holds. A point x of the unit sphere's frame lies at scale × rotation x + translation."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    scale: PositiveFloat
    rotation: tuple[Vector, Vector, Vector]
    translation: Vector
    up: Vector  # in the unit sphere's frame
    stands: bool = False  # whether z is up, and the object rests on z = 0
    scaled_by: str | None = None  # what the millimetres were measured from, if the units are millimetres
    scale_error: float | None = None  # one standard deviation, as a share of the scale

    @classmethod
    def of(cls, frame: Similarity, up: np.ndarray | None = None) -> "Placement":
        """With no `up`, the object stands in that frame."""
        vectors = {"rotation": frame.rotation, "translation": frame.translation}
        vectors["up"] = frame.rotation[2] if up is None else up
        return cls(scale=frame.scale, stands=up is None, **{name: each.tolist() for name, each in vectors.items()})

    def in_millimetres(self, length: float, millimetres: float, by: str | None, error: float | None) -> "Placement":
        """Scaled about the user's origin, so that `length` in the unit sphere's frame becomes so many millimetres."""
        frame = self.frame.scaled(millimetres / (length * self.scale))
        scaled = {"scale": frame.scale, "translation": tuple(frame.translation.tolist())}
        return self.model_copy(update=scaled | {"scaled_by": by, "scale_error": error})

    @property
    def frame(self) -> Similarity:
        return Similarity(self.scale, np.array(self.rotation), np.array(self.translation))

    def write(self, path: Path) -> None:
        write_atomically(path, self.model_dump_json(indent=2).encode())

    @classmethod
    def read(cls, path: Path) -> "Placement":
        try:
            return cls.model_validate_json(path.read_bytes())
        except ValueError as error:
            raise FastsurfError(
                f"{path} is damaged. Delete it with the run's mesh.ply and cameras/, and resume the run."
            ) from error
