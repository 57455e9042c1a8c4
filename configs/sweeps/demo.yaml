# Does the group prior help on a task whose right graph is known? It needs no game, and takes a few minutes.
with:
  env_config: planted
  t_max: 20_000
  test_interval: 2000
grid:
  config: [{config: hibcg, prior: group}, hib_flat, qmix]
  seed: [1, 2]
