# A list is a schedule, evenly spaced over the run. Lengths are in radii of the scene's sphere.
steps: 7000
model: hashed
field:
  levels: 8
  coarsest: 16  # cells across the sphere
  finest: 560
  log2_rows: 18  # in each level's hash table
  detail: [130, 400, 700, 700]  # levels finer than this are off
  start_radius: 0.4
march:
  cells: 96  # across the occupancy grid
  step: [0.03, 0.015, 0.01]
train:
  rays: 4096  # in a step
  batches: tiles  # of all the photographs, or one_view
  focus: [0.3, 0.7, 0.7]  # the share of rays that follow the error
  mask: 0.2
  mask_clip: null
  floaters: 0.3  # with no silhouettes: the price of brushing past matter on the way to a surface
  floaters_on_backdrop: [0, 0.1, 0.1, 0.1]  # and on the way to the backdrop
  outlier: [0.5, 0.1, 0.2, 0.4]  # unexplained white light above this counts for less; null gives plain L1
  clipped_as_bounds: true
  clipped_smoothness: 15  # how many times more smoothness a highlight or a wholly clipped pixel adds
  smoothness_reach: [0.06, 0.03, 0.02]  # the longest step between two normals that are compared
  smoothness_skew: 2  # makes most of those steps short
  patches:
    weight: [0, 0.6, 0.6, 0.6, 0.6]
    erosion: [60, 60, 0]  # of surface whose pattern matches no other view
    pitch: [3, 1.3, 1]  # between a patch's samples, in pixels or in 0.002 radii, whichever is more
    sources: 6  # views that a patch is compared with,
    neighbours: 16  # drawn from this many nearest
  stereo:  # a head start, from patches swept along this many rays; null for none
    rays: 30000
    weight: [[0.125, 1], [0.25, 0]]
  evidence:  # for scenes that have it
    points: [1, 1, 0.1]
    depth: [3, 1, 0.3]
    relative_depth: [0, 0.5, 0.5, 0.1, 0.03]
    normals: [0.05, 0.05, 0.01]
  refine_cameras: auto  # if matches between views show them to be wrong; or "on", or "off"
  rates:  # Adam's, for each part of the model
    coarsest_level: [0.01, 0.004, 0.001, 0.0001]
    finest_level: [0.002, 0.002, 0.001, 0.0002]
    field: [0.002, 0.0005, 0.0001, 0.00001]
    colour: [0.008, 0.008, 0.005, 0.0005]
    background: [0.05, 0.03, 0.01]
    exposure: [0.002, 0.0002]
    estimator: 0.002
estimator:
  smoothness: [0.02, 0.005]
  eikonal: 0.005
mesh:
  resolution: 512
preview: 640  # pixels along the longer side
on_gpu:  # laid over the rest on a CUDA device, where a larger batch costs little more
  steps: 6000
  train:
    rays: 8192
methods:  # the chosen method's part is laid over the rest
  unisurf:
    estimator:
      window: [0.4, 0.05, 0.012, 0.004]  # half its length
      window_samples: [12, 6, 5, 5]
      free_samples: [4, 2, 2, 1]
      sharpness: [20, 120, 500, 1500]
