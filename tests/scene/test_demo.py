import pytest
import torch
from torch.nn.functional import normalize

from fastsurf.scene import demo


@pytest.mark.parametrize("name", [name for name in demo.NAMES if name != "demo/room"])
def test_rays_stop_on_the_first_zero_of_the_level(name):
    solid, origin = demo.NAMES[name].solid, torch.tensor([300.0, -150.0, 200.0])
    directions = normalize(torch.randn(2000, 3) * 35 - origin, dim=-1)
    depth = solid.depth(origin, directions)
    hit = depth.isfinite()
    assert 0.1 < hit.float().mean() < 0.9
    assert solid.level(origin + depth[hit, None] * directions[hit]).abs().max() < 0.02
    t = torch.linspace(280, 500, 200)
    levels = solid.level(origin + t[:, None, None] * directions)
    assert levels[t[:, None] < depth].min() > -0.02
