"""One file for each surface-to-weight rule. The file's name is the method's."""

import importlib
import pkgutil

from fastsurf.errors import FastsurfError
from fastsurf.estimators.base import Estimator, EstimatorSettings, Surface

__all__ = ["DEFAULT_METHOD", "Estimator", "EstimatorSettings", "Surface", "estimator_type", "methods"]

DEFAULT_METHOD = "unisurf"


def methods() -> list[str]:
    return [module.name for module in pkgutil.iter_modules(__path__) if module.name != "base"]


def estimator_type(method: str) -> type[Estimator]:
    if method not in methods():
        raise FastsurfError(f"Unknown method '{method}'. Choose from {', '.join(methods())}.")
    return getattr(importlib.import_module(f"{__name__}.{method}"), method.capitalize())
