"""The colour network. Its 32 inputs are 16 features, the normal, the direction, its reflection, a cosine and ones."""

import triton
import triton.language as tl

from fastsurf.ops.triton.launch import cells, dot, items, kernel, load3, store3


@triton.jit
def _unit_normal(gradients: tl.tensor, point: tl.tensor, live: tl.tensor) -> tuple:
    x, y, z = load3(gradients, point, live)
    shrink = 1 / tl.maximum(tl.sqrt(x * x + y * y + z * z), 1e-12)
    return x * shrink, y * shrink, z * shrink, shrink


@triton.jit
def _by_axis(x: tl.tensor, y: tl.tensor, z: tl.tensor) -> tl.tensor:
    """[B, 32] with x, y and z in turn from column 16."""
    axis = ((tl.arange(0, 32) + 2) % 3)[None, :]
    return tl.where(axis == 0, x[:, None], tl.where(axis == 1, y[:, None], z[:, None]))


@triton.jit
def _inputs(
    features: tl.tensor, gradients: tl.tensor, directions: tl.tensor, point: tl.tensor, ray: tl.tensor, live: tl.tensor
) -> tl.tensor:
    column = tl.arange(0, 32)[None, :]
    nx, ny, nz, _ = _unit_normal(gradients, point, live)
    dx, dy, dz = load3(directions, ray, live)
    normal, direction, cosine = _by_axis(nx, ny, nz), _by_axis(dx, dy, dz), (nx * dx + ny * dy + nz * dz)[:, None]
    inputs = tl.where(column < 25, direction - 2 * cosine * normal, tl.where(column == 25, cosine, 1.0))
    inputs = tl.where(column < 19, normal, tl.where(column < 22, direction, inputs))
    passed_on = tl.load(features + 16 * point[:, None] + column, live[:, None] & (column < 16), 0.0)
    return tl.where(column < 16, passed_on, inputs)


@triton.jit
def _last_layer(weights: tl.tensor) -> tl.tensor:
    """[16, 32], of which three rows are real."""
    return tl.load(weights + 2048 + cells(16, 32), cells(16, 32) < 96, 0.0)


@triton.jit
def _hidden(inputs: tl.tensor, weights: tl.tensor) -> tuple:
    first = tl.maximum(dot(inputs, tl.trans(tl.load(weights + cells(32, 32)))), 0.0)
    return first, tl.maximum(dot(first, tl.trans(tl.load(weights + 1024 + cells(32, 32)))), 0.0)


@triton.jit
def _channels(point: tl.tensor, live: tl.tensor) -> tuple:
    channel = tl.arange(0, 16)[None, :]
    return 3 * point[:, None] + channel, live[:, None] & (channel < 3)


@triton.jit
def _column(matrix: tl.tensor, INDEX: tl.constexpr) -> tl.tensor:
    return tl.sum(tl.where(tl.arange(0, 32)[None, :] == INDEX, matrix, 0.0), 1)


@kernel("samples")
def colour_forward(
    count: tl.tensor,
    samples: tl.tensor,
    weights: tl.tensor,
    features: tl.tensor,
    gradients: tl.tensor,
    directions: tl.tensor,
    colours: tl.tensor,
    BLOCK: tl.constexpr,
) -> None:
    point = items(tl.program_id(0), BLOCK)
    live = point < count
    _, second = _hidden(_inputs(features, gradients, directions, point, point // samples, live), weights)
    at, real = _channels(point, live)
    tl.store(colours + at, tl.sigmoid(dot(second, tl.trans(_last_layer(weights)))), real)


@kernel("samples")
def colour_backward(
    count: tl.tensor,
    samples: tl.tensor,
    weights: tl.tensor,
    features: tl.tensor,
    gradients: tl.tensor,
    directions: tl.tensor,
    colours: tl.tensor,
    d_colours: tl.tensor,
    d_weights: tl.tensor,
    d_features: tl.tensor,
    d_gradients: tl.tensor,
    BLOCK: tl.constexpr,
) -> None:
    d_first_layer, d_second_layer = tl.zeros((32, 32), tl.float32), tl.zeros((32, 32), tl.float32)
    d_last_layer = tl.zeros((16, 32), tl.float32)
    tile = tl.program_id(0)
    while tile * BLOCK < count:
        point = items(tile, BLOCK)
        live = point < count
        inputs = _inputs(features, gradients, directions, point, point // samples, live)
        first, second = _hidden(inputs, weights)
        at, real = _channels(point, live)
        colour = tl.load(colours + at, real, 0.0)
        d_logits = tl.load(d_colours + at, real, 0.0) * colour * (1 - colour)
        d_last_layer += dot(tl.trans(d_logits), second)
        d_second = tl.where(second > 0, dot(d_logits, _last_layer(weights)), 0.0)
        d_second_layer += dot(tl.trans(d_second), first)
        d_first = tl.where(first > 0, dot(d_second, tl.load(weights + 1024 + cells(32, 32))), 0.0)
        d_first_layer += dot(tl.trans(d_first), inputs)
        d_inputs = dot(d_first, tl.load(weights + cells(32, 32)))
        column = tl.arange(0, 32)[None, :]
        tl.store(d_features + 16 * point[:, None] + column, d_inputs, live[:, None] & (column < 16))

        nx, ny, nz, shrink = _unit_normal(gradients, point, live)
        dx, dy, dz = load3(directions, point // samples, live)
        cosine = nx * dx + ny * dy + nz * dz
        rx, ry, rz = _column(d_inputs, 22), _column(d_inputs, 23), _column(d_inputs, 24)  # by the reflection
        d_cosine = _column(d_inputs, 25) - 2 * (nx * rx + ny * ry + nz * rz)
        x = _column(d_inputs, 16) - 2 * cosine * rx + d_cosine * dx
        y = _column(d_inputs, 17) - 2 * cosine * ry + d_cosine * dy
        z = _column(d_inputs, 18) - 2 * cosine * rz + d_cosine * dz
        along = nx * x + ny * y + nz * z
        store3(
            d_gradients, point, live, (x - nx * along) * shrink, (y - ny * along) * shrink, (z - nz * along) * shrink
        )
        tile += tl.num_programs(0)
    tl.atomic_add(d_weights + cells(32, 32), d_first_layer, sem="relaxed")
    tl.atomic_add(d_weights + 1024 + cells(32, 32), d_second_layer, sem="relaxed")
    tl.atomic_add(d_weights + 2048 + cells(16, 32), d_last_layer, cells(16, 32) < 96, sem="relaxed")
