"""The geometry field: encoding, one hidden layer, and level, spatial gradient and features in one pass.

The encoding is padded from COLUMNS to 4 × LEVELS. Flat weights hold the hidden layer [64, COLUMNS], its bias [64],
the level's head [64] and the features' head [16, 64].
"""

import triton
import triton.language as tl

from fastsurf.ops.triton.encoding import encode
from fastsurf.ops.triton.launch import cells, dot, items, kernel, load3, store3


@triton.jit
def _hidden_cells(COLUMNS: tl.constexpr, LEVELS: tl.constexpr) -> tuple:
    column = tl.arange(0, 4 * LEVELS)[None, :]
    return tl.arange(0, 64)[:, None] * COLUMNS + column, column < COLUMNS


@triton.jit
def _hidden_layer(weights: tl.tensor, COLUMNS: tl.constexpr, LEVELS: tl.constexpr) -> tl.tensor:
    offsets, real = _hidden_cells(COLUMNS, LEVELS)
    return tl.load(weights + offsets, real, 0.0)


@triton.jit
def _to_level(weights: tl.tensor, COLUMNS: tl.constexpr) -> tl.tensor:
    return tl.load(weights + 64 * (COLUMNS + 1) + tl.arange(0, 64))[None, :]


@triton.jit
def _activate(encoded: tl.tensor, weights: tl.tensor, COLUMNS: tl.constexpr, LEVELS: tl.constexpr) -> tl.tensor:
    bias = tl.load(weights + 64 * COLUMNS + tl.arange(0, 64))[None, :]
    return tl.maximum(dot(encoded, tl.trans(_hidden_layer(weights, COLUMNS, LEVELS))) + bias, 0.0)


@triton.jit
def level_at(
    table: tl.tensor,
    levels: tl.tensor,
    active: tl.tensor,
    weights: tl.tensor,
    start_radius: tl.tensor,
    x: tl.tensor,
    y: tl.tensor,
    z: tl.tensor,
    live: tl.tensor,
    BLOCK: tl.constexpr,
    COLUMNS: tl.constexpr,
    LEVELS: tl.constexpr,
) -> tl.tensor:
    encoded, _, _, _ = encode(table, levels, active, x, y, z, live, BLOCK, LEVELS)
    learned = tl.sum(_activate(encoded, weights, COLUMNS, LEVELS) * _to_level(weights, COLUMNS), 1)
    return tl.where(start_radius < 0, -1.0, 1.0) * tl.sqrt(x * x + y * y + z * z) - start_radius + learned


@kernel("active")
def level(
    count: tl.tensor,
    table: tl.tensor,
    levels: tl.tensor,
    active: tl.tensor,
    weights: tl.tensor,
    start_radius: tl.tensor,
    points: tl.tensor,
    out: tl.tensor,
    BLOCK: tl.constexpr,
    COLUMNS: tl.constexpr,
    LEVELS: tl.constexpr,
) -> None:
    point = items(tl.program_id(0), BLOCK)
    live = point < count
    x, y, z = load3(points, point, live)
    found = level_at(table, levels, active, weights, start_radius, x, y, z, live, BLOCK, COLUMNS, LEVELS)
    tl.store(out + point, found, live)


@kernel("active")
def field_forward(
    count: tl.tensor,
    table: tl.tensor,
    levels: tl.tensor,
    active: tl.tensor,
    weights: tl.tensor,
    start_radius: tl.tensor,
    points: tl.tensor,
    out_levels: tl.tensor,
    gradients: tl.tensor,
    features: tl.tensor,
    tape: tl.tensor,
    level_by_encoded: tl.tensor,
    BLOCK: tl.constexpr,
    COLUMNS: tl.constexpr,
    LEVELS: tl.constexpr,
) -> None:
    """`tape` [count, 4, 4 × LEVELS] keeps the encoding and its slopes for the backward pass."""
    point = items(tl.program_id(0), BLOCK)
    live = point < count
    x, y, z = load3(points, point, live)
    encoded, slope_x, slope_y, slope_z = encode(table, levels, active, x, y, z, live, BLOCK, LEVELS)
    at = point.to(tl.int64)[:, None] * (4 * LEVELS)
    column = tl.arange(0, 4 * LEVELS)[None, :]
    tl.store(tape + 4 * at + column, encoded, live[:, None])
    tl.store(tape + 4 * at + column + 4 * LEVELS, slope_x, live[:, None])
    tl.store(tape + 4 * at + column + 8 * LEVELS, slope_y, live[:, None])
    tl.store(tape + 4 * at + column + 12 * LEVELS, slope_z, live[:, None])

    activations, to_level = _activate(encoded, weights, COLUMNS, LEVELS), _to_level(weights, COLUMNS)
    radius, sign = tl.sqrt(x * x + y * y + z * z), tl.where(start_radius < 0, -1.0, 1.0)
    tl.store(out_levels + point, sign * radius - start_radius + tl.sum(activations * to_level, 1), live)
    to_features = tl.load(weights + 64 * (COLUMNS + 2) + cells(16, 64))
    passed_on = dot(activations, tl.trans(to_features))
    tl.store(features + 16 * point[:, None] + tl.arange(0, 16)[None, :], passed_on, live[:, None])

    pull = dot(tl.where(activations > 0, to_level, 0.0), _hidden_layer(weights, COLUMNS, LEVELS))
    tl.store(level_by_encoded + at + column, pull, live[:, None])
    outward = sign / tl.maximum(radius, 1e-12)
    by_x, by_y, by_z = tl.sum(pull * slope_x, 1), tl.sum(pull * slope_y, 1), tl.sum(pull * slope_z, 1)
    store3(gradients, point, live, by_x + x * outward, by_y + y * outward, by_z + z * outward)


