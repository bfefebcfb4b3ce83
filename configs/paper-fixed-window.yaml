# UNISURF's ablation: the window never shrinks.
extends: paper
method: unisurf
estimator:
  window: 1
