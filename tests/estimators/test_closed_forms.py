"""Each estimator on level functions whose answer is known."""

import pytest
import torch

from fastsurf.estimators import Surface, estimator_type, methods
from fastsurf.ops.records import Geometry, Rays
from fastsurf.ops.reference.march import march, step_distances
from fastsurf.runs.settings import resolve

ALONG_Z = Rays.through_sphere(torch.tensor([[0.0, 0.0, -2.0]]), torch.tensor([[0.0, 0.0, 1.0]]))


def estimator(method, preset="fast", **changes):
    settings = resolve({"scene": {"source": "demo"}, "method": method, "preset": preset, "estimator": changes})
    return estimator_type(method)(settings.estimator)


def neus(sharpness, samples=400):
    return estimator("neus", samples=samples, least_sharpness=sharpness, most_sharpness=sharpness)


def weigh(rule, level, progress=0.0, jitter=0.5):
    """The samples on one ray, and their weights."""
    jitter = torch.tensor([jitter])

    def marcher(band, count):
        everywhere = step_distances(ALONG_Z, jitter, 0.004) < ALONG_Z.far
        return march(level, everywhere, ALONG_Z, jitter, 0.004, band, count)

    samples = rule.place(ALONG_Z, marcher, jitter, progress)
    points = ALONG_Z.at(samples.t)
    alpha = rule.alpha(samples, Geometry(level(points), points, points), progress)[0].detach()
    return samples, alpha * torch.cat([torch.ones(1), 1 - alpha[:-1]]).cumprod(0)


def wall(z, cosine=1.0):
    return lambda points: (z - points[..., 2]) * cosine


def two_slabs(points):
    return torch.minimum((points[..., 2] + 0.4).abs(), (points[..., 2] - 0.4).abs()) - 0.15


@pytest.mark.parametrize("cosine", [1.0, 0.4])
def test_neus_weight_is_the_logistic_density_centred_on_the_crossing(cosine):
    samples, weights = weigh(neus(sharpness=40), wall(0.1, cosine))
    t, spacing = samples.t[0], samples.t[0].diff().mean()
    inside = torch.sigmoid(40 * cosine * (t - 2.1))
    density = 40 * cosine * inside * (1 - inside)
    assert abs(t[1:][weights[1:].argmax()] - 2.1) < 2 * spacing
    torch.testing.assert_close(weights[1:-1] / spacing, density[1:-1], rtol=0.02, atol=0.01)


def test_neus_is_unbiased_with_few_samples():
    depths = []
    for jitter in torch.linspace(0.05, 0.95, 10).tolist():
        samples, weights = weigh(neus(sharpness=100, samples=8), wall(0.1), jitter=jitter)
        depths.append((samples.t[0] * weights).sum() / weights.sum())
    assert torch.stack(depths).mean().item() == pytest.approx(2.1, abs=1e-3)


def test_neus_sharpness_learns_within_its_bounds():
    rule = estimator("neus", least_sharpness=[10, 100], most_sharpness=[20, 200])
    assert rule.sharpness(1.0).item() == pytest.approx(100)
    sharpness = rule.sharpness(0.0)
    assert sharpness.item() == pytest.approx(20)
    assert torch.autograd.grad(sharpness, rule.log_sharpness)[0] > 0


@pytest.mark.parametrize("method", methods())
def test_a_nearer_surface_hides_a_farther_one(method):
    samples, weights = weigh(estimator(method), two_slabs, progress=0.5)
    assert samples.depth.item() == pytest.approx(1.45, abs=1e-4)
    assert weights[(samples.t[0] - 1.45).abs() < 0.1].sum() > 0.95
    assert weights[samples.t[0] > 2].sum() < 0.01


@pytest.mark.parametrize("method", methods())
def test_a_ray_through_empty_space_is_clear_and_sampled_all_along(method):
    samples, weights = weigh(estimator(method), wall(3.0), progress=0.5)
    assert not samples.hit
    assert weights.sum() < 1e-3
    assert samples.t.min() < 1.3 and samples.t.max() > 2.7


def test_unisurf_alpha_is_the_occupancy_whatever_the_spacing():
    rule = estimator("unisurf", "hashgrid")
    level = torch.tensor([[0.3, 0.0, -0.1]])
    torch.testing.assert_close(rule.alpha(None, Geometry(level, None, None), 0.5), torch.sigmoid(-10 * level))


def test_unisurf_tends_to_surface_rendering_as_its_window_shrinks():
    rule = estimator("unisurf", window=[0.5, 0.0005], window_samples=32, free_samples=0, sharpness=10)
    errors = []
    for progress in (0.0, 0.5, 1.0):
        samples, weights = weigh(rule, wall(0.1), progress)
        errors.append(abs((weights * samples.t[0].sin()).sum() - torch.tensor(2.1).sin()))
    assert errors[0] > 5 * errors[1] > 25 * errors[2]
    assert errors[2] < 5e-4


def test_unisurf_samples_free_space_before_its_window():
    samples, _ = weigh(estimator("unisurf", window=0.05, window_samples=6, free_samples=3), wall(0.1))
    t = samples.t[0]
    assert (t.diff() > 0).all()
    assert ((t[:3] >= 1) & (t[:3] <= 2.05)).all()
    assert ((t[3:] - 2.1).abs() <= 0.05).all()


@pytest.mark.parametrize("method", methods())
def test_penalties_are_the_weighted_means(method):
    geometry = Geometry(None, torch.tensor([[[0.0, 0.0, 3.0], [1.0, 0.0, 0.0]]]), None)
    surface = Surface(torch.tensor([True, False]), None, None, None, torch.tensor([0.25, 9.0]))
    terms = estimator(method, smoothness=2, eikonal=0.5).penalties(geometry, surface, 0.0)
    assert {name: term.item() for name, term in terms.items()} == {"smoothness": 0.5, "eikonal": 1.0}
