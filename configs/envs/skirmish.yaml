env: skirmish
recipes:
  fast:
    batch_size_run: 32
    buffer_size: 2000
    replay_ratio: 8
    mixer_args:
      average: true
