"""Whole runs, through the command line and from Python."""

import json
import os
import pty
import re
import shutil
import subprocess
import sys
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import torch
from conftest import TINY_RUN, curves, read, tiny
from matplotlib.figure import Figure
from matplotlib.image import imread

from hibcg.analysis.dumps import load_dump
from hibcg.analysis.figures import draw_matrix
from hibcg.analysis.graphs import Graphs
from hibcg.configs.loader import preset_names
from hibcg.envs.planted import Planted
from hibcg.runners import evaluate, graphs
from hibcg.runners.cli import main
from hibcg.runners.machine import checkout_commit

SMALL_BATTLE = {"env_args.map_name": "battle_9", "t_max": 250}
WORDS = [
    "train",
    "--config=hibcg",
    "--env-config=planted",
    "with",
    *(f"{k}={v}" for k, v in TINY_RUN.items()),
]


@pytest.fixture(scope="module")
def battle(tmp_path_factory):
    return tiny(env="magent", local_results_path=str(tmp_path_factory.mktemp("runs")), **SMALL_BATTLE)


@pytest.mark.parametrize("env", ["planted", "magent", "skirmish"])
@pytest.mark.parametrize("preset", preset_names("algs"))
def test_every_preset_trains_by_the_paper_recipe(preset, env):
    run = tiny(preset, env, recipe="paper", **SMALL_BATTLE if env == "magent" else {})
    assert read(run, "run")["status"] == "COMPLETED"
    assert np.isfinite(curves(run)["loss"][1]).all()


def test_agents_can_learn_on_their_own_rewards():
    settings = {"t_max": 6000, "replay_ratio": 4, "batch_size": 16, "lr": 0.01, "test_nepisode": 32}
    run = tiny("iql", common_reward=False, test_interval=10**6, batch_size_run=32, **settings)
    assert curves(run)["test_return_mean"][1][-1] > 0.45


def test_the_record_has_the_config_versions_and_metrics(battle):
    assert battle.parts[-4:] == ("sacred", "hibcg", "battle_9", "1")
    config, metrics = read(battle, "config"), curves(battle)
    assert (config["env_args"]["opponent"], config["comm_args"]["layers"]) == ("scripted", 2)
    recorded = [line.partition("+")[0] for line in read(battle, "run")["experiment"]["dependencies"]]
    assert f"torch=={torch.__version__.partition('+')[0]}" in recorded
    names = """return_mean test_return_mean test_battle_won_mean ep_length_mean loss grad_norm epsilon
        loss_td loss_aib loss_aib_intra loss_aib_cross loss_xib loss_group
        graph_density graph_density_intra test_return_muted_mean"""
    assert set(names.split()) <= metrics.keys()
    parts = sum(np.array(metrics[f"loss_{part}"][1]) for part in ("td", "aib", "xib", "group"))
    assert metrics["loss"][1] == pytest.approx(parts, rel=1e-5)
    last = metrics["test_return_mean"][0][-1]
    assert (
        last >= 250
        and (battle / f"graphs/{last}.npz").exists()
        and (battle / f"checkpoints/{last}.pt").exists()
    )


def test_a_checkout_gives_its_commit_and_an_installed_copy_gives_none():
    def git(words):
        return subprocess.check_output(["git", "-c", "user.name=A", "-c", "user.email=a@b", *words.split()])

    source, installed = Path("source.py"), Path("installed.py")
    source.touch(), installed.touch()
    assert checkout_commit(source) is None
    git("init"), git("add source.py"), git("commit --no-gpg-sign -m first"), git("tag -a v1 -m v1")
    commit = git("rev-parse HEAD").decode()[:12]
    assert (checkout_commit(source), checkout_commit(installed)) == (commit, None)
    source.write_text("edited")
    assert checkout_commit(source) == f"{commit}.dirty"


