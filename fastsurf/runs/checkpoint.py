"""The checkpoint: one safetensors file that is enough to mesh or resume a run."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path

from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from fastsurf.errors import FastsurfError
from fastsurf.runs.files import write_atomically
from fastsurf.runs.settings import RunSettings, from_tree
from fastsurf.scene import Sphere
from fastsurf.training.loop import Position

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Checkpoint:
    settings: RunSettings
    position: Position
    sphere: Sphere
    masked: bool
    tensors: dict[str, Tensor]  # the trainer's state, `random_state`, and the scene's `cameras` and `frames`

    def under(self, prefix: str) -> dict[str, Tensor]:
        return {name.removeprefix(prefix): tensor for name, tensor in self.tensors.items() if name.startswith(prefix)}

    def write(self, path: Path) -> None:
        header = {
            "version": FORMAT_VERSION,
            "settings": self.settings.model_dump(mode="json"),
            "position": asdict(self.position),
            "sphere": asdict(self.sphere),
            "masked": self.masked,
        }
        write_atomically(path, save(self.tensors, {"fastsurf": json.dumps(header)}))

    @classmethod
    def read(cls, path: Path) -> "Checkpoint":
        try:
            with safe_open(path, "pt") as file:
                header = json.loads((file.metadata() or {})["fastsurf"])
                tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
        except (SafetensorError, KeyError, ValueError) as error:
            raise FastsurfError(f"{path} is damaged, or is not a fastsurf checkpoint.") from error
        if header["version"] != FORMAT_VERSION:
            raise FastsurfError(f"{path} has format {header['version']}, which needs a newer fastsurf.")
        sphere = Sphere(tuple(header["sphere"]["centre"]), header["sphere"]["radius"])
        return cls(from_tree(header["settings"]), Position(**header["position"]), sphere, header["masked"], tensors)
