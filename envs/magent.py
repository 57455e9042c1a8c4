"""MAgent2's Battle, driven through its GridWorld engine. The learner plays red, on the left."""

import math
import re
from collections.abc import Sequence
from typing import Literal

import numba
import numpy as np
from magent2 import GridWorld
from magent2.environments.battle import battle
from pydantic import BaseModel, Field, field_validator

from hibcg.envs.base import Spec, Step, VectorEnv, unknown_map
from hibcg.envs.palette import ALLIES, ENEMIES, FLOOR, PIXELS

MAX_AGENTS = 1024
VIEW = 13  # cells across an agent's view
VIEW_NONZERO = 138  # the 113 cells in sight, of which up to 25 are walls that show in both channels
MINIMAP = 8  # cells across the global state's maps
WALL, OWN_HEALTH, ENEMY_HEALTH = 0, 2, 4  # channels of the engine's view

# The (dx, dy) of each action, in the engine's order: first the moves, then the attacks.
MOVES = np.array([(x, y) for y in range(-2, 3) for x in range(-2, 3) if x * x + y * y <= 4])
ATTACKS = np.array([(x, y) for y in range(-1, 2) for x in range(-1, 2) if x or y])
N_ACTIONS = len(MOVES) + len(ATTACKS)


class Battle(VectorEnv):
    """Two equal armies on a grid. A win is more survivors than the opponent has."""

    class Options(BaseModel, extra="forbid"):
        map_name: str = Field("battle_36", description=f"`battle_<n>`, for 2 to {MAX_AGENTS} agents a side.")
        opponent: Literal["scripted", "random"] = Field(
            "scripted", description="`scripted` attacks if adjacent, else closes in on the nearest enemy."
        )
        opponent_noise: float = Field(0.0, ge=0, le=1, description="Chance of a random scripted action.")
        episode_limit: int = Field(200, ge=1, le=10_000, description="Steps before truncation.")

        @field_validator("map_name")
        @classmethod
        def _is_battle(cls, name: str) -> str:
            if not re.fullmatch(r"battle_[1-9][0-9]*", name):
                raise unknown_map(["battle_36", "battle_64", "battle_100"])
            if not 2 <= _army_size(name) <= MAX_AGENTS:
                raise ValueError(f"choose from battle_2 to battle_{MAX_AGENTS}")
            return name

    def __init__(self, options: Options, size: int) -> None:
        super().__init__(options, size)
        agents = _army_size(options.map_name)
        noise = 1.0 if options.opponent == "random" else options.opponent_noise
        self.fields = [_Field(agents, noise) for _ in range(size)]
        self.spec = Spec(
            n_agents=agents,
            obs_dim=VIEW * VIEW * 2,
            state_dim=MINIMAP * MINIMAP * 2 + 2,
            n_actions=N_ACTIONS,
            episode_limit=options.episode_limit,
            individual_rewards=True,
            kind_starts=(len(MOVES),),
            obs_nonzero=VIEW_NONZERO,
            obs_dtype=np.float16,
        )

    def reset(self, seeds: Sequence[int]) -> Step:
        episodes, spec = len(seeds), self.spec
        team = (episodes, spec.n_agents)
        self.t = 0
        self.shown = Step(
            obs=np.zeros((*team, spec.obs_dim), np.float32),
            state=np.zeros((episodes, spec.state_dim), np.float32),
            available=np.ones((*team, N_ACTIONS), bool),
            alive=np.zeros(team, bool),
            reward=np.zeros(team, np.float32),
            terminated=np.zeros(episodes, bool),
            truncated=np.zeros(episodes, bool),
            stats={name: np.zeros(episodes) for name in ("battle_won", "dead_allies", "dead_enemies")},
            positions=np.zeros((*team, 2), np.float32),
        )
        for episode, seed in enumerate(seeds):
            self.fields[episode].reset(seed)
            self._show(episode)
        return self.shown

    def step(self, actions: np.ndarray) -> Step:
        self.t += 1
        shown = self.shown
        shown.reward[:] = 0
        for episode in np.flatnonzero(~shown.terminated).tolist():
            field = self.fields[episode]
            acting = field.living
            shown.reward[episode, acting] = field.step(actions[episode, acting])
            self._show(episode)
        shown.truncated = ~shown.terminated & (self.t == self.spec.episode_limit)
        return shown

    def render(self, episode: int = 0) -> np.ndarray:
        field = self.fields[episode]
        cells = np.full((field.width, field.width, 3), FLOOR, np.uint8)
        cells[*field.allies.T], cells[*field.enemies.T] = ALLIES[0], ENEMIES[0]
        scale = max(PIXELS // field.width, 1)
        return np.rot90(cells.repeat(scale, 0).repeat(scale, 1))

    def _show(self, episode: int) -> None:
        field, shown = self.fields[episode], self.shown
        allies, enemies = len(field.allies), len(field.enemies)
        shown.alive[episode] = False
        shown.alive[episode, field.living] = True
        shown.terminated[episode] = not (allies and enemies)
        shown.stats["battle_won"][episode] = allies > enemies
        shown.stats["dead_allies"][episode] = self.spec.n_agents - allies
        shown.stats["dead_enemies"][episode] = self.spec.n_agents - enemies
        if allies and enemies:  # the engine can't observe once a side is gone
            assert shown.positions is not None
            shown.positions[episode, field.living] = field.allies
            _reduce_views(field.views(), field.living, shown.obs[episode])
            _summarise(field.allies, field.enemies, field.width, self.spec.n_agents, shown.state[episode])


class _Field:
    """One engine instance and its opponent."""

    def __init__(self, agents: int, noise: float) -> None:
        self.noise = noise
        side = math.ceil(math.sqrt(agents))
        self.width = max(5 * side, 4 * side + 8)  # 32, 40 and 50 for 36, 64 and 100 agents
        # Battle's own formation: two squares of every other cell, eight cells apart.
        x, y = 2 * np.array(np.divmod(np.arange(agents), side))
        y += (self.width - 2 * side) // 2
        middle = self.width // 2
        self.starts = [np.stack([left + x, y], axis=1) for left in (middle - 3 - 2 * side, middle + 3)]
        config = battle.get_config(self.width, minimap_mode=False, seed=None, **battle.default_reward_args)
        self.world = GridWorld(config)
        self.red, self.blue = self.world.get_handles()

    def reset(self, seed: int) -> None:
        self.rng = np.random.default_rng(seed)
        self.world.set_seed(seed)
        self.world.reset()
        self.allies, self.enemies = (start.astype(np.int32) for start in self.starts)
        self.world.add_agents(self.red, "custom", pos=self.allies)
        self.world.add_agents(self.blue, "custom", pos=self.enemies)
        self.living = np.arange(len(self.allies))

    def step(self, actions: np.ndarray) -> np.ndarray:
        """Play one step with the living agents' actions, and return their rewards."""
        replies = chase(self.enemies, self.allies)
        if self.noise:
            erring = self.rng.random(len(replies)) < self.noise
            replies[erring] = self.rng.integers(N_ACTIONS, size=erring.sum())
        world = self.world
        world.set_action(self.red, actions.astype(np.int32))
        world.set_action(self.blue, replies)
        world.step()
        rewards = world.get_reward(self.red)
        self.living = self.living[world.get_alive(self.red)]
        world.clear_dead()
        self.allies, self.enemies = world.get_pos(self.red), world.get_pos(self.blue)
        return rewards

    def views(self) -> np.ndarray:
        return self.world.get_observation(self.red)[0]


def _army_size(map_name: str) -> int:
    return int(map_name.removeprefix("battle_"))


@numba.njit(cache=True)
def chase(hunters: np.ndarray, prey: np.ndarray) -> np.ndarray:
    """Each hunter's action: attack the nearest prey if it is adjacent, else close in on it."""
    actions = np.empty(len(hunters), np.int32)
    for hunter, (x, y) in enumerate(hunters):
        target = prey[_nearest(prey, x, y)]
        dx, dy = target[0] - x, target[1] - y
        if max(abs(dx), abs(dy)) == 1:
            actions[hunter] = len(MOVES) + _nearest(ATTACKS, dx, dy)
        elif dx * dx + dy * dy == 4:  # a full move would end on the target, and so be blocked
            actions[hunter] = _nearest(MOVES, dx // 2, dy // 2)
        else:
            actions[hunter] = _nearest(MOVES, dx, dy)
    return actions


@numba.njit(cache=True)
def _nearest(points: np.ndarray, x: int, y: int) -> int:
    best, least = 0, np.inf
    for index in range(len(points)):
        distance = (points[index, 0] - x) ** 2 + (points[index, 1] - y) ** 2
        if distance < least:
            best, least = index, distance
    return best


@numba.njit(cache=True)
def _reduce_views(views: np.ndarray, living: np.ndarray, obs: np.ndarray) -> None:
    """Write two channels a cell: own and enemy health, with -1 in both for a wall."""
    for view, agent in enumerate(living):
        cells = views[view].reshape(VIEW * VIEW, -1)
        for cell in range(VIEW * VIEW):
            for side, channel in enumerate((OWN_HEALTH, ENEMY_HEALTH)):
                # Multiples of 1/2048 are exact in float16, and finer than the game's steps of 0.01.
                health = np.ceil(cells[cell, channel] * np.float32(2048)) / np.float32(2048)
                obs[agent, 2 * cell + side] = health - cells[cell, WALL]


@numba.njit(cache=True)
def _summarise(allies: np.ndarray, enemies: np.ndarray, width: int, agents: int, state: np.ndarray) -> None:
    """Write the global state: each side's share of occupied cells on a coarse map, then its share alive."""
    state[:] = 0
    for side, army in enumerate((allies, enemies)):
        for x, y in army:
            cell = y * MINIMAP // width * MINIMAP + x * MINIMAP // width
            state[2 * cell + side] += (MINIMAP / width) ** 2
        state[side - 2] = len(army) / agents
