env: planted
reward_scalarisation: mean
t_max: 50_000
test_interval: 5000
test_nepisode: 128
recipes:
  fast:
    lr: 2e-3
    gamma: 0.5
    batch_size_run: 32
    replay_ratio: 6
    epsilon_anneal_time: 15_000
