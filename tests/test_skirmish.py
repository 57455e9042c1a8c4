import json
import runpy
from pathlib import Path

import numba
import numpy as np
import pytest
from pydantic import ValidationError

from hibcg.envs import EnvError
from hibcg.envs.skirmish import Skirmish, parallel_env

STOP, NORTH, SOUTH, EAST, WEST, ATTACK = range(1, 7)
FIDELITY = runpy.run_path(str(Path(__file__).parents[1] / "benchmarks" / "skirmish_fidelity.py"))
POST = {"health": 100, "speed": 0, "diameter": 1, "range": 0}  # stands and takes hits
DUEL = """
episode_limit: 9
allies: [{at: [9, 16], units: [[marine, 2]]}]
enemies: [{at: [14, 16], units: [[marine, 1]]}]
"""


def make(size=1, **options):
    return Skirmish(Skirmish.Options(**options), size)


def fight(allies, enemies, post=None, terrain=None, goal=None, **options):
    """Units given as (type, x, y), with unscaled rewards."""
    sides = {"allies": allies, "enemies": enemies}
    groups = {key: [{"at": at, "units": [(name, 1)]} for name, *at in side] for key, side in sides.items()}
    env = make(
        map_name="fight",
        maps={"fight": groups | {"episode_limit": 99, "terrain": terrain, "goal": goal}},
        units="posts",
        unit_tables={"posts": {"post": POST | (post or {})}},
        **{"reward_scale": False} | options,
    )
    env.reset([0])
    return env


def play(env, actions, steps=1):
    """The last step, and the reward of each."""
    shown = [env.step(np.array([actions])) for _ in range(steps)]
    return shown[-1], [step.reward.item() for step in shown]


def random_steps(env, seeds):
    rngs, step = [np.random.default_rng(seed) for seed in seeds], env.reset(seeds)
    while not (step.terminated | step.truncated).all():
        noise = np.array([rng.random(step.available.shape[1:]) for rng in rngs])
        step = env.step((noise + step.available).argmax(-1))
        yield step


@pytest.mark.parametrize(
    "row",  # map, limit, actions, observation, state, state with last actions
    [
        *("3m 60 9 30 21 48", "8m 120 14 80 56 168", "25m 150 31 250 175 950", "5m_vs_6m 70 12 55 38 98"),
        *("8m_vs_9m 120 15 85 59 179", "10m_vs_11m 150 17 105 73 243", "27m_vs_30m 180 36 285 198 1170"),
        *("2s3z 120 11 80 65 120", "3s5z 150 14 128 104 216", "1c3s5z 180 15 162 135 270"),
        *("3s5z_vs_3s6z 170 15 136 110 230", "MMM 150 16 160 130 290", "MMM2 180 18 176 142 322"),
        *("3s_vs_5z 250 11 48 35 68", "corridor 400 30 156 102 282", "2c_vs_64zg 400 70 332 202 342"),
        "bane_vs_bane 200 30 336 264 984",
    ],
)
def test_smac_sizes(row):
    name, *expected = row.split()
    spec, longer = make(map_name=name).spec, make(map_name=name, state_last_action=True).spec
    found = [spec.episode_limit, spec.n_actions, spec.obs_dim, spec.state_dim, longer.state_dim]
    assert found == list(map(int, expected))


@pytest.mark.parametrize(
    ("size", "actions", "protoss", "others"),
    [
        ("5_vs_5", 11, (92, 130), (82, 120)),
        ("8_vs_8", 14, (146, 232), (130, 216)),
        ("10_vs_10", 16, (182, 310), (162, 290)),
        ("10_vs_11", 17, (191, 327), (170, 306)),
        ("20_vs_20", 26, (362, 820), (322, 780)),
        ("20_vs_23", 29, (389, 901), (346, 858)),
    ],
)
def test_smacv2_sizes(size, actions, protoss, others):
    for race, expected in {"protoss": protoss, "terran": others, "zerg": others}.items():
        spec = make(map_name=f"{race}_{size}", state_last_action=True).spec
        assert (spec.n_actions, spec.obs_dim, spec.state_dim) == (actions, *expected)


