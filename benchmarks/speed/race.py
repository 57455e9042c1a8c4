"""Contenders take short turns, so that a change in load hits all alike."""

import contextlib
import io
import multiprocessing
import os
import statistics
import time
import warnings
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Any

TURN_SECONDS = 0.4  # a turn is at least one piece of work
OUR_SPIN, OPENMP_SPIN = os.environ["GOMP_SPINCOUNT"], "300000"
type Work = Callable[[], int]  # returns how much it did: updates, or steps
type Contender = tuple[Any, ...]  # a function that prepares the work, and its arguments


def race(contenders: dict[str, Contender], turns: int, seconds: float = TURN_SECONDS) -> dict[str, float]:
    """As `take_turns`, with a process each. A peer whose first argument, its checkout, is None stays out."""
    context, pipes = multiprocessing.get_context("spawn"), {}
    for name, (prepare, *args) in contenders.items():
        if args[0] is not None:
            # Each gets the OpenMP setting that it has in real use.
            os.environ["GOMP_SPINCOUNT"] = OPENMP_SPIN if prepare.__module__ == "peers" else OUR_SPIN
            pipes[name], theirs = context.Pipe()
            context.Process(target=_serve, args=(theirs, seconds, prepare, *args), daemon=True).start()
            theirs.close()
    os.environ["GOMP_SPINCOUNT"] = OUR_SPIN

    def turn(pipe: Connection) -> float:
        time.sleep(0.03)  # lets the last contender's threads stop spinning
        pipe.send(True)
        return pipe.recv()

    times = _medians(pipes, turn, turns)
    for pipe in pipes.values():
        pipe.send(False)
    return times


def take_turns(works: dict[str, Work], turns: int, seconds: float = TURN_SECONDS) -> dict[str, float]:
    """Each one's median seconds for a unit of work, after one turn to warm up."""
    return _medians(works, lambda work: _timed(work, seconds), turns)


def duration(seconds: float) -> str:
    return f"{seconds:.3g} s" if seconds > 0.9995 else f"{seconds * 1e3:.3g} ms"


def _medians(players: dict[str, Any], turn: Callable[[Any], float], turns: int) -> dict[str, float]:
    rounds = [{name: turn(player) for name, player in players.items()} for _ in range(turns + 1)]
    return {name: statistics.median(times[name] for times in rounds[1:]) for name in players}


def _timed(work: Work, seconds: float) -> float:
    """Seconds for a unit of work, over at least `seconds`."""
    started, done = time.perf_counter(), work()
    while (elapsed := time.perf_counter() - started) < seconds:
        done += work()
    return elapsed / done


def _serve(pipe: Connection, seconds: float, prepare: Callable[..., Work], *args: Any) -> None:
    warnings.simplefilter("ignore")
    with contextlib.redirect_stdout(io.StringIO()):
        work = prepare(*args)
        while pipe.recv():
            pipe.send(_timed(work, seconds))
