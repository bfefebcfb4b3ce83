"""Loss scaling and gradient clipping round a network that works in float16."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.autograd import Function

LARGEST = torch.finfo(torch.float16).max
# A weight's gradient is a sum over the batch, so this leaves room for activations of 32 that all agree.
SCALED_TOTAL = LARGEST / 32


class InHalfPrecision(Function):
    """`network(weights, inputs)` gives float16. The scale follows each batch's gradient, so none is skipped."""

    @staticmethod
    def forward(ctx: Any, network: Callable[[Tensor, Tensor], Tensor], weights: Tensor, inputs: Tensor) -> Tensor:
        ctx.leaves = weights.detach().requires_grad_(), inputs.detach().requires_grad_()
        with torch.enable_grad():
            ctx.outputs = network(*ctx.leaves)
        return ctx.outputs.detach().float()

    @staticmethod
    def backward(ctx: Any, *d_outputs: Tensor) -> tuple[Tensor | None, ...]:
        scale = SCALED_TOTAL / d_outputs[0].abs().sum().clamp(min=1e-20)
        gradients = torch.autograd.grad(ctx.outputs, ctx.leaves, (d_outputs[0] * scale).half())
        return None, *(gradient.nan_to_num(0, LARGEST, -LARGEST) / scale for gradient in gradients)
