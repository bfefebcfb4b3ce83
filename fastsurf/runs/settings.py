"""A run's settings: a preset, then the user's file, then their overrides."""

from importlib import resources
from pathlib import Path
from typing import Annotated

import yaml
from pydantic import Field, PositiveFloat, PositiveInt, SerializeAsAny, create_model

from fastsurf.config import Settings, Tree, merged, read_yaml, validated
from fastsurf.errors import FastsurfError
from fastsurf.estimators import DEFAULT_METHOD, EstimatorSettings, estimator_type
from fastsurf.ops import choose
from fastsurf.render.model import ModelSettings
from fastsurf.scene import SceneSettings
from fastsurf.training.trainer import TrainSettings

DEFAULT_PRESET = "fast"
PRESETS = Path(str(resources.files("fastsurf.presets")))


class MeshSettings(Settings):
    resolution: Annotated[int, Field(ge=16, le=2048)]
    keep_unseen: bool = False


class RunSettings(ModelSettings):
    estimator: SerializeAsAny[EstimatorSettings]
    preset: str
    scene: SceneSettings
    backend: str = "auto"
    device: str = "auto"
    seed: Annotated[int, Field(ge=0, lt=2**63)] = 0
    steps: PositiveInt
    minutes: PositiveFloat | None = None  # if set, the schedules follow the clock and `steps` is unused
    train: TrainSettings
    mesh: MeshSettings

    def to_yaml(self) -> str:
        return yaml.safe_dump(
            self.model_dump(mode="json"), sort_keys=False, default_flow_style=None, allow_unicode=True
        )


def presets() -> list[str]:
    return sorted(path.stem for path in PRESETS.glob("*.yaml"))


def resolve(*layers: Tree) -> RunSettings:
    """Later layers win, and the preset that they name fills in the rest."""
    given = merged(*({"minutes": None} | layer if "steps" in layer else layer for layer in layers))
    chosen = {"method": given.get("method", DEFAULT_METHOD), "preset": given.get("preset", DEFAULT_PRESET)}
    if "scene" not in given:
        raise FastsurfError("No scene was given. Try --scene demo.")
    on_gpu = choose(str(given.get("backend", "auto")), str(given.get("device", "auto"))).device.type == "cuda"
    return from_tree(merged(_preset(chosen["preset"], chosen["method"], on_gpu), chosen, given))


def from_tree(tree: Tree) -> RunSettings:
    estimator = estimator_type(tree["method"]).settings_type
    return validated(create_model("RunSettings", __base__=RunSettings, estimator=(estimator, ...)), tree)


def _preset(name: str, method: str, on_gpu: bool) -> Tree:
    if name not in presets():
        raise FastsurfError(f"Unknown preset '{name}'. Choose from {', '.join(presets())}.")
    tree = read_yaml(PRESETS / f"{name}.yaml")
    base = _preset(tree.pop("extends"), method, on_gpu) if "extends" in tree else {}
    for_method = tree.pop("methods", {}).get(str(method), {})
    for_gpu = tree.pop("on_gpu", {})
    return merged(base, tree, for_method, for_gpu if on_gpu else {})
