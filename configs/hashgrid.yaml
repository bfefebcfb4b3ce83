# The papers' losses alone, on the model and budget of `fast`: the speed-up without the additions.
extends: fast
field:
  detail: 10000
train:
  focus: 0
  floaters: 0
  floaters_on_backdrop: 0
  outlier: null
  clipped_as_bounds: false
  clipped_smoothness: 0
  smoothness_reach: 0.005
  patches:
    weight: 0
  rates:
    exposure: 0
methods:
  unisurf:
    estimator:
      smoothness: 0.005
      eikonal: 0
      sharpness: 10
  neus:
    estimator:
      smoothness: 0
      eikonal: 0.1
