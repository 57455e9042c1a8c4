env: planted
reward_scalarisation: mean
t_max: 30_000
test_interval: 5000
test_nepisode: 128
recipes:
  fast:
    hidden_dim: 32
    lr: 5e-3
    gamma: 0.5
    batch_size_run: 32
    replay_ratio: 6
    epsilon_anneal_time: 15_000
    comm_args:
      group_centred: false # the team's mean does not drift here
      edge_delay: 7000
      price_delay: 12_000
    mixer_args:
      average: true
