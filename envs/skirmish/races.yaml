# SMACv2's races. The map name, <race>_<allies>_vs_<enemies>, adds the team sizes.
protoss:
  episode_limit: 200
  types: [stalker, zealot, colossus]
  random_teams:
    weights: {stalker: 0.45, zealot: 0.45, colossus: 0.1}
terran:
  episode_limit: 200
  types: [marine, marauder, medivac]
  random_teams:
    weights: {marine: 0.45, marauder: 0.45, medivac: 0.1}
zerg:
  episode_limit: 200
  types: [zergling, hydralisk, baneling]
  random_teams:
    weights: {zergling: 0.45, hydralisk: 0.45, baneling: 0.1}
    never_alone: [baneling]
