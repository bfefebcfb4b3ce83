"""The one exception for faults that the user can mend."""

from importlib.util import find_spec


class FastsurfError(Exception):
    """Names its cause in plain words, so the command line prints it without a traceback."""


def need(extra: str, purpose: str, *modules: str) -> None:
    """Refuses, before any work, if an extra's modules are missing."""
    if missing := [module for module in modules if not find_spec(module)]:
        raise FastsurfError(f"{purpose} needs {' and '.join(missing)}. Run: pip install 'fastsurf[{extra}]'")
