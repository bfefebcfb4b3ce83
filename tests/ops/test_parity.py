"""Every kernel's values and gradients against `reference`, on each instruction set that the machine has."""

import numpy as np
import pytest
import torch
from torch.nn.functional import normalize

from fastsurf.ops.cpu import CpuBackend
from fastsurf.ops.cpu.library import instruction_sets
from fastsurf.ops.parameters import (
    COLOUR_SHAPES,
    FEATURES,
    FieldParameters,
    field_shapes,
    grid_levels,
    weight_count,
)
from fastsurf.ops.records import Band, Geometry, Patches, Photos, Rays
from fastsurf.ops.reference import Backend
from fastsurf.scene.cameras import Sphere, packed_cameras

REFERENCE = Backend(torch.device("cpu"))
SIZES = [0, 1, 37, 1031]


@pytest.fixture(params=instruction_sets())
def native(request):
    return CpuBackend(request.param, threads=3)


def assert_same(actual, expected, tolerance=2e-4):
    """Relative to the largest value, since sums of many terms cancel."""
    for got, wanted in zip(actual, expected, strict=True):
        scale = wanted.abs().max().item() if wanted.numel() else 0
        torch.testing.assert_close(got, wanted, rtol=0, atol=tolerance * scale + 1e-7)


def with_gradients(operation, *inputs):
    """The outputs, then the gradient of a fixed random mix of them by each input."""
    leaves = [tensor.clone().requires_grad_() for tensor in inputs]
    outputs = operation(*leaves)
    outputs = [outputs] if isinstance(outputs, torch.Tensor) else list(outputs)
    generator = torch.Generator().manual_seed(1)
    sum((output * torch.randn(output.shape, generator=generator)).sum() for output in outputs).backward()
    gradients = [torch.zeros_like(leaf) if leaf.grad is None else leaf.grad for leaf in leaves]
    return [output.detach() for output in outputs] + gradients


def random_field(count=8, active=8, amplitude=0.1):
    levels = grid_levels(count, 4, 64, log2_rows=11)  # both dense and hashed
    table, weights = torch.randn(levels[-1].end_row, 4), torch.randn(weight_count(field_shapes(count)))
    return FieldParameters(table * amplitude, weights * 0.1, levels, active, 0.5)


def random_rays(count):
    origins = normalize(torch.randn(count, 3), dim=-1) * 2.5
    return Rays.through_sphere(origins, normalize(torch.randn(count, 3) * 0.4 - origins, dim=-1))


def random_photos():
    sizes = np.array([[40, 30], [33, 47], [40, 30]])
    projections = []
    for (width, height), turn in zip(sizes, (0.0, 0.3, -0.25), strict=True):
        lens = np.array([[50, 0, width / 2], [0, 50, height / 2], [0, 0, 1]])
        rotation = np.array([[np.cos(turn), 0, np.sin(turn)], [0, 1, 0], [-np.sin(turn), 0, np.cos(turn)]])
        projections.append(lens @ np.c_[rotation, [0, 0, 3]])
    areas = sizes.prod(1)
    pixels = torch.randint(256, (areas.sum(), 4), dtype=torch.uint8)
    cameras = packed_cameras(np.stack(projections), Sphere((0, 0, 0), 1))
    return Photos(pixels, torch.tensor(np.c_[areas.cumsum() - areas, sizes]), cameras)


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize(("count", "active"), [(4, 1), (8, 8), (8, 3), (12, 9), (16, 16)])
def test_geometry(native, size, count, active):
    field, points = random_field(count, active), torch.rand(size, 3) * 2.2 - 1.1

    def geometry(backend):
        def operation(table, weights):
            return backend.geometry(FieldParameters(table, weights, field.levels, active, 0.5), points)

        return with_gradients(operation, field.table, field.weights)

    assert_same(geometry(native), geometry(REFERENCE))
    assert_same([native.level(field, points)], [REFERENCE.level(field, points)])
    with torch.no_grad():
        assert_same(native.geometry(field, points), REFERENCE.geometry(field, points))


def test_gradients_do_not_depend_on_the_thread_count(native):
    field, points = random_field(active=2), torch.rand(5000, 3) * 2 - 1

    def operation(table, weights):
        return native.geometry(FieldParameters(table, weights, field.levels, 2, 0.5), points)

    results = []
    for threads in (1, 2, 16):
        native.kernels("set_threads", threads)
        results.append(with_gradients(operation, field.table, field.weights))
    assert all(torch.equal(a, b) for other in results[1:] for a, b in zip(results[0], other, strict=True))


