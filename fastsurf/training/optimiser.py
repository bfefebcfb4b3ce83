"""Adam: on touched entries at a rate for each part, for the hashed model; and as the papers use it, for the MLPs."""

import math
from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor, nn

from fastsurf.config import Schedule, Settings, between, scheduled
from fastsurf.fields.hashed import HashField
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


class SparseAdam(nn.Module):
    def __init__(self, settings: RateSettings, model: Model) -> None:
        super().__init__()
        field = model.field
        assert isinstance(field, HashField)
        self.settings, self.backend, self._active_levels = settings, model.backend, lambda: field.active_levels
        self._parts: list[tuple[str, tuple[Tensor, ...]]] = []
        for name, parameter in model.named_parameters():
            parameter.grad = self.backend.zeros(*parameter.shape)
            moments = self.backend.zeros(2, *parameter.shape)
            self.register_buffer(name.replace(".", "_"), moments)
            tensors = parameter.data, parameter.grad, *moments
            if parameter is field.table:
                rows = [slice(level.first_row, level.end_row) for level in field.levels]
                self._levels = [tuple(tensor[part] for tensor in tensors) for part in rows]
            else:
                self._parts.append((name.partition(".")[0], tensors))

    def step(self, step: int, progress: float) -> None:
        """Applies the gradients and clears them. Entries that are not finite are skipped."""
        warmth = min(1.0, (step + 1) / WARM_UP_STEPS)
        rates = {name: warmth * scheduled(schedule, progress) for name, schedule in self.settings}
        for name, (values, gradient, mean, variance) in self._parts:
            self.backend.adam(values, gradient, mean, variance, rates[name])
        for index, (values, gradient, mean, variance) in enumerate(self._levels[: self._active_levels()]):
            rate = between(rates["coarsest_level"], rates["finest_level"], index / (len(self._levels) - 1))
            self.backend.adam(values, gradient, mean, variance, rate)


class PaperRateSettings(Settings):
    networks: Schedule
    warm_up: Annotated[float, Field(ge=0, lt=1)]  # the share of the run over which the rate rises from zero,
    cosine_to: Annotated[float, Field(ge=0, le=1)]  # and the share of it that is left after half a cosine

    def at(self, progress: float) -> float:
        if progress < self.warm_up:
            return scheduled(self.networks, progress) * progress / self.warm_up
        cosine = (1 + math.cos(math.pi * (progress - self.warm_up) / (1 - self.warm_up))) / 2
        return scheduled(self.networks, progress) * (self.cosine_to + (1 - self.cosine_to) * cosine)


class PaperAdam(nn.Module):
    def __init__(self, settings: PaperRateSettings, model: Model) -> None:
        super().__init__()
        model.exposure.requires_grad_(False)
        learned = {name: parameter for name, parameter in model.named_parameters() if parameter.requires_grad}
        self.settings, self._learned, self._adam = settings, list(learned.values()), torch.optim.Adam(learned.values())
        for name, parameter in learned.items():  # as buffers, so that checkpoints hold them
            moments = {key: torch.zeros_like(parameter) for key in ("exp_avg", "exp_avg_sq")}
            self._adam.state[parameter] = moments | {"step": torch.zeros(())}
            for key, tensor in self._adam.state[parameter].items():
                self.register_buffer(f"{name.replace('.', '_')}_{key}", tensor)

    def step(self, step: int, progress: float) -> None:
        """Applies the gradients, if all are finite, and clears them."""
        self._adam.param_groups[0]["lr"] = self.settings.at(progress)
        if torch.stack([each.grad.sum() for each in self._learned if each.grad is not None]).isfinite().all():
            self._adam.step()
        self._adam.zero_grad()


def optimiser_for(settings: RateSettings | PaperRateSettings, model: Model) -> SparseAdam | PaperAdam:
    return SparseAdam(settings, model) if isinstance(settings, RateSettings) else PaperAdam(settings, model)