def test_the_dump_has_the_documented_arrays_and_the_logged_density(battle):
    dump = load_dump(battle)
    e, t, n = 3, dump["filled"].shape[1], 9
    assert {name: array.shape for name, array in dump.items()} == {
        "adjacency": (e, t, 2, n, n),
        "initial": (e, t, n, n),
        "groups": (e, t, n),
        "alive": (e, t, n),
        "filled": (e, t),
        "block_kl": (e, t, 2, 2, 2),
        "block_scale": (e, t, 2, 2, 2),
        "message_kl": (e, t, n),
        "positions": (e, t, n, 2),
        "format_version": (),
    }
    alive, metrics = dump["alive"], curves(battle)
    assert np.array_equal(dump["groups"] < 0, ~alive) and np.array_equal(alive.any(-1), dump["filled"])
    assert dump["filled"].sum(1).mean() == metrics["test_ep_length_mean"][1][-1]
    pairs = alive[..., None] & alive[..., None, :] & ~np.eye(n, dtype=bool)
    on = (dump["adjacency"] > 0).any(2)
    assert on.any() and not (on & ~pairs).any()
    assert on.sum() / pairs.sum() == pytest.approx(metrics["graph_density"][1][-1])


def test_a_dump_is_bounded(monkeypatch):
    monkeypatch.setattr(graphs, "MAX_DUMP_BYTES", 5000)
    dump = load_dump(tiny(t_max=1))
    assert sum(array.nbytes for array in dump.values()) <= 5000
    assert dump["filled"].shape == (1, 3)


def test_the_same_seed_gives_the_same_metrics_and_dumps(battle):
    again, other = (tiny(env="magent", seed=seed, **SMALL_BATTLE) for seed in (1, 2))
    assert curves(again) == curves(battle) != curves(other)
    np.testing.assert_equal(load_dump(again), load_dump(battle))


def test_testing_more_often_does_not_change_what_is_learned():
    assert curves(tiny(test_interval=50))["loss"] == curves(tiny())["loss"]


@pytest.mark.parametrize("side_by_side", [1, 16])
def test_the_replay_ratio_does_not_depend_on_batch_size_run(side_by_side):
    metrics = curves(tiny("qmix", batch_size_run=side_by_side, replay_ratio=3, t_max=960))
    assert metrics["updates"][1][-1] * 4 * 6 / 960 == pytest.approx(3, rel=0.03)


def test_a_non_finite_loss_stops_the_run_and_keeps_the_last_good_checkpoint(monkeypatch, capsys):
    step, calls = Planted.step, iter(range(10**6))

    def spoiled(self, actions):
        shown = step(self, actions)
        shown.reward *= np.nan if next(calls) > 70 else 1
        return shown

    with monkeypatch.context() as patch:
        patch.setattr(Planted, "step", spoiled)
        assert main([*WORDS, "save_model_interval=48", "test_interval=1000", "buffer_size=4"]) == 1
    checkpoint = Path(re.search(r"the loss is nan.* checkpoint is (\S+pt)", capsys.readouterr().err)[1])
    run, weights = checkpoint.parents[1], torch.load(checkpoint)["learner"]
    assert read(run, "run")["status"] == "FAILED"
    assert all(tensor.isfinite().all() for tensor in weights.values())
    assert evaluate(run)["t_env"] == int(checkpoint.stem) > 0
    assert len(list(checkpoint.parent.glob("*.pt"))) == 2


