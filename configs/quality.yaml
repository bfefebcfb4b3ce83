extends: fast
steps: 24000
mesh:
  resolution: 768
