"""SMAC's observations, state and available actions."""

import numpy as np

from hibcg.envs.skirmish.records import (
    COMPASS,
    FIRST_MOVE,
    FIRST_TARGET,
    MAX_ENERGY,
    NO_OP,
    NOBODY,
    STOP,
    TICK,
    Record,
    kernel,
    length,
    walkable,
    within,
)


def sizes(rules: Record, n_enemies: int) -> tuple[int, int, int]:
    """The lengths of an observation, the state and the list of actions."""
    n_allies, bits = int(rules["n_allies"]), int(rules["type_bits"])
    ally, enemy = bits + int(rules["ally_shields"]), bits + int(rules["enemy_shields"])
    actions = FIRST_TARGET + max(n_enemies, n_allies if rules["ally_healers"] else 0)
    own = 1 + ally + (2 if rules["smacv2"] else 0)
    obs = len(COMPASS) + n_enemies * (5 + enemy) + (n_allies - 1) * (5 + ally) + own
    state = n_allies * (4 + ally + (actions if rules["state_last_action"] else 0)) + n_enemies * (3 + enemy)
    return obs, state, actions


@kernel
def observe(
    battles: np.ndarray,
    armies: np.ndarray,
    steps: int,
    floor: np.ndarray,
    rules: Record,
    obs: np.ndarray,
    state: np.ndarray,
    available: np.ndarray,
    alive: np.ndarray,
    positions: np.ndarray,
) -> None:
    """Fill the last five arrays for each battle that has lasted `steps` steps."""
    for episode in range(len(battles)):
        if battles[episode].steps != steps:
            continue
        units = armies[episode]
        _write_state(state[episode], units, floor, rules, available.shape[2])
        for agent in range(rules.n_allies):
            unit, view, mask = units[agent], obs[episode, agent], available[episode, agent]
            if unit.health == 0 and not alive[episode, agent]:
                continue  # blanked when it died
            alive[episode, agent] = unit.health > 0
            positions[episode, agent, 0], positions[episode, agent, 1] = (
                unit.position.real,
                unit.position.imag,
            )
            view[:] = 0
            mask[:] = False
            if unit.health > 0:
                _write_mask(mask, units, unit, floor, rules.n_allies)
                _write_view(view, mask, units, agent, floor, rules)
            else:
                mask[NO_OP] = True


@kernel
def _write_mask(mask: np.ndarray, units: np.ndarray, unit: Record, floor: np.ndarray, n_allies: int) -> None:
    mask[STOP] = True
    for move in range(len(COMPASS)):
        point = unit.position + COMPASS[move]
        inside = 0 <= point.real < floor.shape[0] and 0 <= point.imag < floor.shape[1]
        mask[FIRST_MOVE + move] = inside if unit.type.flies else walkable(floor, point)
    first, last = (0, n_allies) if unit.type.healing else (n_allies, len(units))
    for index in range(first, last):
        other = units[index]
        if other.health > 0 and not (unit.type.healing and other.type.healing):
            mask[FIRST_TARGET + index - first] = within(other.position - unit.position, unit.type.targeting)


@kernel
def _write_view(
    view: np.ndarray, mask: np.ndarray, units: np.ndarray, agent: int, floor: np.ndarray, rules: Record
) -> None:
    unit, n_allies, bits = units[agent], rules.n_allies, rules.type_bits
    for move in range(len(COMPASS)):
        view[move] = mask[FIRST_MOVE + move]
    at = len(COMPASS)
    for enemy in range(len(units) - n_allies):
        _write_row(view, at, unit, units[n_allies + enemy], mask[FIRST_TARGET + enemy], rules.enemy_shields)
        at += 5 + rules.enemy_shields + bits
    for ally in range(n_allies):
        if ally != agent:
            _write_row(view, at, unit, units[ally], True, rules.ally_shields)
            at += 5 + rules.ally_shields + bits
    view[at] = unit.health / unit.type.health
    at = _write_shield(view, at + 1, unit, rules.ally_shields)
    if rules.smacv2:
        view[at], view[at + 1] = unit.position.real / floor.shape[0], unit.position.imag / floor.shape[1]
        at += 2
    _write_type(view, at, unit)


@kernel
def _write_row(view: np.ndarray, at: int, unit: Record, other: Record, flag: bool, shields: bool) -> None:
    if other.health == 0:
        return
    offset, sight = other.position - unit.position, unit.type.sight
    distance = length(offset)
    if distance < sight:
        view[at], view[at + 1] = flag, distance / sight
        view[at + 2], view[at + 3] = offset.real / sight, offset.imag / sight
        view[at + 4] = other.health / other.type.health
        _write_type(view, _write_shield(view, at + 5, other, shields), other)


@kernel
def _write_state(
    state: np.ndarray, units: np.ndarray, floor: np.ndarray, rules: Record, n_actions: int
) -> None:
    state[:] = 0
    at = 0
    for index in range(len(units)):
        unit, is_ally = units[index], index < rules.n_allies
        shields = rules.ally_shields if is_ally else rules.enemy_shields
        if unit.health > 0:
            state[at] = unit.health / unit.type.health
            if is_ally:
                state[at + 1] = _readiness(unit)
            state[at + is_ally + 1] = unit.position.real / floor.shape[0] - 0.5
            state[at + is_ally + 2] = unit.position.imag / floor.shape[1] - 0.5
            _write_type(state, _write_shield(state, at + is_ally + 3, unit, shields), unit)
        at += 3 + is_ally + shields + rules.type_bits
    if rules.state_last_action:
        for agent in range(rules.n_allies):
            if units[agent].action != NOBODY:
                state[at + agent * n_actions + units[agent].action] = 1


@kernel
def _readiness(unit: Record) -> float:
    """A healer's energy, or what is left of a weapon's cooldown."""
    if unit.type.healing:
        return unit.energy / MAX_ENERGY
    if unit.reload == 0:
        return 0.0
    return unit.reload / (unit.type.cooldown_scale * TICK or unit.type.cooldown)


@kernel
def _write_shield(out: np.ndarray, at: int, unit: Record, shields: bool) -> int:
    if unit.type.shield:
        out[at] = unit.shield / unit.type.shield
    return at + shields


@kernel
def _write_type(out: np.ndarray, at: int, unit: Record) -> None:
    if unit.bit != NOBODY:
        out[at + unit.bit] = 1
