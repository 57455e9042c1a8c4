env: sc2
recipes:
  fast:
    replay_ratio: 32
