env: pettingzoo
reward_scalarisation: sum
recipes:
  fast:
    buffer_size: 2000
    replay_ratio: 8
    mixer_args:
      additive: true
