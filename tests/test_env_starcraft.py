import os
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import psutil
import pytest
from fakes.battle import DISCONNECT, SACRIFICE, WAIT, WIN
from fakes.play import opened, play
from pydantic import ValidationError

from hibcg.envs.base import EnvError
from hibcg.envs.sc2 import DEFAULT_FOLDER, SMAC
from hibcg.envs.sc2v2 import SMACv2
from hibcg.envs.smaclite import SMAClite

GAME = Path(os.environ.get("SC2PATH", DEFAULT_FOLDER)).expanduser()


def test_a_win_terminates_and_early_resets_leave_its_reward_whole(game):
    with opened(SMAC) as env:
        env.reset([1])
        env.reset([2])
        _, last = play(env, [3], WIN)
        assert env.versions() == {"StarCraft II": "build 75689"}
    assert last.reward.tolist() == [[20]]
    assert last.terminated[0] and not last.truncated[0]
    assert last.stats == {"battle_won": [1], "dead_allies": [0], "dead_enemies": [3]}
    assert last.state.tolist() == [
        [3]
    ]  # the fake shows the game's seed, and would be longer with last actions


@pytest.mark.parametrize("options", [{}, {"continuing_episode": False}])
def test_a_timeout_truncates_unless_asked_to_be_a_true_end(game, options):
    with opened(SMAC, **options) as env:
        steps = play(env, [0], WAIT)
    assert len(steps) == 5
    assert (steps[-1].truncated[0], steps[-1].terminated[0]) == (not options, bool(options))


def test_a_win_on_the_last_step_is_a_true_end_and_units_reach_the_dumps(game):
    with opened(SMAC, map_name="MMM") as env:
        step = env.reset([0])
        for action in (SACRIFICE, WAIT, WAIT, WIN):
            step = env.step(action * step.alive)
    assert step.terminated[0] and not step.truncated[0]
    assert step.alive.tolist() == [[True, False, True]]
    assert step.roles.tolist() == [[0, 1, 2]]
    assert step.positions.tolist() == [[[9, 16], [10, 16], [11, 16]]]


def test_a_game_restart_drops_only_its_episode(game, caplog):
    with opened(SMAC, size=2, workers=2) as env:
        env.reset([0, 1])
        step = env.step(np.array([[WIN] * 3, [DISCONNECT] * 3]))
        assert step.dropped.tolist() == [False, True]
        assert "worker 1" in caplog.text and "connection to StarCraft II was lost" in caplog.text
        assert play(env, [2, 3], WIN)[-1].reward.tolist() == [[20], [20]]


def test_each_game_saves_its_own_replay(game):
    with opened(SMAC, size=2, workers=2, replay_dir=str(game)) as env:
        play(env, [4, 5], WIN)
    assert sorted(path.name for path in game.glob("3m_*")) == ["3m_4", "3m_5"]


def test_games_default_to_one_for_each_core(game, monkeypatch):
    monkeypatch.setattr("hibcg.envs.batched.available_cores", lambda: 2)
    with opened(SMAC, size=32) as env:
        assert env.size == 2


def test_the_episode_seed_decides_smacv2_teams_and_starts(game):
    with opened(SMACv2, map_name="terran_10_vs_11", time_limit=6) as env:
        first, other, again = (play(env, [seed], WAIT) for seed in (1, 2, 1))
    assert len(first) == 7 and first[-1].truncated[0]
    for field in ("roles", "positions"):
        assert getattr(first[0], field).shape[1] == 10
        assert np.array_equal(getattr(first[0], field), getattr(again[0], field))
        assert not np.array_equal(getattr(first[0], field), getattr(other[0], field))


def test_a_smacv2_spawn_retry_matters_only_in_the_first_battle(game):
    with opened(SMACv2, capability_config={"team_gen": {"retries_from": 1}}, max_restarts=0) as env:
        assert [play(env, [seed], WIN)[-1].reward.item() for seed in (0, 1)] == [20, 20]
    with (
        opened(SMACv2, capability_config={"team_gen": {"retries_from": 0}}, max_restarts=0) as env,
        pytest.raises(EnvError, match="did not spawn"),
    ):
        env.reset([0])