@kernel()
def field_backward(
    count: tl.tensor,
    weights: tl.tensor,
    tape: tl.tensor,
    d_levels: tl.tensor,
    d_gradients: tl.tensor,
    d_features: tl.tensor,
    d_weights: tl.tensor,
    d_encoded: tl.tensor,
    BLOCK: tl.constexpr,
    COLUMNS: tl.constexpr,
    LEVELS: tl.constexpr,
) -> None:
    """Adds to `d_weights`, and writes `d_encoded` [count, 4 × LEVELS] for the scatter."""
    d_hidden_layer, gated = tl.zeros((64, 4 * LEVELS), tl.float32), tl.zeros((64, 4 * LEVELS), tl.float32)
    d_bias, d_to_level = tl.zeros((64,), tl.float32), tl.zeros((64,), tl.float32)
    d_to_features = tl.zeros((16, 64), tl.float32)
    tile = tl.program_id(0)
    while tile * BLOCK < count:
        point = items(tile, BLOCK)
        live = point < count
        at = point.to(tl.int64)[:, None] * (4 * LEVELS)
        column = tl.arange(0, 4 * LEVELS)[None, :]
        encoded = tl.load(tape + 4 * at + column, live[:, None], 0.0)
        activations = _activate(encoded, weights, COLUMNS, LEVELS)
        d_level = tl.load(d_levels + point, live, 0.0)[:, None]
        d_passed_on = tl.load(d_features + 16 * point[:, None] + tl.arange(0, 16)[None, :], live[:, None], 0.0)
        d_hidden = dot(d_passed_on, tl.load(weights + 64 * (COLUMNS + 2) + cells(16, 64)))
        d_hidden = tl.where(activations > 0, d_hidden + d_level * _to_level(weights, COLUMNS), 0.0)
        tl.store(d_encoded + at + column, dot(d_hidden, _hidden_layer(weights, COLUMNS, LEVELS)), live[:, None])
        d_hidden_layer += dot(tl.trans(d_hidden), encoded)
        d_bias += tl.sum(d_hidden, 0)
        d_to_level += tl.sum(d_level * activations, 0)
        d_to_features += dot(tl.trans(d_passed_on), activations)

        # The spatial gradient is the sum over units of gate × to_level × (hidden · slopes), so this one sum
        # gives its share of both layers' gradients.
        pushed = tl.zeros((BLOCK, 4 * LEVELS), tl.float32)
        for axis in tl.static_range(3):
            slope = tl.load(tape + 4 * at + column + (axis + 1) * 4 * LEVELS, live[:, None], 0.0)
            pushed += slope * tl.load(d_gradients + 3 * point + axis, live, 0.0)[:, None]
        gated += dot(tl.trans(tl.where(activations > 0, 1.0, 0.0)), pushed)
        tile += tl.num_programs(0)

    offsets, real = _hidden_cells(COLUMNS, LEVELS)
    d_hidden_layer += tl.trans(_to_level(weights, COLUMNS)) * gated
    d_to_level += tl.sum(_hidden_layer(weights, COLUMNS, LEVELS) * gated, 1)
    tl.atomic_add(d_weights + offsets, d_hidden_layer, real, sem="relaxed")
    tl.atomic_add(d_weights + 64 * COLUMNS + tl.arange(0, 64), d_bias, sem="relaxed")
    tl.atomic_add(d_weights + 64 * (COLUMNS + 1) + tl.arange(0, 64), d_to_level, sem="relaxed")
    tl.atomic_add(d_weights + 64 * (COLUMNS + 2) + cells(16, 64), d_to_features, sem="relaxed")
