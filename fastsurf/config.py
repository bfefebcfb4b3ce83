"""YAML and overrides into frozen, checked settings. Each part declares its own beside its code."""

import difflib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any, TypeVar

import yaml
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, NonNegativeFloat, PositiveFloat, ValidationError

from fastsurf.errors import FastsurfError

Tree = dict[str, Any]


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True)


S = TypeVar("S", bound=Settings)

# A schedule is one value, or several that are evenly spaced over the run.
_AS_LIST = BeforeValidator(lambda value: value if isinstance(value, list | tuple) else [value])
Schedule = Annotated[tuple[NonNegativeFloat, ...], _AS_LIST, Field(min_length=1)]
PositiveSchedule = Annotated[tuple[PositiveFloat, ...], _AS_LIST, Field(min_length=1)]


def scheduled(schedule: tuple[float, ...], progress: float) -> float:
    """The value at a fraction of the run: geometric between neighbours, or linear where one is zero."""
    position = min(max(progress, 0.0), 1.0) * (len(schedule) - 1)
    index = int(position)
    start, end, share = schedule[index], schedule[min(index + 1, len(schedule) - 1)], position - index
    return start * (end / start) ** share if start and end else start + (end - start) * share


def read_yaml(path: Path) -> Tree:
    try:
        tree = yaml.safe_load(path.read_bytes())
    except yaml.YAMLError as error:
        raise FastsurfError(f"{path} is not valid YAML: {error}") from error
    if not isinstance(tree, dict | None):
        raise FastsurfError(f"{path} should hold lines of 'key: value'.")
    return tree or {}


def parse_assignment(text: str) -> tuple[str, object]:
    key, equals, value = text.partition("=")
    if not equals or not key.strip():
        raise FastsurfError(f"'{text}' should have the form key=value, as in field.levels=12.")
    try:
        return key.strip(), yaml.safe_load(value)
    except yaml.YAMLError as error:
        raise FastsurfError(f"The value in '{text}' is not valid YAML.") from error


def nested(dotted_key: str, value: object) -> Tree:
    """`a.b` and 1 as {"a": {"b": 1}}."""
    first, _, rest = dotted_key.partition(".")
    return {first: nested(rest, value) if rest else value}


def merged(*trees: Mapping[str, Any]) -> Tree:
    """Later trees win, key by key."""
    result: Tree = {}
    for tree in trees:
        for key, value in tree.items():
            both_nested = isinstance(value, dict) and isinstance(result.get(key), dict)
            result[key] = merged(result[key], value) if both_nested else value
    return result


def validated(settings: type[S], tree: Mapping[str, Any]) -> S:
    try:
        return settings.model_validate(tree)
    except ValidationError as error:
        fault = error.errors()[0]
        key = ".".join(part for part in fault["loc"] if isinstance(part, str))
        if fault["type"] == "extra_forbidden":
            raise FastsurfError(f"Unknown setting '{key}'. Did you mean '{_nearest_key(settings, key)}'?") from error
        if fault["type"] == "missing":
            raise FastsurfError(f"Setting '{key}' is missing.") from error
        reason = fault["msg"].removeprefix("Value error, ")
        raise FastsurfError(f"Setting '{key}' cannot be {fault['input']!r}. {reason}.") from error


def _nearest_key(settings: type[Settings], key: str) -> str:
    def likeness(known: str) -> float:
        whole = difflib.SequenceMatcher(None, key, known).ratio()
        return whole + difflib.SequenceMatcher(None, key.rpartition(".")[2], known.rpartition(".")[2]).ratio()

    return max(_keys(settings), key=likeness)


def _keys(settings: type[Settings]) -> Iterator[str]:
    for name, field in settings.model_fields.items():
        yield name
        if isinstance(field.annotation, type) and issubclass(field.annotation, Settings):
            yield from (f"{name}.{key}" for key in _keys(field.annotation))