def test_observation_state_and_mask():
    enemies = [("post", 4, 12), ("post", 1, 15), ("post", 10, 8)]
    env = fight([("marine", 1, 8), ("marine", 4, 8)], enemies, state_last_action=True)
    step, _ = play(env, [ATTACK, STOP])
    seen = [1, 5 / 9, 3 / 9, 4 / 9, 0.94, 0, 7 / 9, 0, 7 / 9, 1, *[0] * 5, 1, 3 / 9, 3 / 9, 0, 1]
    assert step.obs[0, 0] == pytest.approx([1, 1, 1, 1, *seen, 1])
    assert step.available[0, 0].tolist() == [0, 1, 1, 1, 1, 1, 1, 0, 0]
    cooldown = (0.8608 * 16 - 7) / 15
    assert step.state[0, :11] == pytest.approx(
        [1, cooldown, -15 / 32, -0.25, 1, 0, -12 / 32, -0.25, 0.94, -12 / 32, -4 / 32]
    )
    assert np.flatnonzero(step.state[0, 17:]).tolist() == [ATTACK, 9 + STOP]


def test_enemy_type_bits_are_reversed_on_2s3z():
    state = make(map_name="2s3z").reset([0]).state[0]
    assert state[5:7].tolist() == [1, 0] and state[39:41].tolist() == [0, 1]  # both are stalkers


@pytest.mark.parametrize(
    ("attacker", "post", "damage"),
    [
        ("marine", {}, 6),
        ("marine", {"armour": 2}, 4),
        ("marine", {"armour": 9}, 0),
        ("marine", {"armour": 2, "shield": 9}, 6),
        ("marine", {"armour": 2, "shield": 1}, 1 + 3),
        ("marine", {"flies": True}, 6),
        ("marine", {"regeneration": 4}, 6 - 7 * 4 / 16),
        ("marauder", {"flies": True}, 0),
        ("marauder", {"light": True}, 10),
        ("marauder", {"armoured": True}, 20),
        ("zealot", {"armour": 1}, 2 * 7),
    ],
)
def test_one_attack(attacker, post, damage):
    assert play(fight([(attacker, 8, 8)], [("post", 9.05, 8)], post), [ATTACK])[1] == [damage]


def test_cooldown_is_14_ticks_for_a_marine():
    assert play(fight([("marine", 8, 8)], [("post", 12, 8)]), [ATTACK], 8)[1] == [6, 6, 0, 6, 0, 6, 0, 6]


def test_shields_recharge_after_ten_seconds_and_that_is_rewarded():
    env = fight([("marine", 8, 8)], [("post", 12, 8)], {"shield": 50})
    play(env, [ATTACK])
    assert play(env, [STOP], 27)[1] == [0] * 19 + [1] * 6 + [0] * 2


def test_a_beam_hits_across_the_line_of_fire():
    posts = [("post", 13, 8), ("post", 13, 9.8), ("post", 13, 6), ("post", 14, 8)]
    step, _ = play(fight([("colossus", 8, 8)], posts), [ATTACK])
    assert step.state[0, 5::3] == pytest.approx([0.6, 0.6, 1, 1])


def test_a_baneling_dies_in_its_blast():
    posts = [("post", 9, 8), ("post", 8, 10.6), ("post", 8, 5.2)]
    step, _ = play(fight([("baneling", 8, 8)], posts, {"light": True}), [ATTACK])
    assert step.state[0, 4::3] == pytest.approx([0.65, 0.65, 1])
    assert step.terminated and not step.obs.any() and np.flatnonzero(step.available).tolist() == [0]


def test_mutual_destruction_is_no_win():
    step, rewards = play(fight([("baneling", 8, 8)], [("post", 9, 8)], {"health": 5}), [ATTACK])
    assert rewards == [15] and step.terminated and not step.stats["battle_won"]


def test_healing_costs_energy():
    gun = {"damage": 20, "cooldown": 99, "range": 5}
    step, _ = play(env := fight([("marine", 8, 8), ("medivac", 6, 8)], [("post", 11, 8)], gun), [STOP, STOP])
    assert step.available[0, 1, ATTACK:].tolist() == [True, False]
    step, _ = play(env, [STOP, ATTACK])
    assert step.state[0, [0, 5]] == pytest.approx([(25 + 4.5) / 45, (50 + 0.5625 - 1.5) / 200])


def test_enemies_shoot_healers_first():
    gun = {"damage": 16, "cooldown": 99, "range": 5, "hits_air": True}
    step, _ = play(fight([("marine", 9, 8), ("medivac", 7, 8)], [("post", 11, 8)], gun), [STOP, STOP])
    assert step.state[0, [0, 4]] == pytest.approx([1, 0.9])


