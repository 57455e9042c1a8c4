import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil
import pytest
from fakes.play import opened, play

from hibcg.envs.base import EnvError
from hibcg.envs.gymma import Gymma

KEY = "fakes.own:Pair-v0"

# A script without a `__main__` guard, whose torch must not reach the workers.
SCRIPT = f"""
import sys
import numpy as np
from hibcg.envs.gymma import Gymma

sys.modules["torch"] = None
env = Gymma(Gymma.Options(key="{KEY}", workers=2, kwargs=dict(fault="hang", game=True)), 2)
assert not env.reset([1, 13]).obs[..., 2].any()
while True:
    env.step(np.zeros((2, 2), int))
"""


def survivors(processes):
    """Those of the processes that still run after a generous wait."""
    deadline = time.monotonic() + 30
    while True:
        running = []
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                if process.status() != psutil.STATUS_ZOMBIE:
                    running.append(process)
        if not running or time.monotonic() > deadline:
            return running
        time.sleep(0.05)


def test_workers_play_as_this_process_does_and_take_fewer_seeds():
    with opened(Gymma, 2, key=KEY) as here, opened(Gymma, 8, key=KEY, workers=2) as there:
        assert there.size == 2
        for seeds in ([4, 5], [6]):
            for ours, theirs in zip(play(here, seeds), play(there, seeds), strict=True):
                assert theirs.obs[:, 0, 0].tolist() == seeds
                assert np.array_equal(ours.obs[..., :2], theirs.obs[..., :2])


@pytest.mark.parametrize(
    ("fault", "report"),
    [("raise", "raised ValueError: out of fuel"), ("die", "died (exit status 7)"), ("hang", "hung")],
)
def test_a_failed_worker_is_named_and_replaced_along_with_its_game(fault, report, caplog):
    options = {"kwargs": {"fault": fault, "game": True}, "timeout": 5 if fault == "hang" else 300}
    with opened(Gymma, 2, key=KEY, workers=2, **options) as env:
        env.reset([1, 1])
        games = psutil.Process(env.hosts[1].process.pid).children()
        steps = play(env, [1, 13])
        assert [step.dropped.tolist() for step in steps] == [[False, False]] * 2 + [[False, True]] * 2
        assert steps[-1].terminated.tolist() == [True, False]
        assert f"worker 1 {report}" in caplog.text
        assert games and not survivors(games)
        assert not play(env, [1, 2])[-1].dropped.any()


def test_a_failed_reset_is_tried_again(tmp_path, caplog):
    kwargs = {"fault": "reset once", "marker": str(tmp_path / "failed")}
    with opened(Gymma, key=KEY, workers=1, kwargs=kwargs) as env:
        steps = play(env, [13])
    assert "no port" in caplog.text
    assert steps[0].obs[0, 0, 0] == 13 and not steps[-1].dropped[0]


def test_a_worker_that_died_while_idle_is_replaced(caplog):
    with opened(Gymma, key=KEY, workers=1) as env:
        env.hosts[0].process.kill()
        env.hosts[0].process.wait()
        assert play(env, [1])[-1].terminated[0]
    assert "worker 0 died (Killed" in caplog.text


def test_restarts_run_out():
    with opened(Gymma, key=KEY, workers=1, max_restarts=1, kwargs={"fault": "raise"}) as env:
        assert play(env, [13])[-1].dropped[0]
        with pytest.raises(EnvError, match=r"worker 0 raised ValueError: out of fuel.*max_restarts"):
            play(env, [13])


def test_without_workers_a_failure_stops_the_run_and_says_where():
    with (
        opened(Gymma, key=KEY, kwargs={"fault": "raise"}) as env,
        pytest.raises(EnvError, match=r"ValueError: out of fuel \(.*own\.py, line \d+\)"),
    ):
        play(env, [13])


def test_closing_ends_every_process():
    others = set(psutil.Process().children(recursive=True))
    with opened(Gymma, key=KEY, workers=1, kwargs={"game": True}) as env:
        env.reset([1])
        family = set(psutil.Process().children(recursive=True)) - others
        assert "sleep" in [process.name() for process in family]
    assert not survivors(family)


@pytest.mark.parametrize("signal_number", [signal.SIGTERM, signal.SIGKILL])
def test_nothing_outlives_the_parent_even_when_stuck_in_native_code(tmp_path, signal_number):
    script = tmp_path / "script.py"
    script.write_text(SCRIPT)
    command = [sys.executable, script]
    with subprocess.Popen(command, cwd=Path(__file__).parent, stderr=subprocess.PIPE, text=True) as parent:
        try:
            assert "hanging\n" in parent.stderr
            family = psutil.Process(parent.pid).children(recursive=True)
        finally:
            parent.send_signal(signal_number)
    left = survivors(family)
    for process in left:
        process.kill()
    assert len(family) == 6  # two each of guards, workers and games
    assert not left
