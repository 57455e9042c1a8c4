"""The rules of a battle. In every tick units choose targets, steer, move and fire.

The kernels share one file because numba's cache does not notice edits to a callee in another.
"""

import math
from typing import Any

import numba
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
    dot,
    kernel,
    length,
    walkable,
    within,
)

TICKS_PER_STEP = 8
MOVE_DISTANCE = 2
SCAN_RANGE = 5  # from a scripted unit's centre to the edge of a target that it notices
SHIELD_DELAY, SHIELD_RATE = 10, 2
ENERGY_RATE, HEALTH_PER_ENERGY = 0.5625, 3
HORIZON = 1.0  # seconds ahead that units avoid each other
FAR = 1e9
MIN_SHARE = 8  # battles that are worth a thread


def advance(battles: np.ndarray, *arrays: np.ndarray) -> None:
    """Play one step of every battle that has not ended. They are independent, so threads share them out."""
    shares = len(battles) // MIN_SHARE
    if shares > 1 and (threads := numba.get_num_threads()) > 1:
        _advance_in_parallel(min(shares, threads), battles, *arrays)
    else:
        _advance_share(0, 1, battles, *arrays)


@numba.njit(cache=True, parallel=True)
def _advance_in_parallel(
    shares: int,
    battles: np.ndarray,
    armies: np.ndarray,
    actions: np.ndarray,
    available: np.ndarray,
    floor: np.ndarray,
    rules: np.ndarray,
) -> None:
    for index in numba.prange(shares):
        share: Any = np.int64(index)  # prange counts unsigned
        _advance_share(share, shares, battles, armies, actions, available, floor, rules)


