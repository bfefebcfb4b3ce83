"""The kernels that have a backward pass, as autograd functions."""

from typing import Any

import torch
import triton
from torch import Tensor
from torch.autograd import Function

from fastsurf.ops.fused import check_field, gradient_of
from fastsurf.ops.parameters import FEATURES, ROW_WIDTH, FieldParameters, GridLevel
from fastsurf.ops.triton.colour import colour_backward, colour_forward
from fastsurf.ops.triton.composite import composite_backward, composite_forward
from fastsurf.ops.triton.encoding import look_up, packed_levels, scatter
from fastsurf.ops.triton.field import field_backward, field_forward
from fastsurf.ops.triton.launch import launch


def field_arguments(field: FieldParameters) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """The arguments and the constants of every kernel that evaluates the field."""
    check_field(field)
    levels, count = packed_levels(field.levels, field.table.device), len(field.levels)
    constants = {"COLUMNS": ROW_WIDTH * count, "LEVELS": triton.next_power_of_2(count)}
    return (field.table, levels, field.active_levels, field.weights, float(field.start_radius)), constants


class Field(Function):
    @staticmethod
    def forward(ctx: Any, field: FieldParameters, points: Tensor, weights: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        (arguments, constants), shape, count = field_arguments(field), points.shape[:-1], points.numel() // 3
        width = ROW_WIDTH * constants["LEVELS"]
        outputs = points.new_empty(shape), points.new_empty(*shape, 3), points.new_empty(*shape, FEATURES)
        kept = points.new_empty(count, 4, width), points.new_empty(count, width)
        launch(field_forward, count, *arguments, points, *outputs, *kept, block=32, **constants)
        ctx.field = field
        ctx.save_for_backward(points, *kept)
        return outputs

    @staticmethod
    def backward(ctx: Any, *d_outputs: Tensor) -> tuple[Tensor | None, ...]:
        points, tape, level_by_encoded = ctx.saved_tensors
        (table, levels, active, weights, _), constants = field_arguments(ctx.field)
        d_levels, d_gradients, d_features = (d.contiguous() for d in d_outputs)
        d_weights, d_encoded = torch.zeros_like(weights), torch.empty_like(level_by_encoded)
        inputs = weights, tape, d_levels, d_gradients, d_features
        launch(field_backward, len(tape), *inputs, d_weights, d_encoded, block=16, summing=True, **constants)
        to_rows = gradient_of(table), levels, active, points, d_encoded, level_by_encoded, d_gradients
        launch(scatter, len(tape), *to_rows, block=16, LEVELS=constants["LEVELS"], WITH_GRADIENT=True)
        return None, None, d_weights


class LookUp(Function):
    @staticmethod
    def forward(ctx: Any, table: Tensor, grid: GridLevel, points: Tensor) -> Tensor:
        values = points.new_empty(*points.shape[:-1], ROW_WIDTH)
        ctx.table, ctx.level = table, packed_levels((grid,), table.device)
        launch(look_up, points.numel() // 3, table, ctx.level, points, values, block=128)
        ctx.save_for_backward(points)
        return values

    @staticmethod
    def backward(ctx: Any, *d_outputs: Tensor) -> tuple[Tensor | None, ...]:
        (points,), d_values = ctx.saved_tensors, d_outputs[0].contiguous()
        to_rows = gradient_of(ctx.table), ctx.level, 1, points, d_values, d_values, points  # the last two are unread
        launch(scatter, points.numel() // 3, *to_rows, block=128, LEVELS=1, WITH_GRADIENT=False)
        return None, None, None


class Colour(Function):
    @staticmethod
    def forward(ctx: Any, weights: Tensor, features: Tensor, gradients: Tensor, directions: Tensor) -> Tensor:
        colours, (rays, samples, _) = torch.empty_like(gradients), gradients.shape
        launch(colour_forward, rays * samples, samples, weights, features, gradients, directions, colours, block=64)
        ctx.save_for_backward(weights, features, gradients, directions, colours)
        return colours

    @staticmethod
    def backward(ctx: Any, *d_outputs: Tensor) -> tuple[Tensor | None, ...]:
        weights, features, gradients, *_ = saved = ctx.saved_tensors
        rays, samples, _ = gradients.shape
        d_inputs = torch.zeros_like(weights), torch.empty_like(features), torch.empty_like(gradients)
        arguments = samples, *saved, d_outputs[0].contiguous(), *d_inputs
        launch(colour_backward, rays * samples, *arguments, block=16, warps=2, summing=True)
        return *d_inputs, None


class Composite(Function):
    @staticmethod
    def forward(ctx: Any, alpha: Tensor, colours: Tensor) -> tuple[Tensor, Tensor]:
        rays, samples = alpha.shape
        outputs, reaching = (alpha.new_empty(rays, 3), alpha.new_empty(rays)), torch.empty_like(alpha)
        launch(composite_forward, rays, samples, alpha, colours, *outputs, reaching, block=64, warps=2)
        ctx.save_for_backward(alpha, colours, reaching)
        return outputs

    @staticmethod
    def backward(ctx: Any, *d_outputs: Tensor) -> tuple[Tensor | None, ...]:
        alpha, colours, reaching = ctx.saved_tensors
        (rays, samples), d_inputs = alpha.shape, (torch.empty_like(alpha), torch.empty_like(colours))
        arguments = samples, alpha, colours, reaching, *(d.contiguous() for d in d_outputs), *d_inputs
        launch(composite_backward, rays, *arguments, block=64, warps=2)
        return d_inputs
