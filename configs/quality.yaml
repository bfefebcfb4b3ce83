extends: fast
steps: 20000
mesh:
  resolution: 768
on_gpu:
  steps: 18000
