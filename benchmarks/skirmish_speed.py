"""Time Skirmish under random play, and JaxMARL's SMAX beside it if that is installed.

Both sides compute observations, state, masks and the policy. Skirmish pays for its resets and counts only the
steps of running battles. SMAX never resets here, and every one of its steps counts.
"""

import importlib.util
import subprocess
import sys
import time
from collections.abc import Callable

import numpy as np

from hibcg.envs.skirmish import Skirmish

BATTLES, SECONDS = 64, 2
MAPS = ["3m", "3s5z", "MMM2", "27m_vs_30m", "2c_vs_64zg", "bane_vs_bane", "protoss_8_vs_8", "zerg_20_vs_23"]
SHARED = ["3s5z", "27m_vs_30m"]
START = (
    "from hibcg.envs.skirmish import Skirmish as S; e = S(S.Options(), 1); e.reset([0]); e.step([[1] * 3])"
)


def rate(play: Callable[[], int]) -> float:
    """Steps a second, after one call to compile."""
    play()
    steps, start = 0, time.perf_counter()
    while (elapsed := time.perf_counter() - start) < SECONDS:
        steps += play()
    return steps / elapsed


def skirmish(map_name: str) -> Callable[[], int]:
    env, rng = (
        Skirmish(Skirmish.Options.model_validate({"map_name": map_name}), BATTLES),
        np.random.default_rng(0),
    )

    def play() -> int:
        step, steps = env.reset(rng.integers(2**31, size=BATTLES).tolist()), 0
        actions = np.zeros(step.alive.shape, int)
        while (running := ~(step.terminated | step.truncated)).any():
            available = step.available[running]
            actions[running] = (rng.random(available.shape, np.float32) + available).argmax(-1)
            step = env.step(actions)
            steps += len(available)
        return steps

    return play


def smax(map_name: str, length: int = 10) -> Callable[[], int]:
    import jax
    from jaxmarl.environments.smax import HeuristicEnemySMAX, map_name_to_scenario

    env = HeuristicEnemySMAX(scenario=map_name_to_scenario(map_name))

    def step(state: object, key: object) -> tuple:
        masks, keys = env.get_avail_actions(state), jax.random.split(key, env.num_agents + 1)
        actions = {
            agent: (jax.random.uniform(key, masks[agent].shape) + masks[agent]).argmax()
            for agent, key in zip(env.agents, keys[1:], strict=True)
        }
        obs, state, rewards, _, _ = env.step_env(keys[0], state, actions)
        return state, (obs, rewards)

    keys = jax.random.split(jax.random.PRNGKey(0), BATTLES)
    states = jax.vmap(env.reset)(keys)[1]
    rollout = jax.jit(jax.vmap(lambda state, key: jax.lax.scan(step, state, jax.random.split(key, length))))

    def play() -> int:
        jax.block_until_ready(rollout(states, keys))
        return BATTLES * length

    return play


def main() -> None:
    print("| Map | Skirmish, steps/s | SMAX, steps/s | Ratio |\n|---|---|---|---|")
    for map_name in MAPS:
        ours, peer = rate(skirmish(map_name)), "– | –"
        if map_name in SHARED and importlib.util.find_spec("jaxmarl"):
            theirs = rate(smax(map_name))
            peer = f"{theirs:,.0f} | {ours / theirs:.1f}"
        print(f"| {map_name} | {ours:,.0f} | {peer} |", flush=True)
    start = time.perf_counter()
    subprocess.run([sys.executable, "-c", START], check=True)
    print(f"\nFrom a new process to the first step: {time.perf_counter() - start:.2f} s")


if __name__ == "__main__":
    main()
