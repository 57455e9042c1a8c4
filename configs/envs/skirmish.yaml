env: skirmish
t_max: 1_000_000
recipes:
  fast:
    batch_size_run: 32
    buffer_size: 2000
    replay_ratio: 8
