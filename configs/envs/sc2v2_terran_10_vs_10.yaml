extends: sc2v2
env_args:
  map_name: terran_10_vs_10
