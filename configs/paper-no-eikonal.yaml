# NeuS's ablation: no eikonal term.
extends: paper
method: neus
estimator:
  eikonal: 0
