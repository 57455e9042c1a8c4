env: pettingzoo
reward_scalarisation: sum
