# The study's runs, most important first. Seeds 1 to 3 and 101, which informed the defaults, are not among them.
with:
  test_interval: 10_000
  log_interval: 10_000
  checkpoint_replay: false
resources:
  cores: 1
grid:
  - seed: &seeds [4, 5, 6]
    task: &MMM2 {env_config: skirmish, env_args.map_name: MMM2, t_max: 600_000}
    config:
      - hibcg
      - &group {config: hibcg, name: hibcg_group, prior: group}
      - hib_flat
      - {config: hibcg, name: hibcg_muted, mute: true}
      - gacg
      - qmix
  - seed: *seeds
    task:
      - {env_config: magent, env_args.map_name: battle_36, t_max: 500_000}
      - {env_config: skirmish, env_args.map_name: 3s5z, t_max: 1_000_000}
    config: [hibcg, *group, hib_flat, gacg, qmix]
  - seed: 4
    recipe: paper
    task:
      - {env_config: skirmish, env_args.map_name: MMM2, t_max: 100_000}
      - {env_config: magent, env_args.map_name: battle_36, t_max: 50_000}
    config: [{config: hibcg, name: paper_group}, {config: hib_flat, name: paper_flat}]
  - seed: 4
    config: hibcg
    task:
      - &1c3s5z {env_config: skirmish, env_args.map_name: 1c3s5z, t_max: 400_000}
      - {env_config: skirmish, env_args.map_name: 25m, t_max: 200_000}
      - &protoss {env_config: skirmish, env_args.map_name: protoss_8_vs_8, t_max: 400_000}
      - &terran {env_config: skirmish, env_args.map_name: terran_10_vs_10, t_max: 400_000}
      - {env_config: magent, env_args.map_name: battle_64, t_max: 150_000}
      - {env_config: magent, env_args.map_name: battle_100, t_max: 100_000}
  - seed: *seeds
    task: *MMM2
    config:
      - bvme
      - aib_only
      - {config: hibcg, name: hibcg_reversed, prior: group, sigma_intra: 0.01, sigma_cross: 0.1}
  # Added because HIBCG's first seed won little on these maps.
  - {seed: 4, config: qmix, task: [*1c3s5z, *protoss, *terran]}
  - {seed: [5, 6], config: [hibcg, qmix], task: *1c3s5z}