def test_enemies_heal_and_lose_with_only_a_healer_left():
    env = fight([("marauder", 8, 8)], [("post", 12, 8), ("medivac", 14, 8)], {"health": 12})
    step, rewards = play(env, [ATTACK])
    assert rewards[0] in (10 - 7 * 9 / 16, 10 - 8 * 9 / 16)  # the order within the first tick is random
    step, _ = play(fight([("marine", 8, 8)], [("post", 12, 8), ("medivac", 14, 8)], {"health": 5}), [ATTACK])
    assert step.stats["battle_won"] and step.stats["dead_enemies"] == 1


@pytest.mark.parametrize(("goal", "x", "y"), [((20, 30), 20, 9.125), (None, 18.875, 8)])
def test_enemies_march_or_hunt(goal, x, y):
    step, _ = play(fight([("marine", 2, 8)], [("marine", 20, 8)], goal=goal), [STOP])
    assert step.state[0, 5:] * 32 + 16 == pytest.approx([x, y])


@pytest.mark.parametrize(
    ("action", "end"),
    [(NORTH, [8, 9.125]), (SOUTH, [8, 6.875]), (EAST, [9.125, 8]), (WEST, [6.875, 8]), (ATTACK, [8, 8])],
)
def test_moves_and_a_masked_attack(action, end):
    assert play(fight([("marine", 8, 8)], [("post", 20, 8)]), [action])[0].positions[0, 0].tolist() == end


def test_walls_stop_walkers_but_not_fliers():
    env = fight([("marine", 1.7, 2), ("medivac", 2, 2)], [("post", 11, 1)], terrain="....#.......\n" * 4)
    step, _ = play(env, [EAST, EAST], 4)
    assert step.positions[0, :, 0] == pytest.approx([4 - 0.375, 2 + 2 * 2.75])
    assert step.available[0, :, EAST].tolist() == [False, True]


def test_a_unit_walks_round_one_that_stands():
    env = fight([("marine", 8, 8), ("marine", 10, 8.1)], [("post", 30, 30)])
    for _ in range(8):
        walker, stander = play(env, [EAST, STOP])[0].positions[0]
        assert np.hypot(*(walker - stander)) > 0.7 and stander == pytest.approx([10, 8.1])
    assert walker[0] > 11


@pytest.mark.parametrize(
    ("options", "reward"),
    [
        ({"reward_only_positive": False, "reward_defeat": -7}, -0.5 * (45 + 10) - 7),
        ({"reward_sparse": True}, -1),
        ({}, 0),
    ],
)
def test_the_reward_for_a_defeat(options, reward):
    env = fight([("marine", 8, 8)], [("post", 11, 8)], {"damage": 50, "range": 5}, **options)
    assert play(env, [STOP])[1] == [reward]


def test_a_marine_win_returns_20():
    won, returns, _ = FIDELITY["play"]("nearest", 20, map_name="3m").T
    assert won.any() and returns[won == 1] == pytest.approx(20, abs=1e-5)


@pytest.mark.parametrize(("options", "truncated"), [({}, True), ({"continuing_episode": False}, False)])
def test_a_time_out_is_truncated_unless_it_is_made_a_true_end(options, truncated):
    env = fight([("marine", 8, 8)], [("post", 20, 8)], **options)
    step, _ = play(env, [STOP], 98)
    assert not step.truncated and not step.terminated
    step, _ = play(env, [STOP])
    assert (step.truncated, step.terminated) == (truncated, not truncated)


@pytest.mark.parametrize("name", ["MMM2", "corridor", "bane_vs_bane", "terran_6_vs_2", "zerg_20_vs_23"])
def test_invariants_and_purity(name):
    env = make(4, map_name=name, state_last_action=True)
    history = []
    for step in random_steps(env, [5, 6, 7, 8]):
        assert abs(step.obs).max() <= 1 and np.isfinite(step.state).all() and step.reward.min() >= 0
        assert (step.available[..., STOP] == step.alive).all() and not step.obs[~step.alive].any()
        assert env.spawner.floor[*step.positions[step.alive & (step.roles == 0)].astype(int).T].all()
        history.append(step.obs[2].copy())
    alone = [step.obs[0].copy() for step in random_steps(env, [7])]
    assert np.array_equal(alone, history[: len(alone)])


def test_random_teams_and_starts():
    env = make(400, map_name="protoss_5_vs_5")
    step = env.reset(range(400))
    assert np.bincount(step.roles.ravel()) / 2000 == pytest.approx([0.45, 0.45, 0.1], abs=0.04)
    assert (np.sort(env.armies["role"][:, 5:]) == step.roles).all()
    assert (abs(step.positions - 16) < 4).all((1, 2)).mean() == pytest.approx(0.5, abs=0.08)
    assert step.obs[..., -5:-3] == pytest.approx(step.positions / 32)
    points, radii = env.armies["position"], env.armies["radius"]
    gaps = abs(points[:, None] - points[..., None]) - radii[:, None] - radii[..., None]
    assert (gaps[:, ~np.eye(10, dtype=bool)] >= 0).all()
    assert (make(99, map_name="terran_1_vs_1").reset(range(99)).roles != 2).all()


