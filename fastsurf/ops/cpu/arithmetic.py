"""PyTorch's elementwise operations and reductions, as instructions for the `arithmetic` kernel."""

import math
import struct
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor

# These two follow the enums of kernels/arithmetic.h.
OPERATIONS = (
    *("copy", "add", "multiply", "divide", "add product", "add quotient", "lerp", "where", "clamp", "<", "<=", "=="),
    *("!=", "nan to number", "absolute", "sign", "root", "sigmoid", "sigmoid backward", "threshold backward", "floor"),
    *("fraction", "exp", "log", "log1p", "gather", "index add"),
    *("sum", "dot", "largest", "smallest", "norm 1", "norm 2"),
)
CONSTANT, KINDS = 1, {torch.float32: 2, torch.bool: 3, torch.int64: 4}
AXES = 3
EXACT_BELOW = 2**24  # The kernel works in float32, which rounds larger integers.


class Instruction(NamedTuple):
    operation: str
    output: Tensor
    inputs: tuple[Tensor | float, ...]  # they broadcast to the output's shape, unless it is a reduction
    factor: float = 1.0
    reduces: bool = False  # the last axis of its input


def _plain(operation: str) -> Callable[..., list[Instruction]]:
    return lambda out, *inputs: [Instruction(operation, out, inputs)]


def _swapped(operation: str) -> Callable[..., list[Instruction]]:
    return lambda out, a, b: [Instruction(operation, out, (b, a))]


def _copy(out: Tensor, value: Tensor | float, **_: Any) -> list[Instruction]:
    return [Instruction("copy", out, (value,))]


def _clamp(out: Tensor, a: Tensor, low: Any = None, high: Any = None) -> list[Instruction]:
    return [Instruction("clamp", out, (a, -math.inf if low is None else low, math.inf if high is None else high))]


def _nan_to_number(
    out: Tensor, a: Tensor, nan: Any = None, posinf: Any = None, neginf: Any = None
) -> list[Instruction]:
    return [Instruction("nan to number", out, (a, nan or 0, posinf))] if posinf is not None and neginf is None else []


def _power(out: Tensor, a: Tensor, power: Any) -> list[Instruction]:
    if isinstance(power, Tensor) or power not in (1, 2):
        return []
    return [Instruction("multiply", out, (a, a if power == 2 else 1))]


def _reduction(operation: str, out: Tensor, a: Tensor, axes: Any = None, *_: Any, **__: Any) -> list[Instruction]:
    if not a.numel() or (axes and len(axes) > 1) or not (axes or a.is_contiguous()):
        return []
    a = a.movedim(axes[0], -1) if axes and a.dim() else a.view(-1)
    name, factor = ("sum", 1 / a.shape[-1]) if operation == "mean" else (operation, 1)
    return [Instruction(name, out.view(a.shape[:-1]), (a,), factor, reduces=True)]


def _norm(out: Tensor, a: Tensor, order: float = 2, *rest: Any, **_: Any) -> list[Instruction]:
    return _reduction(f"norm {order:g}", out, a, *rest) if order in (1, 2) else []