def test_smaclite_gets_a_time_limit_and_starts_each_episode_afresh(game):
    with opened(SMAClite, time_limit=2) as env:
        *_, last = play(env, [7], 1)
        again = env.reset([8])
    assert last.truncated[0] and last.state.any() and not again.state.any()
    assert last.alive.tolist() == [[False, True]]
    assert last.roles.tolist() == [[1, 0]]
    assert last.positions.tolist() == [[[7, 1], [7, 2]]]
    assert last.stats == {"battle_won": [0], "dead_allies": [1], "dead_enemies": [0]}


@pytest.mark.parametrize(("env", "package"), [(SMAC, "smac"), (SMACv2, "smacv2"), (SMAClite, "smaclite")])
def test_a_missing_package_gets_its_install_command(env, package, monkeypatch):
    monkeypatch.setitem(sys.modules, package, None)
    with pytest.raises(
        EnvError, match=rf"`{package}` package is not installed.*pip install --no-deps .*git.*/{package}\.git"
    ):
        env.simulator(env.Options())


def test_the_unrelated_smac_is_recognised_without_importing_it(tmp_path, monkeypatch):
    (tmp_path / "smac").mkdir()
    (tmp_path / "smac/__init__.py").write_text("raise ImportError")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(EnvError, match=r"unrelated optimiser.*pip uninstall smac"):
        opened(SMAC)


def test_a_missing_game_is_named_and_leaves_no_process(game, monkeypatch):
    monkeypatch.setenv("SC2PATH", str(game / "elsewhere"))
    before = psutil.Process().children()
    with pytest.raises(EnvError, match=r"not installed in .*elsewhere.*set SC2PATH"):
        opened(SMAC, size=2, workers=2)
    assert psutil.Process().children() == before


@pytest.mark.parametrize(("env", "name", "source"), [(SMAC, "3m", "smac"), (SMACv2, "32x32_flat", "smacv2")])
def test_a_missing_map_is_named_with_its_source(game, env, name, source):
    (game / f"Maps/SMAC_Maps/{name}.SC2Map").unlink()
    with pytest.raises(EnvError, match=rf"{name}\.SC2Map is missing.*/{source}/releases"):
        opened(env)


@pytest.mark.parametrize(
    ("env", "name", "roles"), [(SMAC, "MMM2", 3), (SMAClite, "3s5z", 2), (SMACv2, "protoss_8_vs_8", 3)]
)
def test_options_know_their_maps(env, name, roles):
    options = env.Options(map_name=name)
    assert options.n_roles == roles
    assert env.Options.model_validate_json(options.model_dump_json()) == options
    with pytest.raises(ValidationError) as caught:
        env.Options(map_name=name + "x")
    assert name in caught.value.errors()[0]["ctx"]["choices"]


def test_games_never_run_in_the_learners_process():
    with pytest.raises(ValidationError, match="workers"):
        SMAC.Options(workers=0)


needs_game = pytest.mark.skipif(not (GAME / "Versions").is_dir(), reason="StarCraft II is not installed")


@pytest.mark.parametrize(
    ("env_class", "package", "name", "sizes"),
    [
        pytest.param(SMAC, "smac", "3m", (3, 30, 21, 9), marks=needs_game),
        pytest.param(SMACv2, "smacv2", "protoss_5_vs_5", (5, 92, 130, 11), marks=needs_game),
        (SMAClite, "smaclite", "2s3z", (5, 80, 120, 11)),
    ],
)
def test_the_real_simulator_plays(env_class, package, name, sizes):
    if not find_spec(package):
        pytest.skip(f"{package} is not installed")
    with opened(env_class, map_name=name, max_restarts=0) as env:
        first, second = play(env, [1]), play(env, [1])
    assert (env.spec.n_agents, env.spec.obs_dim, env.spec.state_dim, env.spec.n_actions) == sizes
    assert first[0].alive.all() and not first[-1].stats["battle_won"][0]
    assert np.array_equal(first[0].roles, second[0].roles)
    last_actions = env.spec.n_agents * env.spec.n_actions
    assert package == "smac" or not second[0].state[0, -last_actions:].any()
