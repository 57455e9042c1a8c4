env: magent
reward_scalarisation: mean
