"""Wearing away surface whose pattern matches no other view, as across the mouth of a deep hollow.

There the true surface is too far off for any gradient to point to it, but it can only lie farther from the camera.
"""

import torch
from torch import Tensor

TEXTURE_NOISE = 3.0  # grey levels; a patch of this contrast has a texture of one half
SQUARELY = 0.5  # the least cosine to the camera, since patches near an outline fail for other reasons
MATCHED = 0.6  # a correlation
GRADES = 16  # of texture; an empty one counts as failing
USUALLY_FAILING = 0.4


def erosion(level: Tensor, correlation: Tensor, texture: Tensor, excess: Tensor) -> Tensor:
    """Losses [R] of value zero that raise `level` [R], by `correlation` [R, S] and `texture` [R] from 0 to 1."""
    with torch.no_grad():
        failure = (1 - correlation.amax(1) / MATCHED).clamp(0, 1)
        # Noise, gloss and wrong cameras fail too. So a failure counts only where patches like it mostly match.
        grades = (texture * GRADES).long().clamp(0, GRADES - 1)
        failures = level.new_ones(GRADES).index_add_(0, grades, failure)
        usual = failures / level.new_ones(GRADES).index_add_(0, grades, torch.ones_like(failure))
        surprise = failure * (1 - usual / USUALLY_FAILING).relu()[grades] * (2 * texture - 1).relu()
        pull = surprise * excess.relu().sum(1)  # only where the photograph is darker, which no highlight is
    return pull * (level.detach() - level)