def _gather(out: Tensor, table: Tensor, axis: int, indices: Tensor | None) -> list[Instruction]:
    """Whole rows are copied, so the output and the table are given by where their rows start."""
    if axis or indices is None or (indices.dim(), indices.dtype) != (1, torch.int64):
        return []
    if not (table.dim() and table.is_contiguous() and out.is_contiguous()):
        return []
    starts = out.view(len(out), -1)[:, 0]
    return [Instruction("gather", starts, (indices, table.view(-1)[0], len(table)), out.nbytes // len(out))]


def _index_add(
    out: Tensor, table: Tensor, axis: int, indices: Tensor, values: Tensor, alpha: float = 1
) -> list[Instruction]:
    """One column at a time, each on one thread, so that the order of the sums is fixed."""
    if axis or alpha != 1 or (indices.dim(), indices.dtype, out.dtype) != (1, torch.int64, torch.float32):
        return []
    if out.dim() not in (1, 2) or values.dim() != out.dim() or not len(indices):
        return []
    columns = zip(out.T, values.T, strict=True) if out.dim() == 2 else [(out, values)]
    sums = [Instruction("index add", to[0], (indices, each, len(to)), to.stride(0), True) for to, each in columns]
    return sums if out is table else _copy(out, table) + sums


def _copies(parts: Sequence[Tensor], sources: Sequence[Tensor]) -> list[Instruction]:
    return [Instruction("copy", part, (source,)) for part, source in zip(parts, sources, strict=True)]


def _cat(out: Tensor, parts: Sequence[Tensor], axis: int = 0) -> list[Instruction]:
    if not all(part.numel() for part in parts):
        return []
    return _copies(out.split([part.shape[axis] for part in parts], axis), parts)


# By ATen's name, with its arguments after the output. No instructions means that PyTorch must do it.
_TRANSLATIONS: dict[str, Callable[..., list[Instruction]]] = {
    "add": lambda out, a, b, alpha=1: [Instruction("add", out, (a, b), alpha)],
    "sub": lambda out, a, b, alpha=1: [Instruction("add", out, (a, b), -alpha)],
    "rsub": lambda out, a, b, alpha=1: [Instruction("add", out, (b, a), -alpha)],
    "neg": lambda out, a: [Instruction("multiply", out, (a, -1))],
    "div": lambda out, a, b, rounding_mode=None: [] if rounding_mode else [Instruction("divide", out, (a, b))],
    "addcmul": lambda out, *inputs, value=1: [Instruction("add product", out, inputs, value)],
    "addcdiv": lambda out, *inputs, value=1: [Instruction("add quotient", out, inputs, value)],
    "masked_fill": lambda out, a, mask, value: [Instruction("where", out, (mask, value, a))],
    "bitwise_not": lambda out, a: [Instruction("==", out, (a, 0))],
    "nan_to_num": _nan_to_number,
    "arange": lambda out, *ends, **options: _copy(out, torch.arange(*ends, **options)),
    "pow": _power,
    "clamp": _clamp,
    "maximum": _clamp,
    "minimum": lambda out, a, b: _clamp(out, a, None, b),
    "relu": lambda out, a: _clamp(out, a, 0),
    **dict.fromkeys(("mul", "bitwise_and"), _plain("multiply")),
    **{name: _plain(name) for name in ("lerp", "where", "sigmoid", "floor", "exp", "log", "log1p")},
    **{name: _plain(name.replace("_", " ")) for name in ("sigmoid_backward", "threshold_backward")},
    **{"abs": _plain("absolute"), "sgn": _plain("sign"), "sqrt": _plain("root"), "frac": _plain("fraction")},
    **{"lt": _plain("<"), "le": _plain("<="), "gt": _swapped("<"), "ge": _swapped("<=")},
    **{"eq": _plain("=="), "ne": _plain("!=")},
    **dict.fromkeys(("clone", "_to_copy", "scalar_tensor"), _copy),
    **dict.fromkeys(("copy", "fill"), lambda out, _, value, *rest: _copy(out, value)),
    **dict.fromkeys(("zero", "zeros", "zeros_like", "new_zeros"), lambda out, *_, **__: _copy(out, 0)),
    **dict.fromkeys(("ones", "ones_like", "new_ones"), lambda out, *_, **__: _copy(out, 1)),
    **{
        name: partial(_reduction, operation)
        for name, operation in {"sum": "sum", "mean": "mean", "amax": "largest", "amin": "smallest"}.items()
    },
    "dot": lambda out, *pair: [Instruction("dot", out, pair, reduces=True)] if len(pair[0]) else [],
    "linalg_vector_norm": _norm,
    "index_select": _gather,
    "index": lambda out, table, indices: _gather(out, table, 0, indices[0]) if len(indices) == 1 else [],
    "index_add": _index_add,
    "cat": _cat,
    "stack": lambda out, parts, axis=0: _copies(out.unbind(axis), parts),
    "select_backward": lambda out, a, _, axis, index: _copy(out, 0) + _copy(out.select(axis, index), a),
}


def translated(name: str, arguments: Sequence[Any], keywords: dict[str, Any], result: Any) -> list[Instruction]:
    """Instructions that do what this call of an ATen operation did, or none if the kernel cannot."""
    translation = _TRANSLATIONS.get(name.removesuffix("_"))
    if not translation or "out" in keywords or not result.numel():
        return []
    instructions = translation(result, *arguments, **keywords)
    return instructions if all(map(_is_possible, instructions)) else []


def _is_possible(instruction: Instruction) -> bool:
    operation, output, (first, *others), *_ = instruction
    tensors = [each for each in (output, first, *others) if isinstance(each, Tensor)]
    if any(each.dtype not in KINDS or each.dim() > AXES for each in tensors):
        return False
    if operation == "gather" or output.dtype == torch.float32 or all(each.dtype != torch.int64 for each in tensors):
        return True
    if operation == "clamp":
        return all(isinstance(bound, int) and abs(bound) < EXACT_BELOW for bound in others)
    return operation in ("copy", "sum") and tensors[-1].dtype != torch.int64 and tensors[-1].numel() < EXACT_BELOW


def assembled(instructions: Sequence[Instruction], start_of: Callable[[Tensor], int]) -> Tensor:
    """The kernel's list of structs. `start_of` gives the address at which a tensor's storage will then be.

    Instructions share a group for as long as each row depends only on itself.
    """
    code, rows = bytearray(), 0
    touched: dict[int, tuple[object, bool]] = {}  # by storage: how the group lays rows over it, and whether it writes
    for instruction in instructions:
        shape, axes = _layout(instruction)
        operands, starts_group, uses = b"", shape[0] != rows, []
        for number, each in enumerate((instruction.output, *instruction.inputs)):
            if not isinstance(each, Tensor):
                operands += struct.pack("qd24x", CONSTANT, each)
                continue
            start, offset, size = start_of(each), int(each.storage_offset()), each.element_size()
            strides = _strides(each, axes, instruction.reduces and not number)
            operands += struct.pack("qQ3q", KINDS[each.dtype], start + offset * size, *strides)
            reach = (shape[1] - 1) * strides[1] + (shape[2] - 1) * strides[2]
            within_rows = strides[0] and offset % strides[0] + reach < strides[0]
            mapping = (strides[0] * size, offset // strides[0]) if within_rows else None
            uses.append((start, mapping, not number))
            if start in touched and (touched[start][1] or not number):
                starts_group |= mapping is None or mapping != touched[start][0]
        if starts_group:
            rows, touched = shape[0], {}
        for start, mapping, writes in uses:
            before, written = touched.get(start, (mapping, False))
            touched[start] = mapping if before == mapping else None, written or writes
        code += struct.pack("5qd", OPERATIONS.index(instruction.operation), starts_group, *shape, instruction.factor)
        code += operands.ljust(4 * struct.calcsize("5q"), b"\0")
    return torch.frombuffer(code, dtype=torch.int64).view(len(instructions), -1)


def _layout(instruction: Instruction) -> tuple[list[int], list[int]]:
    """The kernel's shape, and which axes those are of shapes padded to three. The longest free axis gives the rows."""
    shaped = instruction.inputs[0] if instruction.reduces else instruction.output
    assert isinstance(shaped, Tensor)
    shape, axes = (1, 1, 1, *shaped.shape)[-AXES:], list(range(AXES))
    axes.insert(0, axes.pop(shape.index(max(shape[: AXES - instruction.reduces]))))
    return [shape[axis] for axis in axes], axes


def _strides(tensor: Tensor, axes: list[int], is_reduced: bool) -> list[int]:
    own = [stride if size > 1 else 0 for size, stride in zip(tensor.shape, tensor.stride(), strict=True)]
    padded = [0, 0, 0, *own, *[0] * is_reduced][-AXES:]
    return [padded[axis] for axis in axes]
