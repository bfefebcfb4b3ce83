import numpy as np
import pytest
import torch
import trimesh

from fastsurf.ops import using_backend
from fastsurf.refine.solver import rises
from fastsurf.refine.subdivision import subdivided
from fastsurf.refine.surface import Surface


def surface_of(mesh):
    with using_backend("cpu") as ops:
        vertices, count = torch.tensor(mesh.vertices, dtype=torch.float32), len(mesh.vertices)
        return Surface(ops.refinement, vertices, np.int32(mesh.faces), torch.arange(count).int(), torch.zeros(count))


@pytest.mark.parametrize("seed", range(4))
def test_any_subdivisions_and_moves_leave_a_closed_mesh_with_no_fold(seed):
    torch.manual_seed(seed)
    surface = surface_of(trimesh.creation.icosphere(2))
    for share in (0.7, 0.3):
        surface = subdivided(surface, torch.rand(len(surface)) < share)
    before = surface.vertices
    for _ in range(10):
        surface.move(torch.randn(len(surface)) * surface.shapes.spacings * 0.5)
    mesh = trimesh.Trimesh(surface.vertices, surface.faces, process=False)
    assert mesh.is_watertight and mesh.is_winding_consistent and mesh.euler_number == 2
    assert (surface.vertices != before).any(1).float().mean() > 0.8
    assert surface.ops.ring_shapes(surface.rings, surface.vertices).flatnesses.min() >= 0.2


def test_new_vertices_lie_on_the_curved_surface():
    surface = surface_of(trimesh.creation.icosphere(2))
    finer = subdivided(surface, torch.ones(len(surface), dtype=torch.bool))
    assert len(finer.faces) == 4 * len(surface.faces)
    assert (finer.vertices.norm(dim=1) - 1).abs().max() < 0.003  # a chord's middle is 0.01 inside


def test_the_prior_alone_does_not_shrink_a_wire():
    wire = surface_of(trimesh.creation.torus(1, 0.02, major_sections=300, minor_sections=6))
    for _ in range(20):
        wire.move(rises(wire, torch.zeros(11, len(wire)), 0.02, 0.004))
    x, y, z = wire.vertices.T
    assert torch.hypot(torch.hypot(x, y) - 1, z).mean() == pytest.approx(0.02, rel=0.05)


def test_a_speck_of_almost_no_size_does_not_upset_the_rest():
    speck = trimesh.creation.icosphere(0, radius=1e-8)
    surface = surface_of(trimesh.creation.icosphere(2) + speck)
    equations = torch.zeros(11, len(surface))
    equations[:2], equations[2:5] = torch.tensor([[1e6], [1e4]]), 1e6
    assert rises(surface, equations, 0.3, 0.1)[surface.vertices.norm(dim=1) > 0.5] == pytest.approx(0.01, rel=0.1)
