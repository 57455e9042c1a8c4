# The runs behind the tables in docs/regularisers.md. A passive regulariser only measures its statistics.
grid:
  - seed: [1, 2, 3]
    task: &tasks
      - {config: hibcg, env_config: planted, env_args.test_distractor_scale: 5, t_max: 15_000, test_interval: 2500, log_interval: 1250}
      - config: qmix
        env_config: skirmish
        env_args.map_name: 3s5z
        t_max: 150_000
        test_interval: 10_000
        target_update_interval: 100 # a shorter schedule than the recipe's, to suit short runs
        epsilon_anneal_time: 50_000
        epsilon_finish: 0.05
    variant:
      - {name: none}
      - {name: std_kl, regularizer: std_kl}
      - {name: cond_kl, regularizer: cond_kl}
      - {name: dual_kl, regularizer: dual_kl}
      - {name: ceb, regularizer: ceb}
      - {name: shape, regularizer: shape}
      - {name: passive_shape, regularizer: shape, regularizer_args.passive: true}
  - seed: [1]
    task: *tasks
    variant:
      - {name: passive_kl, regularizer: dual_kl, regularizer_args.passive: true}
      - {name: passive_ceb, regularizer: ceb, regularizer_args.passive: true}
