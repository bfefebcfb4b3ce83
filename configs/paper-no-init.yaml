# NeuS's ablation: no geometric initialisation.
extends: paper
method: neus
field:
  start_radius: null
