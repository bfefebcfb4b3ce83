"""Adam on the entries that received a gradient, which it then clears."""

import triton
import triton.language as tl

from fastsurf.ops.triton.launch import items

LARGEST_SQUARE = tl.constexpr(3.4e38)


@triton.jit  # a count that is known to be a multiple of 16 lets it use wide loads
def adam(
    count: tl.tensor,
    values: tl.tensor,
    gradients: tl.tensor,
    means: tl.tensor,
    variances: tl.tensor,
    rate: tl.tensor,
    beta1: tl.tensor,
    beta2: tl.tensor,
    epsilon: tl.tensor,
    BLOCK: tl.constexpr,
) -> None:
    entry = items(tl.program_id(0), BLOCK)
    gradient = tl.load(gradients + entry, entry < count, 0.0)
    tl.store(gradients + entry, 0.0, entry < count)
    touched = (gradient != 0) & (gradient * gradient < LARGEST_SQUARE)
    mean = beta1 * tl.load(means + entry, touched, 0.0) + (1 - beta1) * gradient
    variance = beta2 * tl.load(variances + entry, touched, 0.0) + (1 - beta2) * gradient * gradient
    tl.store(means + entry, mean, touched)
    tl.store(variances + entry, variance, touched)
    tl.store(
        values + entry, tl.load(values + entry, touched, 0.0) - rate * mean / (tl.sqrt(variance) + epsilon), touched
    )
