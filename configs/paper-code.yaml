# UNISURF as its released code has it. For other methods this is `paper`.
extends: paper
methods:
  unisurf:
    steps: 400000
    field:
      unit_normals: false
      colour_slope: 2  # (tanh + 1) / 2
    train:
      rates:  # halved at epochs 4,000 and 8,000 of 49 views
        networks: [[0.49, 0.0001], [0.49, 0.00005], [0.98, 0.00005], [0.98, 0.000025]]
    estimator:
      sampling: code
      window: [[0, 2], [0.4992887, 0.1]]
      free_samples: [[0.0125025, 0], [0.0125025, 32]]  # after step 5,000
