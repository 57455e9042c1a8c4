# HIBCG's component ablation (figure 4, table 2), and its homogeneous control on 25m.
# Runs that paper_comparison has made in the same results folder are not made again.
with:
  recipe: paper
grid:
  - scenario:
      - {env_config: sc2, env_args.map_name: 3s5z, t_max: 1_200_000}
      - {env_config: sc2, env_args.map_name: MMM2, t_max: 2_000_000}
      - {env_config: magent, env_args.map_name: battle_36, t_max: 3_000_000}
    config: [qmix, gacg, aib_only, bvme, hib_flat, {config: hibcg, prior: group}]
    seed: [1, 2, 3, 4, 5]
  - scenario: {env_config: sc2, env_args.map_name: 25m, t_max: 2_000_000}
    config: [aib_only, hib_flat, {config: hibcg, prior: group}]
    seed: [1, 2, 3, 4, 5]
resources:
  cores: 4
  memory_gb: 32
