# A list is a schedule, evenly spaced over the run. Lengths are in radii of the scene's sphere.
steps: 3200
model: hashed
resolution:  # One length, the hash grid's finest cell, sets each value that is null in this file.
  cell: 0.55  # times what a pixel covers on the object,
  most_cells: 560  # but with no more than this many across the sphere
  patch_spacing: 0.56  # these four are in finest cells
  march_step: [8.4, 4.2, 2.8]
  mesh_cell: 1.094
  texel: 0.28
field:
  levels: 8
  coarsest: 16  # cells across the sphere
  finest: null  # likewise; a number here sets the length itself
  log2_rows: 17  # in each level's hash table
  detail: null  # coarse to fine: levels with more cells than this schedule are off
  start_radius: 0.4
march:
  cells: 96  # across the occupancy grid
  step: null
train:
  rays: 3072  # in a step
  batches: tiles  # of all the photographs, or one_view
  focus: [0.6, 0.85, 0.85]  # the share of rays that are drawn in proportion to the error
  mask: 0.2  # this and the other losses' values are their weights
  mask_clip: null
  floaters: 0.3  # with no silhouettes: on matter that a ray passes close to on its way to a surface,
  floaters_on_backdrop: [0, 0.1, 0.1, 0.1]  # or on its way to the background
  outlier: [0.5, 0.1, 0.2, 0.4]  # unexplained white light above this counts for less; null gives plain L1
  clipped_smoothness: 15  # how many times more smoothness a highlight or a wholly clipped pixel adds
  smoothness_reach: [0.06, 0.03, 0.02]  # the longest step between two normals that are compared
  smoothness_skew: 2  # makes most of those steps short
  patches:  # NCC between views
    weight: [0, 0.6, 0.6, 0.6, 0.6]
    erosion: [60, 60, 0]  # of surface whose texture matches no other view
    pitch: [3, 1.3, 1]  # the spacing of a patch's samples, in pixels or in least_spacing, whichever is longer
    least_spacing: null
    sources: 4  # views that a patch is compared with,
    neighbours: 16  # drawn from this many nearest
  stereo:  # a head start, from a plane sweep along this many rays; null for none
    rays: 30000
    weight: [[0.125, 1], [0.25, 0]]
  evidence:  # depth and normal priors, for scenes that have them
    points: [1, 1, 0.1]
    depth: [3, 1, 0.3]
    relative_depth: [0, 0.5, 0.5, 0.1, 0.03]
    normals: [0.05, 0.05, 0.01]
  refine_cameras: auto  # if matches between views show them to be wrong; or "on", or "off"
  rates:  # Adam's, for each part of the model
    coarsest_level: [0.012, 0.007, 0.003, 0.0002]
    finest_level: [0.002, 0.002, 0.002, 0.0003]
    field: [0.002, 0.001, 0.0004, 0.00002]
    colour: [0.012, 0.012, 0.006, 0.0007]
    background: [0.05, 0.03, 0.01]
    exposure: [0.002, 0.0002]
    estimator: 0.002
estimator:
  smoothness: [0.02, 0.005]
  eikonal: 0.005
mesh:
  resolution: null  # cells across the sphere
refine:  # the mesh and the cameras, against the full-size photographs; null for none
  steps: 12  # on the field's own mesh
  later_steps: 5  # after each subdivision
  longest_edge: 2.4  # in pixels; longer edges are split where there is detail,
  most_vertices: 1500000  # as long as the mesh stays within this
  views: 16  # that each piece of surface is compared in
  shading: true  # highlights, and light that turns with the camera, count as evidence of the normal
preview: 640  # pixels along the longer side
on_gpu:  # laid over the rest on a CUDA device, where a larger batch costs little more
  steps: 4000
  train:
    rays: 4096
methods:  # the chosen method's part is laid over the rest
  unisurf:
    estimator:
      window: [0.4, 0.05, 0.012, 0.004]  # half the length of the interval round the root that is sampled
      window_samples: [10, 5, 4, 4]
      free_samples: [3, 1, 1, 1]
      sharpness: [20, 120, 500, 1500]
  neus:  # a signed distance pits less, and with less smoothness it carves dark hollows deeper
    train:
      clipped_smoothness: 30
    estimator:
      smoothness: [0.008, 0.003]
      samples: [12, 6, 5, 5]
