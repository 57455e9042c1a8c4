"""What every executor does, and the job that a cluster's worker runs."""

import os
import signal
import traceback
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import redirect_stderr, redirect_stdout, suppress
from pathlib import Path

from hibcg.analysis.folders import RunError
from hibcg.configs.sweep import Sweep
from hibcg.runners import record
from hibcg.runners.cli import SIGNALLED, main
from hibcg.runners.signals import Stop

LOG = "cout.txt"  # sacred's name for what a run printed
PATIENCE_SECONDS = 60  # for an attempt on a failing node to let go of its run


class Executor(ABC):
    parting = "The runs in progress have been saved."  # after a signal

    def __init__(self, sweep: Sweep) -> None:
        """Refuses, before anything is written, a sweep that it could not run."""
        self.resources = sweep.resources
        self.asked_cores = sweep.resources.cores or max(cell.config.threads or 0 for cell in sweep.cells)
        self.cores = self.asked_cores or 1  # for each run

    def has(self, run: Path) -> bool:
        """Whether an earlier launch left it a job for this run."""
        return False

    @abstractmethod
    def execute(self, runs: list[Path], stop: Stop) -> Iterator[Path]:
        """Resume the runs, and yield each as it ends, however it does. Leave early if `stop` says so."""

    def close(self) -> None:  # noqa: B027
        """Let go of the cluster."""


def work(run: Path, working_folder: Path) -> None:
    """`hibcg resume`, in this very process: when the worker is killed, no orphan holds on to the run."""
    os.chdir(working_folder)
    with (run / LOG).open("a", buffering=1) as log, redirect_stdout(log), redirect_stderr(log):
        with suppress(RunError), record.hold(run, PATIENCE_SECONDS):
            pass
        try:
            status = main(["resume", str(run.absolute())])
        except Exception:
            traceback.print_exc()
            raise
    if status > SIGNALLED:  # the run is saved, so now the scheduler's own handler may act
        signal.raise_signal(status - SIGNALLED)
