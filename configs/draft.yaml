extends: fast
steps: 3200
field:
  log2_rows: 17
train:
  rays: 1024