@pytest.mark.parametrize("size", SIZES)
def test_colour(native, size):
    inputs = torch.randn(weight_count(COLOUR_SHAPES)) * 0.2, torch.randn(size, 3, 3), torch.randn(size, 3, FEATURES)
    level, directions = torch.zeros(size, 3), random_rays(size).directions

    def colour(backend):
        return with_gradients(lambda w, g, f: backend.colour(w, Geometry(level, g, f), directions), *inputs)

    assert_same(colour(native), colour(REFERENCE))


@pytest.mark.parametrize("size", SIZES)
def test_composite_with_clear_and_opaque_samples(native, size):
    inputs = (torch.rand(size, 7) * 1.4 - 0.2).clamp(0, 1), torch.rand(size, 7, 3)
    assert_same(with_gradients(native.composite, *inputs), with_gradients(REFERENCE.composite, *inputs))


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize("band", [Band(-0.05, 0.05), Band(0.0, 0.1)])
def test_march(native, size, band):
    arguments = random_field(), torch.rand(10, 10, 10) < 0.8, random_rays(size), torch.rand(size), 0.03, band, 5
    got, wanted = native.march(*arguments), REFERENCE.march(*arguments)
    assert torch.equal(got.hit, wanted.hit)
    assert_same(got[:2], wanted[:2])
    assert size < 100 or 0.1 < got.hit.float().mean() < 0.9


@pytest.mark.parametrize("size", SIZES)
def test_background(native, size):
    (grid,) = grid_levels(1, 9, 9, log2_rows=20)
    table, rays, jitter, wanted = torch.randn(grid.rows, 4), random_rays(size), torch.rand(size), torch.rand(size) < 0.7

    def background(backend):
        return with_gradients(lambda values: backend.background(values, grid, rays, jitter, wanted), table)

    assert_same(background(native), background(REFERENCE))


@pytest.mark.parametrize("size", SIZES)
def test_rays_and_pixels(native, size):
    photos, views, positions = random_photos(), torch.randint(3, (size,)), torch.rand(size, 2) * 60 - 5
    assert_same(native.rays(photos.cameras, views, positions), REFERENCE.rays(photos.cameras, views, positions))
    assert_same([native.pixels(photos, views, positions)], [REFERENCE.pixels(photos, views, positions)])


@pytest.mark.parametrize("size", SIZES)
def test_patches(native, size):
    photos, views = random_photos(), torch.randint(3, (size,))
    sources = (views[:, None] + torch.tensor([1, 2])) % 3
    offsets = torch.cartesian_prod(torch.arange(8) - 3.5, torch.arange(4) - 1.5).T * 0.9
    patches = Patches(views, torch.rand(size, 2) * 34, sources, offsets, 2.0, 0.2)
    planes = (torch.tensor([0, 0, 1 / 3]) + 0.05 * torch.randn(size, 3)) * (torch.rand(size, 1) < 0.9)
    got, wanted = (with_gradients(lambda p, b=b: b.correlate(photos, patches, p), planes) for b in (native, REFERENCE))
    assert_same(got[:1], wanted[:1])
    # Bilinear slopes jump at pixel edges, and rounding may put a sample on either side of one.
    agree = torch.isclose(got[1], wanted[1], rtol=1e-2, atol=1e-2).all(1)
    assert (~agree).sum() <= size // 100
    assert size < 100 or 0.2 < (got[0] != 0).float().mean() < 0.9


@pytest.mark.parametrize("size", [*SIZES, 70_001])
def test_adam_moves_only_entries_with_a_finite_gradient(native, size):
    gradient = torch.randn(size) * (torch.rand(size) < 0.5)
    gradient[3::11], gradient[5::13] = torch.nan, torch.inf
    before = torch.randn(size), gradient, torch.randn(size), torch.rand(size)
    got, wanted = [tensor.clone() for tensor in before], [tensor.clone() for tensor in before]
    native.adam(*got, 0.01)
    REFERENCE.adam(*wanted, 0.01)
    assert_same(got, wanted)
    untouched = (gradient == 0) | ~gradient.isfinite()
    assert torch.equal(got[0][untouched], before[0][untouched])
    assert not got[1].any()


def test_wild_points_spoil_only_their_own_results(native):
    field, points = random_field(), torch.rand(40, 3)
    wild = points.clone()
    wild[::2] = torch.tensor([torch.nan, torch.inf, -1e30])
    assert torch.equal(native.level(field, wild)[1::2], native.level(field, points)[1::2])


def test_wrong_shapes_and_indices_are_refused(native):
    with pytest.raises(ValueError, match="Expected"):
        native.level(random_field(), torch.rand(5, 2))
    with pytest.raises(ValueError, match="Expected"):
        native.level(random_field(), torch.rand(5, 3).double())
    with pytest.raises(ValueError, match="below 3"):
        native.pixels(random_photos(), torch.tensor([3]), torch.zeros(1, 2))


def test_the_kernels_were_built():
    assert "portable" in instruction_sets()
