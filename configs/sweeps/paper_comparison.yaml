# HIBCG's main comparison (figure 3, tables 9 to 11): 8 methods, 9 scenarios and 5 seeds.
with:
  recipe: paper
grid:
  scenario:
    - {env_config: sc2, env_args.map_name: 3s5z, t_max: 1_200_000}
    - {env_config: sc2, env_args.map_name: 1c3s5z, t_max: 2_000_000}
    - {env_config: sc2, env_args.map_name: MMM2, t_max: 2_000_000}
    - {env_config: sc2, env_args.map_name: 25m, t_max: 2_000_000}
    - {env_config: sc2v2, env_args.map_name: protoss_8_vs_8, t_max: 2_000_000}
    - {env_config: sc2v2, env_args.map_name: terran_10_vs_10, t_max: 2_000_000}
    - {env_config: magent, env_args.map_name: battle_36, t_max: 3_000_000}
    - {env_config: magent, env_args.map_name: battle_64, t_max: 2_000_000}
    - {env_config: magent, env_args.map_name: battle_100, t_max: 2_000_000}
  config: [{config: hibcg, prior: group}, hib_flat, qmix, gacg, bvme, magi, commformer, expocomm]
  seed: [1, 2, 3, 4, 5]
resources:
  cores: 4
  memory_gb: 32
