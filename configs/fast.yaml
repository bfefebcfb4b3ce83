steps: 3000
field:
  levels: 8
  coarsest: 16
  finest: 560
  log2_rows: 17
  detail: [60, 300, 700, 700]
  start_radius: 0.4
march:
  cells: 96
  step: [0.03, 0.015, 0.01]
train:
  rays: 1024
  focus: [0.3, 0.7, 0.7]
  mask: 0.1
  floaters: 0.3
  floaters_on_backdrop: [0, 0.1, 0.1, 0.1]
  outlier: [0.5, 0.1, 0.2, 0.4]
  clipped_as_bounds: true
  smoothness_reach: [0.06, 0.03, 0.02]
  patches:
    weight: [0, 0.4, 0.4, 0.4, 0.4]
    pitch: [3, 1.3, 1]
    sources: 6
    neighbours: 16
  rates:
    coarsest_level: [0.01, 0.004, 0.001, 0.0001]
    finest_level: [0.002, 0.002, 0.001, 0.0002]
    field: [0.002, 0.0005, 0.0001, 0.00001]
    colour: [0.008, 0.008, 0.005, 0.0005]
    background: [0.05, 0.03, 0.01]
    exposure: [0.002, 0.0002]
    estimator: 0.02
mesh:
  resolution: 512
methods:
  unisurf:
    estimator:
      smoothness: [0.02, 0.005]
      eikonal: 0.005
      window: [0.4, 0.05, 0.012, 0.004]
      window_samples: [12, 6, 5, 5]
      free_samples: [4, 2, 2, 1]
      sharpness: [20, 120, 500, 1500]
  neus:
    estimator:
      smoothness: [0.02, 0.005]
      samples: [16, 8, 6, 6]
      eikonal: 0.005
      least_sharpness: [15, 100, 300, 800]
      most_sharpness: [20, 200, 800, 2000]
