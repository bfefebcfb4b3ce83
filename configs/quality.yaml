# Priors and flat patches both round fine detail off, so a long run lets them fade once the shape is sure.
extends: fast
steps: 12000
field:
  log2_rows: 18
train:
  rays: 4096
  floaters: [0.3, 0.3, 0.05, 0.03]
  floaters_on_backdrop: [0, 0.1, 0.02, 0.01]
  outlier: [0.5, 0.1, 0.4, 1]
  clipped_smoothness: 40
  patches:
    weight: [0, 0.6, 0.4, 0.15, 0.1]
    erosion: [60, 60, 0, 0]
    sources: 6
    pitch: [3, 1.3, 0.8, 0.7]
  rates:
    coarsest_level: [0.01, 0.004, 0.002, 0.0002]
    finest_level: [0.002, 0.002, 0.002, 0.0003]
estimator:
  smoothness: [0.02, 0.006, 0.0015, 0.001]
resolution:
  mesh_cell: 0.729
refine:
  steps: 16
  later_steps: 10
  longest_edge: 1.2
  most_vertices: 4000000
on_gpu:
  steps: 10000
  train:
    rays: 8192
methods:
  unisurf:  # its surface pits under highlights sooner than a signed distance's does
    train:
      outlier: [0.5, 0.1, 0.25, 0.5]
      patches:
        erosion: [60, 30, 0, 0, 0, 0, 0]
    estimator:
      smoothness: [0.02, 0.007, 0.0025, 0.0015]
      window_samples: [12, 6, 5, 5]
      free_samples: [4, 2, 2, 1]
  neus:
    estimator:
      smoothness: [0.008, 0.003, 0.0015, 0.001]
