method: neus
estimator:
  smoothness: [0.02, 0.005]
  eikonal: [0.005]
  samples: [16.0, 8.0, 6.0, 6.0]
  least_sharpness: [15.0, 100.0, 300.0, 800.0]
  most_sharpness: [20.0, 200.0, 800.0, 2000.0]
  sampling: grid
  rule: unbiased
  annealed: [1.0]
model: hashed
field:
  levels: 4
  coarsest: 4
  finest: 24
  log2_rows: 8
  detail: [130.0, 400.0, 700.0, 700.0]
  start_radius: 0.4
march:
  cells: 12
  step: [0.03, 0.015, 0.01]
preset: fast
scene: {source: /ball, cameras: null, masks: auto, bounds: null, room: null, depth: auto,
  holdout: 2}
backend: auto
device: auto
seed: 0
steps: 200
minutes: null
stop_early: false
tensorboard: false
train:
  rays: 128
  batches: tiles
  focus: [0.3, 0.7, 0.7]
  mask: [0.2]
  mask_clip: null
  floaters: [0.3]
  floaters_on_backdrop: [0.0, 0.1, 0.1, 0.1]
  outlier: [0.5, 0.1, 0.2, 0.4]
  clipped_as_bounds: true
  clipped_smoothness: 15.0
  smoothness_reach: [0.06, 0.03, 0.02]
  smoothness_skew: 2.0
  patches:
    weight: [0.0, 0.4, 0.4, 0.4, 0.4]
    pitch: [3.0, 1.3, 1.0]
    sources: 6
    neighbours: 16
  evidence:
    points: [1.0, 1.0, 0.1]
    depth: [3.0, 1.0, 0.3]
    relative_depth: [0.0, 0.5, 0.5, 0.1, 0.03]
    normals: [0.05, 0.05, 0.01]
  refine_cameras: auto
  rates:
    coarsest_level: [0.01, 0.004, 0.001, 0.0001]
    finest_level: [0.002, 0.002, 0.001, 0.0002]
    field: [0.002, 0.0005, 0.0001, 1.0e-05]
    colour: [0.008, 0.008, 0.005, 0.0005]
    background: [0.05, 0.03, 0.01]
    exposure: [0.002, 0.0002]
    estimator: [0.002]
mesh: {resolution: 32, keep_unseen: false}
preview: 640
