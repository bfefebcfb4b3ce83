from importlib.util import find_spec

import pytest
import torch

from fastsurf.ops import using_backend
from fastsurf.ops.cpu import CpuBackend
from fastsurf.ops.cpu.library import instruction_sets


@pytest.fixture
def triton_backend():
    """On a GPU if there is one, and otherwise in Triton's interpreter."""
    if torch.cuda.is_available():
        with using_backend("triton") as backend:
            yield backend
    else:
        pytest.importorskip("triton")
        from fastsurf.ops.triton.backend import TritonBackend

        yield TritonBackend(torch.device("cpu"))


@pytest.fixture
def tcnn_backend():
    if not torch.cuda.is_available() or not find_spec("tinycudann"):
        pytest.skip("needs a GPU and tinycudann")
    with using_backend("tcnn") as backend:
        yield backend


@pytest.fixture(params=[*instruction_sets(), "triton", "tcnn"])
def native(request):
    """Each backend but `reference`. New tensors are made on its device."""
    name = request.param
    backend = CpuBackend(name, 3) if name in instruction_sets() else request.getfixturevalue(f"{name}_backend")
    with torch.device(backend.device):
        yield backend
