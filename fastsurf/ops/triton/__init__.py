"""The `triton` backend: fused GPU kernels that need only pip, and steps that a CUDA graph replays."""

import os
import shutil
import sysconfig
from importlib.util import find_spec
from pathlib import Path

import torch

from fastsurf.errors import FastsurfError
from fastsurf.ops.reference import Backend


def create(device: torch.device) -> Backend:
    if fault := missing_part():
        raise FastsurfError(fault)
    from fastsurf.ops.triton.backend import TritonBackend

    return TritonBackend(device)


def missing_part() -> str | None:
    if not find_spec("triton"):
        return "Triton is not installed. It comes with torch's CUDA builds on Linux; on Windows, work in WSL."
    if not any(map(shutil.which, (os.environ.get("CC", "gcc"), "clang"))):
        return "Triton needs a C compiler at run time. Install gcc."
    if not Path(sysconfig.get_path("include"), "Python.h").is_file():
        return "Triton needs Python.h at run time. Install Python's headers, such as Debian's python3-dev."
    return None
