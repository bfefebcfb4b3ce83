"""From a method's name to its estimator: a file in this package, an entry point, or an import path."""

import pkgutil
import sys
from importlib.machinery import PathFinder
from importlib.metadata import entry_points
from importlib.util import find_spec
from pathlib import Path

from fastsurf.errors import FastsurfError
from fastsurf.estimators.base import Estimator

DEFAULT_METHOD = "unisurf"
ENTRY_POINT_GROUP = "fastsurf.estimators"
NOT_METHODS = ("base", "distance", "registry")


def methods() -> list[str]:
    return list(_import_paths())


def estimator_type(method: str) -> type[Estimator]:
    path = _import_paths().get(method)
    if not path:
        module, _, name = method.rpartition(":" if ":" in method else ".")
        if not all(part.isidentifier() for part in (*module.split("."), name)):
            raise FastsurfError(
                f"Unknown method '{method}'. Choose from {', '.join(methods())}, or name your own as module:Class."
            )
        if module not in sys.modules and not _is_written_for_fastsurf(module):
            raise FastsurfError(
                f"The method '{method}' needs a module {module} that imports fastsurf, and Python's path has none. "
                "Install it, or add its folder to PYTHONPATH."
            )
        path = f"{module}:{name}"
    try:
        found = pkgutil.resolve_name(path)
    except (ImportError, AttributeError) as error:
        raise FastsurfError(f"The method '{method}' cannot be loaded: {error}.") from error
    if not (isinstance(found, type) and issubclass(found, Estimator)):
        raise FastsurfError(f"The method '{method}' is not a subclass of fastsurf.estimators.Estimator.")
    if found.__abstractmethods__:
        raise FastsurfError(f"The method '{method}' lacks {', '.join(sorted(found.__abstractmethods__))}.")
    return found


def _import_paths() -> dict[str, str]:
    own = (module.name for module in pkgutil.iter_modules([str(Path(__file__).parent)]))
    built_in = {name: f"{__package__}.{name}:{name.capitalize()}" for name in own if name not in NOT_METHODS}
    installed = {entry.name: entry.value for entry in entry_points(group=ENTRY_POINT_GROUP)}
    return built_in | {name: path for name, path in installed.items() if name not in built_in}


def _is_written_for_fastsurf(module: str) -> bool:
    """Checked without importing, since the name may come from a stranger's checkpoint or config."""
    top, *inner = module.split(".")
    spec = find_spec(top)
    for name in inner:
        spec = spec and PathFinder.find_spec(name, list(spec.submodule_search_locations or []))
    source = Path(spec.origin) if spec and spec.has_location and spec.origin else None
    return bool(source and source.stem != "__main__" and b"fastsurf" in source.read_bytes())
