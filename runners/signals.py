"""Turns the signals that ask a process to stop into a request, to be met when it is safe."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

# Slurm warns of a time limit with one of the last two.
STOPPING = [number for number in signal.Signals if number.name[3:] in ("INT", "TERM", "USR1", "USR2")]


class Interrupted(KeyboardInterrupt):
    """A signal stopped the work, which has been saved."""

    def __init__(self, number: int) -> None:
        super().__init__(number)
        self.number = number


@dataclass
class Stop:
    """The first signal received, or 0. A second Ctrl-C does not wait."""

    number: int = 0

    def receive(self, number: int, _frame: object) -> None:
        if self.number == number == signal.SIGINT:
            raise KeyboardInterrupt
        self.number = self.number or number


@contextmanager
def deferred() -> Iterator[Stop]:
    stop = Stop()
    numbers = STOPPING if threading.current_thread() is threading.main_thread() else []
    before = {number: signal.signal(number, stop.receive) for number in numbers}
    try:
        yield stop
    finally:
        for number, handler in before.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)
