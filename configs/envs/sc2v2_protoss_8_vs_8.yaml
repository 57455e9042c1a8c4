extends: sc2v2
env_args:
  map_name: protoss_8_vs_8
