extends: fast
steps: 3200
field:
  log2_rows: 17
train:
  rays: 1024
on_gpu:
  steps: 2000
  train:
    rays: 4096