@pytest.mark.parametrize("row", FIDELITY["SMACLITE"].split()[:11])
def test_agreement_with_smaclite(row):
    agrees, line = FIDELITY["compare"](row)
    assert agrees, line


def test_files_are_embedded_in_the_options(tmp_path):
    map_file, unit_file = tmp_path / "duel.yaml", tmp_path / "units.yaml"
    map_file.write_text(DUEL)
    unit_file.write_text(json.dumps({"marine": POST | {"shield": 5}}))
    options = Skirmish.Options(map_name=str(map_file), units=str(unit_file))
    saved = json.dumps(options.model_dump(mode="json"), sort_keys=True)
    map_file.unlink(), unit_file.unlink()
    assert Skirmish.Options(**json.loads(saved)) == options
    assert Skirmish(options, 1).spec.state_dim == 2 * 5 + 4
    assert (options.n_roles, Skirmish.Options(map_name="MMM2").n_roles) == (1, 3)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a:1", "key: value"),
        ("a: [", "line 1"),
        (DUEL.replace("episode_limit", "limit"), "limit: unknown key"),
        (DUEL.replace("marine, 2", "marin, 2"), "no unit is called marin"),
        (DUEL.replace("marine, 2", "marine, 257"), "allies.0.units.0.1: .* 256"),
        (DUEL.replace("marine, 2", "medivac, 2"), "allies: healers alone"),
        (DUEL.replace("[14, 16]", "[40, 16]"), "enemies.0.at"),
        (DUEL + "types: [zealot]", "types: list each of marine"),
        (DUEL + "terrain: .... .... ... ....", "terrain: row 3"),
        (DUEL + "goal: [50, 1]", "goal: in a wall"),
    ],
)
def test_a_bad_map_is_explained(tmp_path, text, message):
    (path := tmp_path / "bad.yaml").write_text(text)
    with pytest.raises(ValidationError, match=f"bad.yaml.*{message}"):
        Skirmish.Options(map_name=str(path))


def test_bad_options_and_actions():
    for options, message in [
        ({"map_name": "3mm"}, "unknown_name"),
        ({"map_name": "absent.yaml"}, "no such file"),
        ({"map_name": "zerg_0_vs_5"}, "1 to 256"),
        ({"map_name": "zerg_5_vs_5", "units": "smaclite"}, "hydralisk"),
        ({"units": "smax"}, "choose smac"),
    ]:
        with pytest.raises(ValidationError, match=message):
            Skirmish.Options(**options)
    with pytest.raises(EnvError, match="from 0 to 6"):
        play(fight([("marine", 8, 8)], [("post", 20, 8)]), [7])


def test_a_frame_shows_north_at_the_top():
    frame = fight([("marine", 4, 28)], [("post", 28, 4)]).render(0)
    assert frame.shape == (512, 512, 3) and frame.dtype == np.uint8
    assert (frame[64, 64].argmax(), frame[448, 448].argmax()) == (2, 0)  # blue, red


@pytest.mark.filterwarnings("ignore:The old environment creation API")  # from PettingZoo's own imports
@pytest.mark.parametrize("name", ["3m", "terran_5_vs_5"])
def test_pettingzoo(name):
    from pettingzoo.test import parallel_api_test, parallel_seed_test

    parallel_api_test(env := parallel_env(map_name=name), num_cycles=300)
    parallel_seed_test(lambda: parallel_env(map_name=name))
    env.reset(seed=0)
    while env.agents:
        observations, *_, infos = env.step({})
        assert observations["agent_0"] in env.observation_space("agent_0") and env.state() in env.state_space
    assert infos["agent_0"]["battle_won"] is False


def test_battles_shared_among_threads_end_as_they_do_alone():
    def final_states(seeds):
        env = make(len(seeds), map_name="protoss_5_vs_5", heuristic_ai=True)
        step = env.reset(seeds)
        while not (step.terminated | step.truncated).all():
            step = env.step(np.ones(step.alive.shape, int))
        return step.state

    numba.set_num_threads(numba.config.NUMBA_NUM_THREADS)
    assert np.array_equal(
        final_states(range(17)), np.concatenate([final_states([seed]) for seed in range(17)])
    )
