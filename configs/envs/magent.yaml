env: magent
reward_scalarisation: mean
test_nepisode: 16
recipes:
  fast:
    t_max: 300_000
    buffer_size: 500
    test_interval: 10_000
    gamma: 0.95
    obs_agent_id: false
    batch_size_run: 16
    batch_size: 16
    window: 8
    burn_in: 2
    replay_ratio: 4
    epsilon_anneal_time: 30_000
    epsilon_finish: 0.02
    comm_args:
      group_window: 3 # no more than burn_in + 1, so that learning sees the groups that were acted on
  paper:
    buffer_size: 1000
    hidden_dim: 128
    epsilon_anneal_time: 500_000
    comm_args:
      message_ratio: 0.05