def test_ctrl_c_saves_a_checkpoint():
    command = [sys.executable, "-m", "hibcg", *WORDS, "t_max=1e9"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as process:
        line = next(line for line in process.stdout if "steps/s" in line)
        process.send_signal(2)
        rest = process.stdout.read()
    assert re.fullmatch(r"[\d,]+/1,000,000,000  [\d,]+ steps/s  .* left  test return [\d.]+ .*\n", line)
    assert process.returncode == 130 and "Traceback" not in rest and "\x1b" not in rest
    run = Path("results/sacred/hibcg/teams/1")
    assert read(run, "run")["status"] == "INTERRUPTED" and evaluate(run)["t_env"] >= 200


def test_a_terminal_gets_a_bar():
    ours, theirs = pty.openpty()
    environment = os.environ | {"TERM": "xterm", "COLUMNS": "100"}
    with subprocess.Popen([sys.executable, "-m", "hibcg", *WORDS], stdout=theirs, env=environment):
        os.close(theirs)
        shown = b""
        while b"Finished" not in shown:
            shown += os.read(ours, 4096)
    os.close(ours)
    assert re.search(r"━.* steps/s .* left  test return", shown.decode())


def test_a_name_is_one_folder():
    assert tiny(name="../../up", t_max=1).resolve().parents[2] == Path("results/sacred").resolve()


def test_a_moved_run_evaluates(battle, capsys):
    shutil.copytree(battle, "moved")
    assert main(["evaluate", "moved", "--episodes", "5", "--mute", "--json"]) == 0
    summary = json.loads(capsys.readouterr().out)
    assert len(summary["episodes"]) == 5 and summary["graph_density"] == 0 and "battle_won_mean" in summary
    assert summary["return_mean"] == pytest.approx(
        np.mean([episode["return"] for episode in summary["episodes"]])
    )


def test_a_run_on_a_hand_saved_map_needs_the_file_no_more():
    text = "episode_limit: 1e1\r\nallies: [{at: [9, 16], units: [[marine, 2]]}]\r\n"
    Path("duel.yaml").write_text(text + "enemies: [{at: [15, 16], units: [[zergling, 1]]}]", "utf-8-sig")
    run = tiny(env="skirmish", env_args={"map_name": Path("duel.yaml").resolve()})
    Path("duel.yaml").unlink()
    assert run.parent.name == "duel" and evaluate(run)["ep_length_mean"] <= 10


def test_inspect_draws_the_adjacency_ordered_by_group(battle):
    assert main(["inspect", str(battle), "--out", "figures/graph.png"]) == 0
    assert imread("figures/graph.png").std() > 0
    adjacency, groups = np.arange(16.0).reshape(1, 1, 1, 4, 4), np.array([[[1, -1, 0, 1]]])
    episode = Graphs.of({"adjacency": adjacency, "groups": groups, "alive": groups >= 0})
    image = draw_matrix(Figure().subplots(), episode, 0, 0)
    assert image.get_array().tolist() == [[0, 8, 11], [2, 0, 3], [14, 12, 0]]  # self-loops are no edges


class Runs:
    def __reduce__(self):
        return Path("ran").touch, ()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("evaluate nowhere", "not a run folder"),
        ("evaluate run --episodes 0", "at least 1"),
        ("evaluate pickled", "damaged or not a checkpoint"),
        ("inspect nowhere", "neither a dump nor a run folder"),
        ("inspect run/config.json", "not a graph dump"),
        ("inspect pickled", "not a graph dump"),
        ("inspect later.npz", "from a later hibcg"),
        ("inspect silent.npz", "nothing to show"),
        ("inspect run --out x.gif", "ends in .html or .png or .pdf"),
        ("inspect run --episode 7", "episodes 0 to 2"),
    ],
)
def test_bad_files_exit_2_and_never_run_code(battle, words, message, capsys):
    for copy in ("run", "pickled"):
        shutil.copytree(battle, copy)
    shutil.rmtree("pickled/checkpoints")
    Path("pickled/checkpoints").mkdir()
    torch.save({"format_version": Runs()}, "pickled/checkpoints/999999.pt")
    np.savez("pickled/graphs/999999.npz", format_version=np.array(Runs()))
    np.savez("later.npz", format_version=2)
    np.savez("silent.npz", format_version=1)
    assert main(words.split()) == 2
    assert message in capsys.readouterr().err
    assert not Path("ran").exists()


def test_output_that_nobody_reads_ends_the_command_quietly():
    reader, writer = os.pipe()
    os.close(reader)
    command = [
        sys.executable,
        "-m",
        "hibcg",
        "inspect",
        Path(__file__).parent / "stored/format_1",
        "--out=a.html",
    ]
    result = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (result.returncode, result.stderr) == (141, b"")


def test_any_other_broken_pipe_is_not_hidden(monkeypatch):
    monkeypatch.setattr("hibcg.runners.sweeps.launch", mock.Mock(side_effect=BrokenPipeError))
    with pytest.raises(BrokenPipeError):
        main(["sweep", "demo"])
