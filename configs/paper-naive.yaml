# NeuS's ablation: the S-density used as a volume density, which peaks in front of the surface.
extends: paper
method: neus
estimator:
  rule: naive
