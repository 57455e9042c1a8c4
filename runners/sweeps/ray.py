"""Runs as tasks on a Ray cluster."""

import logging
import os
from collections import deque
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import ray

from hibcg.configs import ConfigError
from hibcg.configs.sweep import Sweep
from hibcg.runners.signals import Stop
from hibcg.runners.sweeps.base import LOG, Executor, work

POLL_SECONDS = 0.5


class Ray(Executor):
    def __init__(self, sweep: Sweep) -> None:
        super().__init__(sweep)
        os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
        self.is_ours = not ray.is_initialized()
        try:
            ray.init(include_dashboard=False, ignore_reinit_error=True, logging_level=logging.WARNING)
        except (ConnectionError, ValueError) as error:
            raise ConfigError(f"can't join the Ray cluster; check RAY_ADDRESS. {error}") from None

    def execute(self, runs: list[Path], stop: Stop) -> Iterator[Path]:
        resources = self.resources
        task: Any = ray.remote(
            num_cpus=self.cores,
            num_gpus=resources.gpus,
            memory=int((resources.memory_gb or 0) * 2**30),
            max_retries=resources.retries,
            max_calls=1,  # a fresh process for each run
        )(work)
        waiting = deque(runs)
        running: dict[Any, Path] = {}
        while (waiting or running) and not stop.number:
            while waiting and len(running) < resources.max_parallel:
                run = waiting.popleft()
                running[task.remote(run, Path.cwd())] = run
            for ended in ray.wait(list(running), timeout=POLL_SECONDS)[0]:
                run = running.pop(ended)
                try:
                    ray.get(ended)
                except ray.exceptions.RayError as error:  # its worker may never have reached the folder
                    with (run / LOG).open("a") as log:
                        print(f"Ray: {str(error).strip().splitlines()[-1]}", file=log)
                yield run
        for pending in running:
            ray.cancel(pending)  # arrives as Ctrl-C
        if running:
            ray.wait(list(running), num_returns=len(running))

    def close(self) -> None:
        if self.is_ours:
            ray.shutdown()
