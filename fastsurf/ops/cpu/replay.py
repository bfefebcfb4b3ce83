"""Recording a piece of work once and replaying it, which does for a CPU what a CUDA graph does for a GPU.

A training step is some 400 small PyTorch calls, and Python and autograd make them one at a time on one thread. A
replay runs most of them inside one threaded kernel, and calls the other kernels with arguments that are ready made.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import groupby
from typing import Any, NamedTuple

import torch
from torch import Tag, Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

from fastsurf.ops.cpu.arithmetic import Instruction, assembled, translated
from fastsurf.ops.cpu.library import Kernels
from fastsurf.ops.execution import Work
from fastsurf.ops.parameters import FieldParameters

ALLOCATING = ("empty", "empty_like", "empty_strided", "new_empty", "new_empty_strided")
NOT_REPEATABLE = {Tag.data_dependent_output, Tag.dynamic_output_shape, Tag.inplace_view}


class Call(NamedTuple):
    function: Any  # an ATen operation, or the name of a kernel
    arguments: Sequence[Any]
    keywords: dict[str, Any]
    result: Any


class Replay:
    """The first call does the work and records it. Work whose Python depends on its values is never replayed."""

    def __init__(self, work: Work, kernels: Kernels) -> None:
        self._work, self._kernels = work, kernels
        self._steps: list[Work] | None = None

    def __call__(self) -> None:
        if self._steps is not None:
            for step in self._steps:
                step()
            return
        recorder = _Recorder()
        self._kernels.listener = recorder.note_kernel
        try:
            with recorder, _HostReads(recorder):
                self._work()
        finally:
            self._kernels.listener = None
        recorder.calls = _draws_first(recorder.calls)
        self._memory = _Memory(recorder)  # Instructions hold only addresses, so this keeps their memory alive.
        with torch.no_grad():
            is_repeatable = recorder.is_repeatable
            self._steps = _compiled(recorder.calls, self._memory, self._kernels) if is_repeatable else [self._work]


class _Recorder(TorchDispatchMode):
    """It keeps every tensor alive, so that a storage's address names it."""

    def __init__(self) -> None:
        super().__init__()
        self.calls: list[Call] = []
        self.temporaries: dict[int, Tensor] = {}  # what the work allocated, by storage
        self.is_repeatable = True

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # or PyTorch would take seconds to import its compiler

    def __torch_dispatch__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result, name = function(*args, **(kwargs or {})), function._opname
        # Indexing has a shape that depends on values only if it is by a mask. lift_fresh takes in Python's or NumPy's.
        by_numbers = name == "index" and all(each is None or each.dtype != torch.bool for each in args[1])
        if name == "lift_fresh" or not (by_numbers or NOT_REPEATABLE.isdisjoint(function.tags)):
            self.is_repeatable = False
        if not function.is_view and name != "_unsafe_view":
            if not function._schema.is_mutable:
                self.temporaries |= {_storage(each): each for each in _tensors([result])}
            if name not in ALLOCATING:
                self.calls.append(Call(function, args, kwargs or {}, result))
        return result

    def note_kernel(self, name: str, arguments: Sequence[Any]) -> None:
        self.calls.append(Call(name, arguments, {}, None))


class _HostReads(TorchFunctionMode):
    """These two ways of reading values pass by the dispatcher."""

    def __init__(self, recorder: _Recorder) -> None:
        super().__init__()
        self._recorder = recorder

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if function in (Tensor.tolist, Tensor.numpy) and _storage(args[0]) in self._recorder.temporaries:
            self._recorder.is_repeatable = False
        return function(*args, **(kwargs or {}))


class _Memory:
    """New places for a recording's temporaries. Each takes that of a dead one of its size, which is in cache."""

    def __init__(self, recorder: _Recorder) -> None:
        uses = [
            {_storage(each) for each in _tensors([*call.arguments, *call.keywords.values(), call.result])}
            for call in recorder.calls
        ]
        last_uses = {storage: number for number, used in enumerate(uses) for storage in used}
        self._places: dict[int, torch.UntypedStorage] = {}
        free: dict[int, list[torch.UntypedStorage]] = defaultdict(list)
        for number, used in enumerate(uses):
            used &= recorder.temporaries.keys()
            for storage in used - self._places.keys():
                size = recorder.temporaries[storage].untyped_storage().nbytes()
                self._places[storage] = free[size].pop() if free[size] else torch.UntypedStorage(size)
            for storage in used:
                if last_uses[storage] == number:
                    free[self._places[storage].nbytes()].append(self._places[storage])
        self._held = dict(self._places)

    def start_of(self, tensor: Tensor) -> int:
        """The address of its storage in a replay, which stays valid for as long as this object lives."""
        return self._held.setdefault(_storage(tensor), tensor.untyped_storage()).data_ptr()

    def moved(self, value: Any) -> Any:
        if isinstance(value, Tensor):
            place = self._places.get(_storage(value), value.untyped_storage())
            return torch.empty(0, dtype=value.dtype).set_(place, value.storage_offset(), value.shape, value.stride())
        if isinstance(value, FieldParameters):
            return replace(value, table=self.moved(value.table), weights=self.moved(value.weights))
        return [self.moved(each) for each in value] if isinstance(value, list) or type(value) is tuple else value


def _draws_first(calls: list[Call]) -> list[Call]:
    """Random numbers come from PyTorch, whose code leaves the cache if kernels run between its calls."""

    def is_draw(call: Call) -> bool:
        return Tag.nondeterministic_seeded in getattr(call.function, "tags", ())

    if any(is_draw(call) and list(_tensors([*call.arguments, *call.keywords.values()])) for call in calls):
        return calls
    return sorted(calls, key=is_draw, reverse=True)


def _compiled(calls: list[Call], memory: _Memory, kernels: Kernels) -> list[Work]:
    parts: list[Any] = []
    for call in calls:
        is_kernel = isinstance(call.function, str)
        parts += [call] if is_kernel else translated(call.function._opname, *call[1:]) or [call]
    steps: list[Work] = []
    for are_instructions, run in groupby(parts, lambda part: isinstance(part, Instruction)):
        if are_instructions:
            code = assembled(list(run), memory.start_of)
            steps.append(kernels.bound("arithmetic", code, len(code)))
        else:
            steps += [_bound(call, memory, kernels) for call in run]
    return steps


def _bound(call: Call, memory: _Memory, kernels: Kernels) -> Work:
    arguments = memory.moved(list(call.arguments))
    if isinstance(call.function, str):
        return kernels.bound(call.function, *arguments)
    again = partial(call.function, *arguments, **{key: memory.moved(value) for key, value in call.keywords.items()})
    if call.function._schema.is_mutable:
        return again
    places = memory.moved(list(_tensors([call.result])))
    return lambda: [place.copy_(value) for place, value in zip(places, _tensors([again()]), strict=True)]


def _storage(tensor: Tensor) -> int:
    return tensor.untyped_storage().data_ptr()


def _tensors(values: Sequence[Any]) -> Iterator[Tensor]:
    for value in values:
        if isinstance(value, Tensor):
            yield value
        elif isinstance(value, FieldParameters):
            yield from (value.table, value.weights)
        elif isinstance(value, list | tuple):
            yield from _tensors(value)
