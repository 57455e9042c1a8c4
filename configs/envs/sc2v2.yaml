extends: sc2
env: sc2v2
recipes:
  paper:
    sigma_cross: 0.05
    comm_args:
      warmup: 100_000