@numba.njit(cache=True)
def _advance_share(
    share: int,
    shares: int,
    battles: np.ndarray,
    armies: np.ndarray,
    actions: np.ndarray,
    available: np.ndarray,
    floor: np.ndarray,
    rules: np.ndarray,
) -> None:
    n = armies.shape[1]
    scratch = np.zeros(n, np.int64), np.zeros(n, np.int64), np.zeros(n, np.complex128), np.zeros(n)
    own = slice(share * len(battles) // shares, (share + 1) * len(battles) // shares)
    _advance(battles[own], armies[own], actions[own], available[own], floor, rules[0], scratch)


@kernel
def _advance(
    battles: np.ndarray,
    armies: np.ndarray,
    actions: np.ndarray,
    available: np.ndarray,
    floor: np.ndarray,
    rules: Record,
    scratch: tuple[np.ndarray, ...],
) -> None:
    n_allies = rules.n_allies
    line, queue, normals, bounds = scratch
    for episode in range(len(battles)):
        battle, units = battles[episode], armies[episode]
        battle.reward = 0
        if battle.terminated or battle.truncated:
            continue
        allies, enemies = _tally(units[:n_allies]), _tally(units[n_allies:])
        _give_orders(units, actions[episode], available[episode], rules)
        living = line[: _list_living(units, line)]
        for _ in range(TICKS_PER_STEP):
            _aim(units, living, rules)
            _steer(units, living, normals, bounds, rules.max_radius)
            _move(units, living, floor)
            _fire(units, living, queue, battle, n_allies)
        _score(battle, allies, enemies, units, rules)


@kernel
def _list_living(units: np.ndarray, line: np.ndarray) -> int:
    count = 0
    for index in range(len(units)):
        if units[index].health > 0:
            line[count] = index
            count += 1
    return count


# Orders


@kernel
def _give_orders(units: np.ndarray, actions: np.ndarray, available: np.ndarray, rules: Record) -> None:
    n_allies = rules.n_allies
    for index in range(n_allies):
        unit, action = units[index], actions[index]
        offset = FIRST_TARGET - (0 if unit.type.healing else n_allies)  # from a target to its action
        if unit.health == 0:
            action = NO_OP
        elif rules.heuristic_ai:
            target = _heuristic_target(units, unit, n_allies)
            action = STOP if target == NOBODY else target + offset
        elif not available[index, action]:
            action = STOP
        unit.action, unit.goal = action, unit.position
        unit.target = action - offset if action >= FIRST_TARGET else NOBODY
        if FIRST_MOVE <= action < FIRST_TARGET:
            unit.goal += MOVE_DISTANCE * COMPASS[action - FIRST_MOVE]
    if rules.hunt:
        for index in range(n_allies, len(units)):
            unit = units[index]
            if unit.health > 0:
                prey = _nearest(units, unit, 0, n_allies, False)
                unit.goal = unit.position if prey == NOBODY else units[prey].position


@kernel
def _heuristic_target(units: np.ndarray, unit: Record, n_allies: int) -> int:
    """SMAC's heuristic: the nearest enemy until it dies, or the nearest patient until it is well."""
    heals = unit.type.healing > 0
    if unit.target != NOBODY and _is_candidate(unit, units[unit.target], heals):
        return unit.target
    first, last = (0, n_allies) if heals else (n_allies, len(units))
    return _nearest(units, unit, first, last, heals)


@kernel
def _nearest(units: np.ndarray, unit: Record, first: int, last: int, to_heal: bool) -> int:
    best, least = NOBODY, FAR
    for index in range(first, last):
        if _is_candidate(unit, units[index], to_heal):
            offset = units[index].position - unit.position
            if dot(offset, offset) < least:
                best, least = index, dot(offset, offset)
    return best


@kernel
def _is_candidate(unit: Record, other: Record, to_heal: bool) -> bool:
    if to_heal:
        return 0 < other.health < other.type.health and not other.type.healing
    return other.health > 0 and _can_hit(unit, other)


@kernel
def _can_hit(unit: Record, other: Record) -> bool:
    return unit.type.hits_air or not other.type.flies


@kernel
def _in_range(unit: Record, other: Record) -> bool:
    return within(other.position - unit.position, unit.type.range + unit.radius + other.radius)


@kernel
def _aim(units: np.ndarray, living: np.ndarray, rules: Record) -> None:
    """Update each unit's target, and the velocity that it wishes for."""
    for index in living:
        unit = units[index]
        if unit.health == 0:
            continue
        if unit.target != NOBODY and units[unit.target].health == 0:
            unit.target = NOBODY
            if index < rules.n_allies:
                unit.goal = unit.position
        speed = unit.type.speed
        if index >= rules.n_allies:
            if unit.type.healing:
                speed = _script_healer(units, unit, rules.n_allies)
            else:
                _script_fighter(units, index, rules)
        unit.engaged, goal = False, unit.goal
        if unit.target != NOBODY:
            target = units[unit.target]
            unit.engaged, goal = _in_range(unit, target) and _can_hit(unit, target), target.position
        way = goal - unit.position
        if unit.engaged or way == 0:
            unit.wish = 0
        else:
            unit.wish = way * min(speed / length(way), 1 / TICK)


@kernel
def _script_fighter(units: np.ndarray, index: int, rules: Record) -> None:
    """Keep a target that is in range or fights back. Else take the nearest noticed ally, healers first."""
    unit = units[index]
    keeps = False
    if unit.target != NOBODY:
        target = units[unit.target]
        keeps = target.target == index or _in_range(unit, target)
        if keeps and (target.type.healing or not rules.ally_healers):
            return
    best, least = unit.target if keeps else NOBODY, 0.0 if keeps else FAR
    for ally in range(rules.n_allies):
        other = units[ally]
        offset = other.position - unit.position
        noticed = within(offset, SCAN_RANGE + other.radius) or (other.target == index)
        if noticed and _is_candidate(unit, other, False):
            rank = dot(offset, offset) - (FAR if other.type.healing else 0)
            if rank < least:
                best, least = ally, rank
    unit.target = best


@kernel
def _script_healer(units: np.ndarray, unit: Record, n_allies: int) -> float:
    """Follow the weakest friend nearby that is wounded or fighting. Returns a speed that overtakes none."""
    if unit.target != NOBODY:
        patient = units[unit.target]
        if _is_candidate(unit, patient, True) and _in_range(unit, patient):
            return unit.type.speed
    unit.target, least, speed = NOBODY, FAR, unit.type.speed
    for friend in range(n_allies, len(units)):
        other = units[friend]
        if other.type.healing or not _is_candidate(unit, other, False):
            continue
        if within(other.position - unit.position, SCAN_RANGE + other.radius):
            speed = min(speed, other.type.speed)
            if other.health < least and (other.health < other.type.health or other.target != NOBODY):
                unit.target, least = friend, other.health
    return speed


# Movement


@kernel
def _steer(
    units: np.ndarray, living: np.ndarray, normals: np.ndarray, bounds: np.ndarray, max_radius: float
) -> None:
    """Reciprocal collision avoidance (ORCA; van den Berg et al., 2011). Units that stand are never pushed."""
    _sort_west_to_east(units, living)
    for rank in range(len(living)):
        unit = units[living[rank]]
        unit.steered = unit.wish
        if unit.wish == 0 or unit.health == 0:
            continue
        count, reach = 0, unit.radius + max_radius
        for way in (-1, 1):
            near = rank + way
            while 0 <= near < len(living):
                other = units[living[near]]
                offset = other.position - unit.position
                if abs(offset.real) > reach:
                    break
                if within(offset, reach) and other.health > 0 and other.type.flies == unit.type.flies:
                    normals[count], bounds[count] = _half_plane(unit, other, way)
                    count += 1
                near += way
        # Where no velocity avoids everybody, relax all limits alike until one does.
        slack, found = 0.0, count == 0
        while not found:
            unit.steered, found = _nearest_allowed(unit, normals, bounds, count, slack)
            slack = 2 * slack + 0.125


@kernel
def _sort_west_to_east(units: np.ndarray, line: np.ndarray) -> None:
    """An insertion sort, since the order hardly changes between ticks."""
    for rank in range(1, len(line)):
        index, slot = line[rank], rank
        while slot > 0 and units[line[slot - 1]].position.real > units[index].position.real:
            line[slot] = line[slot - 1]
            slot -= 1
        line[slot] = index


@kernel
def _half_plane(unit: Record, other: Record, way: int) -> tuple[complex, float]:
    """The velocities v with dot(v, normal) >= bound keep `unit` clear of `other`."""
    offset, closing = other.position - unit.position, unit.velocity - other.velocity
    contact, squared = unit.radius + other.radius, dot(offset, offset)
    touching = squared <= contact**2
    rate = 1 / TICK if touching else 1 / HORIZON
    escape = closing - offset * rate
    ahead = dot(escape, offset)
    if touching or (ahead < 0 and ahead**2 > contact**2 * dot(escape, escape)):
        size = length(escape)
        normal = escape * (1 / size) if size > 0 else complex(-way, 0)
        change = contact * rate - size
    else:  # pass along the nearer tangent
        side = 1.0 if dot(1j * offset, escape) > 0 else -1.0
        normal = offset * complex(-contact, side * math.sqrt(squared - contact**2)) * (1 / squared)
        change = -dot(closing, normal)
    share = 1.0 if other.wish == 0 else 0.5
    return normal, dot(unit.velocity, normal) + share * change


@kernel
def _nearest_allowed(
    unit: Record, normals: np.ndarray, bounds: np.ndarray, count: int, slack: float
) -> tuple[complex, bool]:
    """The velocity nearest the unit's wish that is within its speed and every half-plane, if there is one."""
    velocity = unit.wish
    for plane in range(count):
        normal, bound = normals[plane], bounds[plane] - slack
        if dot(velocity, normal) >= bound:
            continue
        if bound > unit.type.speed:
            return velocity, False
        # The answer is on this plane's edge, in the stretch that the earlier planes leave.
        foot, along = normal * bound, normal * 1j
        high = math.sqrt(max(unit.type.speed**2 - bound**2, 0.0))
        low = -high
        for earlier in range(plane):
            slope, lack = dot(along, normals[earlier]), bounds[earlier] - slack - dot(foot, normals[earlier])
            if slope > 1e-9:
                low = max(low, lack / slope)
            elif slope < -1e-9:
                high = min(high, lack / slope)
            elif lack > 0:
                return velocity, False
        if low > high:
            return velocity, False
        velocity = foot + along * min(max(dot(unit.wish, along), low), high)
    return velocity, True


@kernel
def _move(units: np.ndarray, living: np.ndarray, floor: np.ndarray) -> None:
    for index in living:
        unit = units[index]
        unit.velocity = unit.steered
        if unit.velocity != 0 and unit.health > 0:
            unit.position = _keep_off_walls(unit, unit.position + unit.velocity * TICK, floor)


@kernel
def _keep_off_walls(unit: Record, point: complex, floor: np.ndarray) -> complex:
    """Slide along the map's edge, and along walls unless the unit flies."""
    width, height, radius = floor.shape[0], floor.shape[1], unit.radius
    point = _clamp(point, complex(radius, radius), complex(width - radius, height - radius))
    if unit.type.flies:
        return point
    slid = False
    for x in range(max(int(point.real - radius), 0), min(int(point.real + radius) + 1, width)):
        for y in range(max(int(point.imag - radius), 0), min(int(point.imag + radius) + 1, height)):
            if not floor[x, y]:
                away, slid = point - _clamp(point, complex(x, y), complex(x + 1, y + 1)), True
                if 0 < length(away) < radius:
                    point += away * (radius / length(away) - 1)
    return unit.position if slid and not walkable(floor, point) else point


@kernel
def _clamp(point: complex, low: complex, high: complex) -> complex:
    return complex(min(max(point.real, low.real), high.real), min(max(point.imag, low.imag), high.imag))


# Combat


@kernel
def _fire(units: np.ndarray, living: np.ndarray, queue: np.ndarray, battle: Record, n_allies: int) -> None:
    """Let timers run, then let ready units act in a random order. The dead don't shoot back."""
    count = 0
    for index in living:
        unit = units[index]
        if unit.health == 0:
            continue
        _recover(unit)
        if unit.engaged and unit.reload == 0:
            slot = _roll(battle, count + 1)
            queue[count] = queue[slot]
            queue[slot] = index
            count += 1
    for index in queue[:count]:
        unit = units[index]
        target = units[unit.target]
        if unit.health == 0 or target.health == 0:
            continue
        if unit.type.healing:
            _heal(unit, target)
            continue
        unit.reload = unit.type.cooldown
        if unit.type.blast_radius or unit.type.beam_length:
            _splash(unit, target, units[n_allies:] if index < n_allies else units[:n_allies])
        else:
            _hit(unit, target)


@kernel
def _roll(battle: Record, sides: int) -> int:
    """A whole number below `sides`, from the high bits of a 64-bit linear congruential generator."""
    battle.dice = battle.dice * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
    return int(battle.dice >> np.uint64(33)) * sides >> 31


@kernel
def _recover(unit: Record) -> None:
    unit.reload = max(unit.reload - TICK, 0.0)
    unit.calm = max(unit.calm - TICK, 0.0)
    unit.health = min(unit.health + unit.type.regeneration * TICK, unit.type.health)
    unit.energy = min(unit.energy + ENERGY_RATE * TICK, MAX_ENERGY)
    if unit.calm == 0:
        unit.shield = min(unit.shield + SHIELD_RATE * TICK, unit.type.shield)


@kernel
def _heal(unit: Record, patient: Record) -> None:
    amount = min(
        unit.type.healing * TICK, unit.energy * HEALTH_PER_ENERGY, patient.type.health - patient.health
    )
    patient.health += amount
    unit.energy = max(unit.energy - amount / HEALTH_PER_ENERGY, 0.0)


@kernel
def _splash(unit: Record, target: Record, opponents: np.ndarray) -> None:
    """Hit all who touch the blast around the unit, or the beam across its target."""
    aim = target.position - unit.position
    forward = aim * (1 / length(aim)) if aim != 0 else 1 + 0j
    corner = complex(unit.type.beam_width, unit.type.beam_length) * 0.5
    for index in range(len(opponents)):
        other = opponents[index]
        if unit.type.blast_radius:
            touched = within(other.position - unit.position, unit.type.blast_radius + other.radius)
        else:
            offset = (other.position - target.position) * forward.conjugate()
            touched = within(offset - _clamp(offset, -corner, corner), other.radius)
        if touched and _is_candidate(unit, other, False):
            _hit(unit, other)
    if unit.type.blast_radius:
        unit.health = 0


@kernel
def _hit(unit: Record, target: Record) -> None:
    weapon, body = unit.type, target.type
    damage = weapon.damage + weapon.bonus_light * body.light + weapon.bonus_armoured * body.armoured
    for _ in range(weapon.hits):
        absorbed = min(damage, target.shield)
        target.shield -= absorbed
        target.health = max(target.health - max(damage - absorbed - body.armour, 0.0), 0.0)
    target.calm = SHIELD_DELAY


# The score


@kernel
def _tally(side: np.ndarray) -> tuple[float, int, int]:
    """A side's health plus shields, its dead, and its living fighters."""
    strength, dead, fighters = 0.0, 0, 0
    for index in range(len(side)):
        unit = side[index]
        if unit.health > 0:
            strength += unit.health + unit.shield
            fighters += not unit.type.healing
        else:
            dead += 1
    return strength, dead, fighters


@kernel
def _score(
    battle: Record,
    allies_before: tuple[float, int, int],
    enemies_before: tuple[float, int, int],
    units: np.ndarray,
    rules: Record,
) -> None:
    ally_strength, battle.dead_allies, allies = _tally(units[: rules.n_allies])
    enemy_strength, battle.dead_enemies, enemies = _tally(units[rules.n_allies :])
    won, lost = allies > 0 and enemies == 0, allies == 0 and enemies > 0
    battle.steps += 1
    battle.battle_won, battle.terminated = won, allies == 0 or enemies == 0
    battle.truncated = not battle.terminated and battle.steps == rules.episode_limit

    death = rules.reward_death_value
    dealt = enemies_before[0] - enemy_strength + death * (battle.dead_enemies - enemies_before[1])
    taken = allies_before[0] - ally_strength + death * (battle.dead_allies - allies_before[1])
    if not rules.reward_only_positive:
        reward = dealt - rules.reward_negative_scale * taken
    else:
        reward = max(dealt, 0.0) if rules.smacv2 else abs(dealt)
    reward += rules.reward_win * won + rules.reward_defeat * lost
    if rules.reward_sparse:
        reward = 1.0 * won - lost
    if battle.steps == 1:
        battle.max_reward = enemies_before[0] + death * (len(units) - rules.n_allies) + rules.reward_win
    battle.reward = reward * rules.reward_scale_rate / battle.max_reward if rules.reward_scale else reward
