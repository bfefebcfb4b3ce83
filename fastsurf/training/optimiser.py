"""Adam for every part of the model, each at its own rate."""

from torch import Tensor, nn

from fastsurf.config import Schedule, Settings, scheduled
from fastsurf.render.model import Model

WARM_UP_STEPS = 20


class RateSettings(Settings):
    """Learning rates, named after the model's parts."""

    coarsest_level: Schedule
    finest_level: Schedule  # the table's other levels lie between these two
    field: Schedule  # the geometry network, whose every step moves the whole surface
    colour: Schedule
    background: Schedule
    exposure: Schedule
    estimator: Schedule


class Optimiser(nn.Module):
    def __init__(self, settings: RateSettings, model: Model) -> None:
        super().__init__()
        self.settings, self.backend = settings, model.backend
        self._parts: list[tuple[str, tuple[Tensor, ...]]] = []
        for name, parameter in model.named_parameters():
            parameter.grad = self.backend.zeros(*parameter.shape)
            moments = self.backend.zeros(2, *parameter.shape)
            self.register_buffer(name.replace(".", "_"), moments)
            tensors = parameter.data, parameter.grad, *moments
            if parameter is model.field.table:
                rows = [slice(level.first_row, level.end_row) for level in model.field.levels]
                self._levels = [tuple(tensor[part] for tensor in tensors) for part in rows]
            else:
                self._parts.append((name.partition(".")[0], tensors))

    def step(self, step: int, progress: float, active_levels: int) -> None:
        """Applies the gradients and clears them."""
        warmth = min(1.0, (step + 1) / WARM_UP_STEPS)
        rates = {name: warmth * scheduled(schedule, progress) for name, schedule in self.settings}
        for name, (values, gradient, mean, variance) in self._parts:
            self.backend.adam(values, gradient, mean, variance, rates[name])
        for index, (values, gradient, mean, variance) in enumerate(self._levels[:active_levels]):
            rate = scheduled((rates["coarsest_level"], rates["finest_level"]), index / (len(self._levels) - 1))
            self.backend.adam(values, gradient, mean, variance, rate)
