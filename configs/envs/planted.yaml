env: planted
reward_scalarisation: mean
group_num: 3
t_max: 100_000
test_interval: 10_000
test_nepisode: 128
recipes:
  fast:
    gamma: 0.5
    batch_size_run: 32
    replay_ratio: 8
    epsilon_anneal_time: 20_000
