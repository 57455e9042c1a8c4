env: gymma
reward_scalarisation: sum
