# UNISURF's ablation: no term that compares nearby normals.
extends: paper
method: unisurf
estimator:
  smoothness: 0
