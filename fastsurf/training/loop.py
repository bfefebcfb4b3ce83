"""Runs a trainer to the end of its budget, in steps or by the clock."""

import math
import time
from collections.abc import Iterator
from dataclasses import dataclass

from fastsurf.training.trainer import Trainer


@dataclass(frozen=True)
class Position:
    step: int = 0  # steps done
    seconds: float = 0.0
    progress: float = 0.0  # the fraction of the run that is done
    loss: float = 0.0  # smoothed over recent steps


def train_steps(trainer: Trainer, start: Position, steps: int, minutes: float | None) -> Iterator[Position]:
    """Yields after each step."""
    position, began = start, time.monotonic() - start.seconds
    while position.progress < 1:
        loss = trainer.step(position.step, position.progress)
        step, seconds = position.step + 1, time.monotonic() - began
        progress = min(1.0, seconds / (60 * minutes) if minutes else step / steps)
        smoothed = position.loss + (loss - position.loss) / min(step, 50) if math.isfinite(loss) else position.loss
        position = Position(step, seconds, progress, smoothed)
        yield position
