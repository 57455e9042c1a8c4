"""Whole runs, and `doctor`, on the environments that come from outside."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from conftest import curves, read, tiny

from hibcg.analysis.dumps import load_dump
from hibcg.configs.loader import load_config, preset_names
from hibcg.envs import ENVS
from hibcg.envs.planted import Planted
from hibcg.runners import evaluate
from hibcg.runners.cli import main

SHORT = {"t_max": 150, "test_nepisode": 2, "batch_size": 2, "batch_size_run": 2}


@pytest.mark.parametrize(
    ("env", "args"),
    [
        ("pettingzoo", {"key": "mpe2.simple_speaker_listener_v4:parallel_env"}),
        ("pettingzoo", {"key": "fakes.own:Shifts"}),
        (
            "pettingzoo",
            {
                "key": "magent2.environments.combined_arms_v6:parallel_env",
                "kwargs": {"map_size": 16, "max_cycles": 20},
            },
        ),
        ("gymma", {"key": "lbforaging:Foraging-8x8-2p-3f-v3", "time_limit": 25}),
        ("gymma", {"key": "rware:rware-tiny-2ag-v2", "time_limit": 25, "workers": 2}),
    ],
)
def test_hibcg_trains_evaluates_and_inspects(env, args):
    run = tiny(env=env, env_args=args, **SHORT)
    assert np.isfinite(curves(run)["loss"][1]).all()
    assert run.parent.name == args["key"].replace(":", "_")
    assert len(evaluate(run, episodes=3)["episodes"]) == 3
    assert main(["inspect", str(run)]) == 0


KINDS = {
    "planted": {"map_name": "bridge"},
    "magent": {"map_name": "battle_4", "episode_limit": 12},
    "skirmish": {"map_name": "3m"},
    "sc2": {"map_name": "3m"},
    "sc2v2": {},
    "smaclite": {"map_name": "2s3z", "time_limit": 5},
    "pettingzoo": {"key": "fakes.own:Shifts"},
    "gymma": {"key": "lbforaging:Foraging-8x8-2p-3f-v3", "time_limit": 8},
}


@pytest.mark.parametrize("env", ENVS)
@pytest.mark.parametrize("preset", preset_names("algs"))
def test_every_preset_trains_on_every_kind_of_environment(preset, env, game):
    run = tiny(preset, env, env_args=KINDS[env], **SHORT | {"t_max": 30, "test_nepisode": 1})
    assert np.isfinite(curves(run)["loss"][1]).all()


def test_smac_records_the_game_drops_restarted_episodes_and_dumps_units(game, caplog):
    run = tiny(env="sc2", env_args={"map_name": "MMM", "heuristic_ai": True}, **SHORT)
    assert "StarCraft II==build 75689" in read(run, "run")["experiment"]["dependencies"]
    assert "connection to StarCraft II was lost" in caplog.text
    assert load_dump(run)["roles"][0, 0].tolist() == [0, 1, 2]
    assert read(run, "config")["group_num"] == 3


def test_dropped_episodes_are_neither_learned_from_nor_counted(monkeypatch):
    step = Planted.step

    def failing(self, actions):
        shown = step(self, actions)
        shown.truncated = shown.dropped = (self.t == 2) & (self.roles[:, 0] == 0)
        shown.reward[shown.dropped] = np.nan
        return shown

    monkeypatch.setattr(Planted, "step", failing)
    run = tiny()
    assert set(curves(run)["ep_length_mean"][1]) == {6}
    assert [episode["ep_length"] for episode in evaluate(run, episodes=11)["episodes"]] == [6] * 11


def test_steps_in_which_nobody_is_alive(monkeypatch):
    step = Planted.step

    def deserted(self, actions):
        shown = step(self, actions)
        shown.alive &= self.t != 2
        return shown

    monkeypatch.setattr(Planted, "step", deserted)
    run = tiny()
    assert np.isfinite(curves(run)["loss"][1]).all()
    assert load_dump(run)["alive"][0].any(-1).tolist() == [True, True, False, True, True, True]


def test_a_broken_environment_stops_the_run_with_a_checkpoint(capsys):
    words = "with t_max=100 env_args.key=fakes.own:Shifts env_args.kwargs.fault=nan"
    assert main(["train", "--config=qmix", "--env-config=pettingzoo", *words.split()]) == 1
    message = capsys.readouterr().err
    assert "Agent masked has nan in `obs`" in message and Path(message.split()[-1]).is_file()


@pytest.mark.parametrize("command", [["doctor"], ["train", "--config=qmix"]])
@pytest.mark.parametrize(
    ("missing", "message"), [("Versions", "set SC2PATH"), ("Maps", "3m.SC2Map is missing")]
)
def test_doctor_and_train_name_what_is_missing(game, command, missing, message, capsys):
    shutil.rmtree(game / missing)
    assert main([*command, "--env-config=sc2"]) == 2
    assert message in capsys.readouterr().err
    assert not Path("results").exists()


def test_doctor_plays_the_environment(capsys):
    assert (
        main(["doctor", "--env-config=magent", "with", "env_args.map_name=battle_64", "buffer_size=50"]) == 0
    )
    report = capsys.readouterr().out
    assert "64 agents, 338 inputs" in report and "all well formed" in report


@pytest.mark.parametrize("recipe", ["fast", "paper"])
@pytest.mark.parametrize("env", preset_names("envs"))
def test_every_environment_preset_loads(env, recipe):
    assert load_config("hibcg", env, {"recipe": recipe}).env == env.split("_")[0]
