env: skirmish
recipes:
  fast:
    batch_size_run: 32
    buffer_size: 2000
    replay_ratio: 8
    target_update_interval: 200
    epsilon_anneal_time: 100_000
    epsilon_finish: 0.02
    comm_args:
      aib_weight: 2e-3
      edge_delay: 50_000
    mixer_args:
      average: true
