"""The records that the compiled kernels share. Points and velocities are complex numbers, x + iy.

Numba recompiles a kernel only when its own file or its argument types change: after editing a constant
or function here, delete this folder's __pycache__.
"""

import math
from typing import Any

import numba
import numpy as np

from hibcg.envs.skirmish.schema import UnitType

TICK = 1 / 16  # game seconds
NO_OP, STOP, FIRST_MOVE, FIRST_TARGET = 0, 1, 2, 6  # actions
COMPASS = (1j, -1j, 1 + 0j, -1 + 0j)  # the moves: north, south, east, west
NOBODY = -1
MAX_ENERGY = 200

Record = Any  # one element of a structured array; kernels read its fields as attributes

# Without numba's runtime (_nrt) a kernel cannot allocate, and pays for no reference counts on its arrays.
_FLAGS: dict[str, Any] = {"error_model": "numpy", "forceinline": True, "_nrt": False}
kernel = numba.njit(cache=True, fastmath={"contract", "nsz", "nnan", "ninf", "arcp"}, **_FLAGS)


def _record(**fields: Any) -> np.dtype:
    return np.dtype(list(fields.items()), align=True)


UNIT = _record(
    position=complex,
    velocity=complex,
    wish=complex,  # the velocity that it would take with nobody in the way
    steered=complex,  # the velocity that it takes next
    goal=complex,
    health=float,
    shield=float,
    energy=float,
    reload=float,  # seconds until it can fire
    calm=float,  # seconds until its shield recharges
    radius=float,
    target=int,  # an index into the battle's units, allies first
    engaged=bool,  # whether the target is in range
    action=int,  # its last, or NOBODY
    role=int,  # the index of its type on its side
    bit=int,  # the index of its type bit
    type=_record(**{name: field.annotation for name, field in UnitType.model_fields.items()}),
)

BATTLE = _record(
    dice=np.uint64,  # the state of its random numbers
    steps=int,
    max_reward=float,
    reward=np.float32,
    terminated=bool,
    truncated=bool,
    battle_won=float,
    dead_allies=float,
    dead_enemies=float,
)

RULES = _record(
    n_allies=int,
    episode_limit=int,
    type_bits=int,
    ally_shields=bool,
    enemy_shields=bool,
    ally_healers=bool,
    hunt=bool,
    smacv2=bool,
    max_radius=float,
    # The rest are options of the same name.
    state_last_action=bool,
    heuristic_ai=bool,
    reward_sparse=bool,
    reward_only_positive=bool,
    reward_death_value=float,
    reward_win=float,
    reward_defeat=float,
    reward_negative_scale=float,
    reward_scale=bool,
    reward_scale_rate=float,
)


@kernel
def dot(a: complex, b: complex) -> float:
    return a.real * b.real + a.imag * b.imag


@kernel
def length(a: complex) -> float:
    return math.sqrt(dot(a, a))


@kernel
def within(a: complex, distance: float) -> bool:
    return dot(a, a) <= distance * distance


@kernel
def walkable(floor: np.ndarray, point: complex) -> bool:
    x, y = point.real, point.imag
    return 0 <= x < floor.shape[0] and 0 <= y < floor.shape[1] and floor[int(x), int(y)]
