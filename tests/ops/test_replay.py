"""A replay on the CPU must compute what PyTorch would have."""

import copy

import pytest
import torch
from torch.nn.functional import pad

from fastsurf import load_scene
from fastsurf.estimators import methods
from fastsurf.ops.cpu import CpuBackend
from fastsurf.ops.cpu.library import instruction_sets
from fastsurf.pipeline.field import new_trainer
from fastsurf.runs.settings import resolve
from fastsurf.state import load_state


def shifted_in_place(a, b, c):
    """Each row reads its neighbour's, which another task writes."""
    doubled = a * 2
    doubled[1:] += (doubled * 3)[:-1]
    doubled[:, -1].clamp_(min=b[:, 0])
    return doubled


FORMULAS = [
    lambda a, b, c: (a + b, a.sub(c, alpha=3), 2 - a, -a, a * b, a / c, a.div(c, rounding_mode="floor")),
    lambda a, b, c: (a.addcmul(b, c, value=2), a.addcdiv(b, c), a.lerp(b, c), a.lerp(b, 0.3), a**2, a**1, a**3),
    lambda a, b, c: (a.clamp(0, 1), a.clamp(max=c), a.maximum(b), a.minimum(b), a.relu(), a.abs(), a.sgn()),
    lambda a, b, c: (a.sigmoid(), a.floor(), a.frac(), a.exp(), a.log(), a.log1p(), a.sqrt()),
    lambda a, b, c: (a < b, a <= 0, a > c, a >= 0, a == 0, a != 0, ~(a < b) & (c > 0), (a > 0).float(), a.bool()),
    lambda a, b, c: (torch.where(a > 0, b, 2), a.masked_fill(b > 0, 3), (a > 0).sum(), a * torch.arange(5)),
    lambda a, b, c: (a.sum(1), a.mean(0), b.amax(1, keepdim=True), a.amin(1), a.norm(dim=1), a.norm(1, 1), c.mean()),
    lambda a, b, c: (torch.cat([a, b], 1), torch.stack([a, a * b]).sum(0), pad(a, (1, 0)), a.T * 2, a.min(1).values),
    lambda a, b, c: ((a[..., None] * c[:3]).sum(1), a[None, None] + 1, a.double() * 2, a[:0] + 1, a[::2, 1:] + 1),
    lambda a, b, c: (torch.zeros_like(a).add_(b), a.new_ones(3).fill_(2), a - (a * 2).sum(0), (a * 2).flip(0) + 1),
    lambda a, b, c: ((b * 9).long().clamp(0, 5), b.long() + 2**40 + 1, a.nan_to_num(1, 2), b[:, 0] @ b[:, 0].exp()),
    lambda a, b, c: ((a * 2)[(b[:, 0] * 99).long() % len(a) - len(a)] + 1, c.index_select(0, (b[:, 0] > 0).long())),
    lambda a, b, c: ((c.long() + 2**40)[(b[:, 0] > 0).long()], a[:, (c > 0).long()], a.T[(c > 0).long()]),
    lambda a, b, c: (shifted_in_place(a, b, c),),
    lambda a, b, c: (c.expand(2, 5).clone().index_add(0, (b[:, 0] > 0).long(), a.nan_to_num(0, 0, 0)) + 1,),
    lambda a, b, c: ((a * 2)[:, 1].index_add_(0, (b[:, 0] * 99).long() % len(a), b[:, 0].exp()) * 3,),
]


def random_inputs(rows):
    special = torch.tensor([0, torch.nan, torch.inf, -torch.inf])[torch.randint(4, (rows, 5))]
    return torch.where(torch.rand(rows, 5) < 0.02, special, torch.randn(rows, 5)), torch.randn(rows, 1), torch.randn(5)


@pytest.mark.parametrize("instruction_set", instruction_sets())
@pytest.mark.parametrize("rows", [1, 5, 512, 777])
@pytest.mark.parametrize("formula", FORMULAS)
def test_a_replay_follows_new_inputs(formula, rows, instruction_set):
    inputs, calls = random_inputs(rows), []
    outputs = [torch.empty_like(each) for each in formula(*inputs)]

    def work():
        calls.append(1)
        for output, value in zip(outputs, formula(*inputs), strict=True):
            output.copy_(value)

    again = CpuBackend(instruction_set, 3).execution.replayable(work, torch.Generator())
    for _ in range(3):
        for old, new in zip(inputs, random_inputs(rows), strict=True):
            old.copy_(new)
        again()
        torch.testing.assert_close(outputs, list(formula(*inputs)), rtol=1e-4, atol=1e-4, equal_nan=True)
    assert len(calls) == 1


@pytest.mark.parametrize(
    "read",
    [
        lambda x: x.sum().item(),
        lambda x: sum((x * 1).tolist()),
        lambda x: torch.from_numpy(x.numpy() * 1).sum(),
        lambda x: float((x * 1).numpy().sum()),
        lambda x: x[x > 0].sum(),
    ],
)
def test_work_that_reads_its_values_is_done_afresh(read):
    values, total = torch.zeros(4), torch.zeros(())
    again = CpuBackend("portable", 1).execution.replayable(lambda: total.fill_(read(values)), torch.Generator())
    for count in range(3):
        values[:count] = 1
        again()
        assert total == count


@pytest.mark.parametrize("in_place", [False, True])
def test_a_replay_draws_the_numbers_that_plain_work_would(in_place):
    generator, total = torch.Generator().manual_seed(0), torch.zeros(64)

    def work():
        first = torch.rand(64, generator=generator) * 2
        second = (first * 0).uniform_(generator=generator) if in_place else first
        total.copy_(first + 3 * second + torch.randperm(64, generator=generator))

    again = CpuBackend("portable", 1).execution.replayable(work, generator)
    again()
    state = generator.get_state()
    again()
    replayed = total.clone()
    generator.set_state(state)
    work()
    torch.testing.assert_close(replayed, total)


@pytest.mark.parametrize("masks", ["on", "off"])
@pytest.mark.parametrize("method", methods())
def test_a_replayed_update_has_the_gradients_of_a_plain_one(ball_scene, method, masks, monkeypatch):
    scene = load_scene(ball_scene, masks)
    small = {"train": {"rays": 300, "stereo": {"rays": 256, "weight": 1}}, "field": {"log2_rows": 10}}
    settings = resolve({"method": method, "scene": scene.settings.model_dump(), "march": {"cells": 16}}, small)
    trainer = new_trainer(settings, scene, CpuBackend(instruction_sets()[0], 2))
    trainer.step(2048, 0.3)
    monkeypatch.setattr(trainer.optimiser, "step", lambda *_: None)
    trainer.step(2049, 0.3)  # this one is recorded
    state, random, gradients = copy.deepcopy(trainer.state()), trainer.generator.get_state(), []
    update = trainer.update
    monkeypatch.setattr("fastsurf.training.trainer.Step", None)  # so Python's update would now fail
    for again in (lambda: trainer.step(2050, 0.3), lambda: update(2050, 0.3)):
        load_state(trainer.state(), state)
        trainer.generator.set_state(random)
        trainer.model.zero_grad(set_to_none=False)
        again()
        gradients.append([each.grad.clone() for each in trainer.model.parameters()])
        monkeypatch.undo()
        monkeypatch.setattr(trainer.optimiser, "step", lambda *_: None)
    for replayed, plain in zip(*gradients, strict=True):
        assert (replayed - plain).abs().sum() <= 0.01 * plain.abs().sum() > 0
