method: unisurf
estimator:
  smoothness: [0.02, 0.005]
  eikonal: [0.005]
  window: [0.4, 0.05, 0.012, 0.004]
  window_samples: [10.0, 5.0, 4.0, 4.0]
  free_samples: [3.0, 1.0, 1.0, 1.0]
  sharpness: [20.0, 120.0, 500.0, 1500.0]
  sampling: grid
  radius: 1.0
model: hashed
field:
  levels: 4
  coarsest: 16
  finest: 32
  log2_rows: 9
  detail: [130.0, 59.0, 40.0, 40.0]
  start_radius: 0.4
march:
  cells: 16
  step: [0.03, 0.015, 0.01]
preset: fast
scene: {source: /ball, cameras: null, masks: auto, object: null, frame: null, motion: null,
  bounds: null, room: null, depth: auto, holdout: 3, longest_side: 2048}
backend: auto
device: cpu
seed: 0
steps: 300
minutes: null
stop_early: false
tensorboard: false
upright: true
marker_size: null
train:
  mask: [0.2]
  mask_clip: null
  mask_floor: 0.0001
  mask_opacity: total
  floaters: [0.3]
  floaters_on_backdrop: [0.0, 0.1, 0.1, 0.1]
  smoothness_reach: [0.06, 0.03, 0.02]
  smoothness_skew: 2.0
  clipped_smoothness: 15.0
  clipped_above: 0.98
  highlight: 0.2
  outlier: [0.5, 0.1, 0.2, 0.4]
  patches:
    erosion: [60.0, 60.0, 0.0]
    erosion_cosine: 0.5
    texture_noise: 3.0
    usual_mismatch: 0.4
    weight: [0.0, 0.6, 0.6, 0.6, 0.6]
    pitch: [3.0, 1.3, 1.0]
    least_spacing: 0.035
    sources: 4
    neighbours: 16
    occluded_below: 0.2
    least_cosine: 0.2
  stereo: null
  evidence:
    points: [1.0, 1.0, 0.1]
    depth: [3.0, 1.0, 0.3]
    relative_depth: [0.0, 0.5, 0.5, 0.1, 0.03]
    normals: [0.05, 0.05, 0.01]
    drawn: 256
    outlier: 0.02
    thickness: 0.02
    least_cosine: 0.2
    decay: 0.98
  rays: 256
  batches: tiles
  focus: [0.6, 0.85, 0.85]
  refine_cameras: auto
  rates:
    coarsest_level: [0.012, 0.007, 0.003, 0.0002]
    finest_level: [0.002, 0.002, 0.002, 0.0003]
    field: [0.002, 0.001, 0.0004, 2.0e-05]
    colour: [0.012, 0.012, 0.006, 0.0007]
    background: [0.05, 0.03, 0.01]
    exposure: [0.002, 0.0002]
    estimator: [0.002]
resolution:
  cell: 0.55
  most_cells: 560
  patch_spacing: 0.56
  march_step: [8.4, 4.2, 2.8]
  mesh_cell: 1.094
  texel: 0.28
mesh: {resolution: 28, keep_unseen: false}
refine: {steps: 12, later_steps: 5, longest_edge: 2.4, most_vertices: 0, views: 16,
  shading: true}
labels: true
sequence: {steps: 0.07, start: 0.45}
preview: 640
