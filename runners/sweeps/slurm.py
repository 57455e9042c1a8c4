"""Runs as Slurm jobs, which save and requeue themselves at their time limit."""

import math
import subprocess
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import submitit

from hibcg.configs import ConfigError
from hibcg.configs.sweep import Sweep
from hibcg.runners.signals import Stop
from hibcg.runners.sweeps.base import LOG, Executor, work

POLL_SECONDS = 10
MAX_ARRAY = 1000  # Slurm's default limit
JOB_FILE = "slurm-job.txt"


class Job(submitit.helpers.Checkpointable):
    def __call__(self, run: Path, working_folder: Path) -> None:
        work(run, working_folder)


class Slurm(Executor):
    parting = "The jobs stay with Slurm; scancel saves and stops them."

    def __init__(self, sweep: Sweep) -> None:
        super().__init__(sweep)
        resources, slurm = self.resources, sweep.slurm
        if resources.gpus % 1:
            raise ConfigError(f"resources.gpus={resources.gpus:g}: Slurm gives whole GPUs. Set 0 or 1.")
        if slurm.signal_seconds >= 60 * resources.time_minutes:
            raise ConfigError(
                f"slurm.signal_seconds={slurm.signal_seconds} leaves a job of "
                f"resources.time_minutes={resources.time_minutes} no time to train. Lower it."
            )
        try:
            self.active = _active_jobs()
        except (OSError, subprocess.CalledProcessError) as error:
            cause = getattr(error, "stderr", "").strip() or error
            raise ConfigError(
                f"--executor slurm needs a Slurm login node, but squeue failed: {cause}"
            ) from None
        self.logs = Path(sweep.cells[0].config.local_results_path, "slurm").expanduser()
        self.executor = submitit.SlurmExecutor(self.logs, max_num_timeout=slurm.max_requeues)
        self.executor.update_parameters(
            job_name=sweep.file.stem,
            partition=slurm.partition,
            time=resources.time_minutes,
            cpus_per_task=self.cores,
            srun_args=[f"--cpus-per-task={self.cores}"],  # some versions of srun don't inherit it
            gres="gpu:1" if resources.gpus else None,
            mem=f"{math.ceil(resources.memory_gb * 1024)}M" if resources.memory_gb else None,
            array_parallelism=resources.max_parallel,
            setup=slurm.setup,
            signal_delay_s=slurm.signal_seconds,
            stderr_to_stdout=True,
            additional_parameters={"requeue": True} | slurm.options,
        )

    def has(self, run: Path) -> bool:
        return _job_of(run) in self.active

    def execute(self, runs: list[Path], stop: Stop) -> Iterator[Path]:
        new = [run for run in runs if not self.has(run)]
        for first in range(0, len(new), MAX_ARRAY):
            self._submit(new[first : first + MAX_ARRAY])
        if runs:
            print(f"Submitted {len(new):,} jobs; {len(runs) - len(new):,} were there already.", end=" ")
            print("Ctrl-C stops only the waiting.", flush=True)
        jobs = {run: _job_of(run) for run in runs}
        while jobs:
            for _ in range(POLL_SECONDS):
                if stop.number:
                    return
                time.sleep(1)
            with suppress(subprocess.CalledProcessError):  # a busy controller will answer later
                active = _active_jobs()
                for run in [run for run, job in jobs.items() if job not in active]:
                    del jobs[run]
                    yield run

    def _submit(self, runs: list[Path]) -> None:
        try:
            jobs = self.executor.map_array(Job(), runs, [Path.cwd()] * len(runs))
        except submitit.core.utils.FailedJobError as error:
            raise ConfigError(f"Slurm refused the jobs; check `resources` and `slurm`. {error}") from None
        for run, job in zip(runs, jobs, strict=True):
            (run / JOB_FILE).write_text(job.job_id)
            with (run / LOG).open("a") as log:
                print(f"Slurm job {job.job_id}, whose own log is {job.paths.stdout}", file=log)


def _job_of(run: Path) -> str:
    return (run / JOB_FILE).read_text() if (run / JOB_FILE).exists() else ""


def _active_jobs() -> set[str]:
    """Those that wait or run. Submitit's own check needs an accounting database, which not all sites have."""
    command = ["squeue", "--me", "--all", "--array", "--noheader", "--format=%i"]
    return set(subprocess.run(command, capture_output=True, text=True, check=True).stdout.split())
