"""Contenders run in processes of their own and take short turns, so that a change in load hits all alike."""

import contextlib
import io
import multiprocessing
import os
import statistics
import time
import warnings
from collections.abc import Callable, Iterable
from multiprocessing.connection import Connection
from typing import Any

TURN_SECONDS = 0.4  # a turn is at least one piece of work
OUR_SPIN, OPENMP_SPIN = os.environ["GOMP_SPINCOUNT"], "300000"
Work = Callable[[], int]  # returns how much it did: updates, or steps
Contender = tuple[Any, ...]  # a function that prepares the work, and its arguments


def race(contenders: Iterable[Contender], turns: int, seconds: float = TURN_SECONDS) -> list[float]:
    """Each contender's median seconds for a unit of work, after one turn to warm up."""
    context, pipes = multiprocessing.get_context("spawn"), []
    for prepare, *args in contenders:
        # Each gets the OpenMP setting that it has in real use.
        os.environ["GOMP_SPINCOUNT"] = OPENMP_SPIN if prepare.__module__ == "peers" else OUR_SPIN
        ours, theirs = context.Pipe()
        context.Process(target=_serve, args=(theirs, seconds, prepare, *args), daemon=True).start()
        theirs.close()
        pipes.append(ours)
    os.environ["GOMP_SPINCOUNT"] = OUR_SPIN

    def turn(pipe: Connection) -> float:
        time.sleep(0.03)  # lets the last contender's threads stop spinning
        pipe.send(True)
        return pipe.recv()

    rounds = [[turn(pipe) for pipe in pipes] for _ in range(turns + 1)]
    for pipe in pipes:
        pipe.send(False)
    return [statistics.median(times) for times in zip(*rounds[1:], strict=True)]


def timed(work: Work, seconds: float = TURN_SECONDS) -> float:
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
            pipe.send(timed(work, seconds))
