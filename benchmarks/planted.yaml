# The runs behind results/planted.md. Only the last test is reported, so there are no others.
with:
  env_config: planted
  test_interval: 30_000
  test_nepisode: 256
grid:
  - seed: [1, 2, 3, 4, 5]
    config: [hibcg, hib_flat]
    env_args.map_name: [teams, bridge, solo]
  - seed: [1, 2, 3, 4, 5]
    config: [hibcg]
    variant:
      - {name: agents_36, env_args.n_teams: 4, env_args.team_size: 9}
      - {name: unequal, env_args.team_sizes: [6, 3, 1]}
      - {name: auto_2, group_num: auto, env_args.n_teams: 2, t_max: 15_000}
      - {name: auto_3, group_num: auto, env_args.n_teams: 3, t_max: 15_000}
      - {name: auto_4, group_num: auto, env_args.n_teams: 4, t_max: 15_000}
  - seed: [1]
    config: [hibcg]
    variant:
      - {name: agents_100, env_args.n_teams: 4, env_args.team_size: 25}
      - {name: roles, group_source: roles}
  - seed: [1, 2, 3]
    config: [hibcg]
    variant:
      - {name: bandwidth_10, comm_args.bandwidth: 10}
      - {name: bandwidth_20, comm_args.bandwidth: 20}
  - seed: [1]
    config:
      - {config: expocomm, name: one_peer, comm_args.topology: one_peer, comm_args.auxiliary: contrastive}
      - aib_only
      - bvme
      - gacg
      - magi
      - commformer
      - expocomm
      - qmix
    task: [{env_args.n_teams: 1, env_args.team_size: 6, env_args.secret_period: 6, t_max: 15_000}]
  - config: [{config: hibcg, name: group_prior, prior: group}, aib_only, bvme, gacg, magi, commformer, expocomm, qmix, vdn, iql]
    task:
      - {env_args.map_name: teams, seed: 1}
      - {env_args.map_name: teams, seed: 2}
      - {env_args.map_name: bridge, seed: 1}
      - {env_args.map_name: bridge, seed: 2}
      - {env_args.map_name: solo, seed: 1}
  - {config: [qmix], env_args.map_name: [solo], seed: [2, 3, 4, 5]}
