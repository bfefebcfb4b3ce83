steps: 2000
field:
  levels: 8
  coarsest: 16
  finest: 1024
  log2_rows: 17
  detail: [60, 400, 1100, 1100]
  start_radius: 0.5
march:
  cells: 96
  step: [0.03, 0.015, 0.01]
train:
  rays: 1024
  focus: 0.5
  mask: 0.1
  opacity: 0.01
  clipped_as_bounds: true
  smoothness_reach: [0.02, 0.004, 0.002]
  patches:
    weight: [0, 1, 1, 1, 1]
    pitch: [3, 1.3, 1]
    sources: 4
    neighbours: 8
    tolerance: 0.5
    noise: 1.0
  rates:
    coarsest_level: [0.01, 0.004, 0.001, 0.0001]
    finest_level: [0.002, 0.002, 0.001, 0.0002]
    field: [0.002, 0.0005, 0.0001, 0.00001]
    colour: [0.005, 0.005, 0.003, 0.0005]
    background: [0.1, 0.05, 0.02]
    exposure: [0.002, 0.0002]
    estimator: 0.02
mesh:
  resolution: 512
methods:
  unisurf:
    estimator:
      smoothness: [0.02, 0.005]
      eikonal: 0.02
      window: [0.5, 0.06, 0.015, 0.006]
      window_samples: 6
      free_samples: 2
      sharpness: [15, 100, 400, 1000]
  neus:
    estimator:
      smoothness: [0.02, 0.005]
      samples: 8
      eikonal: 0.02
      least_sharpness: [15, 100, 300, 800]
      most_sharpness: [20, 200, 800, 2000]
