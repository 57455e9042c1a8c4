# HIBCG's sensitivity study (tables 4 and 12, appendix M). Each grid includes the default setting,
# whose runs are shared with paper_comparison in the same results folder.
with:
  config: hibcg
  env_config: sc2
  recipe: paper
  prior: group
  t_max: 2_000_000
grid:
  # The reversed prior, against the default and the flat one.
  - env_args.map_name: [MMM2, 25m]
    shape:
      - {prior: group}
      - {name: hibcg_reversed, sigma_intra: 0.01, sigma_cross: 0.1}
      - &flat {config: hib_flat, prior: flat}
    seed: &seeds [1, 2, 3, 4, 5]
  # Wider and tighter priors. The paper's text gives no values: twice and half the default are our guess.
  - scenario: &3s5z {env_args.map_name: 3s5z, t_max: 1_200_000}
    scales:
      - {name: hibcg_wide, sigma_intra: 0.2, sigma_cross: 0.02}
      - {name: hibcg_tight, sigma_intra: 0.05, sigma_cross: 0.005}
    seed: *seeds
  # The weight on messages.
  - scenario: *3s5z
    comm_args.xib_weight: [0.05, 0.1, 0.2, 0.3, 0.4, 0.5]
    seed: *seeds
  # One group too few or too many.
  - env_args.map_name: [1c3s5z, MMM2]
    groups: [{group_num: 2}, {group_num: 3}, {group_num: 4}, *flat]
    seed: *seeds
  # The warm-up.
  - scenario: [*3s5z, {env_args.map_name: 8m_vs_9m}]
    comm_args.warmup: [0, 150_000]
    seed: *seeds
  # The gate's temperature. Its threshold of 0.5 is left out: here an edge with no KL must be off.
  - scenario: *3s5z
    comm_args.gate_temperature: [0.5, 1.0]
    seed: *seeds
resources:
  cores: 4
  memory_gb: 32
