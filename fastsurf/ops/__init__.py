"""The few hot operations, once for each backend."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from fastsurf.errors import FastsurfError
from fastsurf.ops.cpu import CpuBackend
from fastsurf.ops.cpu.library import instruction_sets
from fastsurf.ops.reference import Backend

__all__ = ["Backend", "available_backends", "slow_path_notice", "using_backend"]

BACKENDS = ("cpu", "reference")  # fastest first
NOT_BUILT = (
    "The native kernels were not built. Install g++ or clang (on Windows, work in WSL), "
    "then install fastsurf again with pip's --force-reinstall --no-deps --no-cache-dir."
)


def available_backends() -> list[str]:
    return [name for name in BACKENDS if name != "cpu" or instruction_sets()]


def slow_path_notice() -> str | None:
    return None if instruction_sets() else f"This is the slow path. {NOT_BUILT}"


@contextmanager
def using_backend(name: str) -> Iterator[Backend]:
    """The named backend, on as many threads as torch is set to use."""
    if name == "auto":
        name = available_backends()[0]
    if name not in BACKENDS:
        raise FastsurfError(f"Unknown backend '{name}'. Choose from auto, {', '.join(BACKENDS)}.")
    if name not in available_backends():
        raise FastsurfError(NOT_BUILT)
    if name == "reference":
        yield Backend(torch.device("cuda" if torch.cuda.is_available() else "cpu"))
        return
    threads = torch.get_num_threads()
    torch.set_num_threads(1)  # OpenMP's idle threads spin, which would take cores from the kernels
    try:
        yield CpuBackend(instruction_sets()[0], threads)
    finally:
        torch.set_num_threads(threads)
