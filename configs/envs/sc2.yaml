env: sc2
recipes:
  fast:
    buffer_size: 2000
    replay_ratio: 32
