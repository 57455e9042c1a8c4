"""Compare Skirmish with SMAClite under scripted policies, and with SMAC's published heuristic.

python benchmarks/skirmish_fidelity.py                               print both tables
python benchmarks/skirmish_fidelity.py --smaclite MAP POLICY EPISODES   measure a row on an installed SMAClite
"""

import argparse
from typing import Any

import numpy as np

from hibcg.envs.skirmish import Skirmish

STOP, EAST, FIRST_TARGET = 1, 4, 6
EPISODES = 500

# Measured on SMAClite 0d6abbe with NumPy collision avoidance and SMAC's episode limits. Columns: map, policy,
# episodes, win rate, mean and deviation of the return, mean and deviation of the length.
SMACLITE = """
2s3z,random,20,0.00,4.00,0.90,44.8,10.5
2s3z,first,20,0.00,10.31,0.00,38.0,0.0
2s3z,nearest,20,1.00,20.00,0.00,51.4,8.2
3s5z,random,20,0.00,4.35,0.85,51.5,12.1
3s5z,first,20,0.00,8.88,0.09,41.0,0.0
3s5z,nearest,20,0.00,9.15,0.16,35.0,0.0
MMM,random,20,0.00,2.54,0.58,54.2,21.9
MMM,first,20,0.10,14.93,3.82,144.2,18.2
3s5z_vs_3s6z,random,20,0.00,3.38,0.58,47.0,28.5
3s5z_vs_3s6z,first,20,0.00,8.40,0.00,42.0,0.0
3s5z_vs_3s6z,nearest,20,0.00,9.87,0.14,36.5,0.5
10m_vs_11m,random,10,0.00,2.04,0.67,37.9,20.3
10m_vs_11m,first,10,0.00,8.65,0.00,20.0,0.0
10m_vs_11m,nearest,10,0.00,12.49,0.12,23.0,0.0
3s_vs_5z,random,10,0.00,3.24,0.38,29.8,3.1
3s_vs_5z,first,10,0.00,4.50,0.00,26.0,0.0
3s_vs_5z,nearest,10,0.00,4.94,0.00,27.0,0.0
MMM2,random,10,0.00,1.89,0.53,57.9,29.5
MMM2,first,10,0.00,9.28,1.57,110.0,70.0
27m_vs_30m,random,4,0.00,2.89,0.17,53.2,9.2
27m_vs_30m,first,4,0.00,11.30,0.10,27.0,0.0
27m_vs_30m,nearest,4,0.00,11.96,0.03,25.5,0.5
corridor,random,4,0.00,3.31,0.64,32.2,3.7
corridor,first,4,0.00,0.00,0.00,29.0,0.0
corridor,nearest,4,0.00,14.49,0.35,35.2,1.6
bane_vs_bane,random,4,0.25,12.41,6.29,21.2,5.3
bane_vs_bane,nearest,4,0.00,13.65,0.30,68.0,76.2
2c_vs_64zg,random,2,1.00,20.99,0.19,63.0,1.0
2c_vs_64zg,nearest,2,1.00,20.24,0.00,47.0,1.0
"""

# Per cent of battles that SMAC's heuristic wins in StarCraft II; docs/skirmish.md gives the sources.
PUBLISHED = {"2s3z": 90, "3s5z": 42, "10m_vs_11m": 12} | dict.fromkeys(
    ["5m_vs_6m", "27m_vs_30m", "3s_vs_5z", "3s5z_vs_3s6z", "corridor"], 0
)


def act(
    policy: str, obs: np.ndarray, available: np.ndarray, width: int, rng: np.random.Generator
) -> np.ndarray:
    """A scripted policy's actions. `width` is the number of inputs that describe one enemy."""
    if policy == "random":
        return (rng.random(available.shape) + available).argmax(-1)
    targets = available[..., FIRST_TARGET:]
    distances = obs[..., 5::width][..., : targets.shape[-1]]
    target = np.where(targets, distances if policy == "nearest" else 0, np.inf).argmin(-1)
    idle = np.where(available[..., EAST], EAST, available[..., STOP] * STOP)
    return np.where(targets.any(-1), FIRST_TARGET + target, idle)


def play_smaclite(map_name: str, policy: str, episodes: int) -> np.ndarray:
    """Win, return and length of each episode on the real SMAClite."""
    import gymnasium
    import smaclite  # noqa: F401 (registers the maps)

    env: Any = gymnasium.make(f"smaclite/{map_name}-v0").unwrapped
    limit = Skirmish.Options.model_validate({"map_name": map_name}).spawner().map.episode_limit
    rng, results = np.random.default_rng(0), np.zeros((episodes, 3))
    for seed, result in enumerate(results):
        obs, done = env.reset(seed=seed)[0], False
        while not done and result[2] < limit:
            available = np.array(env.get_avail_actions(), bool)
            actions = act(policy, np.array(obs), available, env.enemy_feat_size, rng)
            obs, reward, done, _, info = env.step(actions.tolist())
            result += np.array([info["battle_won"], reward, 1])
    return results


def play(policy: str, episodes: int, **options: object) -> np.ndarray:
    """Win, return and length of each episode on Skirmish."""
    env = Skirmish(Skirmish.Options.model_validate(options), episodes)
    width = 5 + int(env.rules["enemy_shields"][0] + env.rules["type_bits"][0])
    rng, step = np.random.default_rng(0), env.reset(range(episodes))
    returns, lengths = np.zeros((2, episodes))
    while (running := ~(step.terminated | step.truncated)).any():
        actions = np.zeros(step.alive.shape, int)
        actions[running] = act(policy, step.obs[running], step.available[running], width, rng)
        step = env.step(actions)
        returns += step.reward[:, 0]
        lengths += running
    return np.stack([step.stats["battle_won"], returns, lengths], axis=1)


def compare(row: str) -> tuple[bool, str]:
    """Whether Skirmish agrees with one row of `SMACLITE`, and a line of the table that shows it."""
    map_name, policy, episodes, _, their_return, _, their_length, _ = row.split(",")
    _, our_return, our_length = play(policy, EPISODES, map_name=map_name, units="smaclite").mean(0)
    gap = abs(our_return - float(their_return))
    agrees = (
        gap <= 1 and abs(our_length / float(their_length) - 1) <= 0.25 if policy == "random" else gap <= 2.5
    )
    cells = [map_name, policy, episodes, their_return, f"{our_return:.2f}", their_length, f"{our_length:.1f}"]
    return agrees, f"| {' | '.join(cells)} | {'yes' if agrees else '**no**'} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--smaclite", nargs=3, metavar=("MAP", "POLICY", "EPISODES"))
    if row := parser.parse_args().smaclite:
        won, returns, lengths = play_smaclite(row[0], row[1], int(row[2])).T
        figures = f"{returns.mean():.2f},{returns.std():.2f},{lengths.mean():.1f},{lengths.std():.1f}"
        print(*row, f"{won.mean():.2f}", figures, sep=",")
        return
    print("| Map | Policy | Episodes | Return: SMAClite | Skirmish | Length: SMAClite | Skirmish | Agrees |")
    print("|---" * 8 + "|")
    for row in SMACLITE.split():
        print(compare(row)[1])
    print("\n| Map | StarCraft II, published | Skirmish |\n|---|---|---|")
    for map_name, published in PUBLISHED.items():
        won = play("first", EPISODES, map_name=map_name, heuristic_ai=True)[:, 0]
        print(f"| {map_name} | {published} | {100 * won.mean():.0f} |")


if __name__ == "__main__":
    main()
