extends: fast
steps: 20000
mesh:
  resolution: 768
