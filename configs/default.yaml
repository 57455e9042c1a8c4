# Defaults are declared beside each option. These are the recipes' values in every environment;
# an environment's preset adds its own.
recipes:
  paper:
    prior: group
    group_source: network
    edge_units: absolute
    sigma_flat: 0.01
    optimizer: rmsprop
    lr: 5e-4
    gamma: 0.99
    td_lambda: 0
    target_update_interval: 200
    standardise_rewards: false
    batch_size_run: 1
    batch_size: 32
    replay_ratio: 32
    comm_args:
      message_ratio: 0.3
      addresses: false
      gate_noise: true
      group_loss: q
      group_weight: 0.01
      group_floor: 0
      aib_weight: 0.001
      aib_budget: null
      xib_weight: 0.3
      xib_budget: null
      edge_delay: 0
      price_delay: 0
      warmup: 150_000
