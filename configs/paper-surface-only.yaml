# UNISURF's ablation: colour from the surface point alone, with no volume rendering.
extends: paper
method: unisurf
estimator:
  sampling: surface
