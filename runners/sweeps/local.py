"""Runs side by side on this machine, each in a process of its own."""

import os
import subprocess
import sys
import time
from collections import Counter, deque
from collections.abc import Iterator
from pathlib import Path

import psutil
import torch

from hibcg.configs import ConfigError
from hibcg.configs.sweep import Sweep
from hibcg.envs.batched import available_cores
from hibcg.runners.machine import MAX_DEFAULT_THREADS
from hibcg.runners.signals import Stop
from hibcg.runners.sweeps.base import LOG, Executor

POLL_SECONDS = 0.1


class Local(Executor):
    def __init__(self, sweep: Sweep) -> None:
        super().__init__(sweep)
        resources = self.resources
        limits = [available_cores() // self.cores, resources.max_parallel, len(sweep.cells)]
        if resources.memory_gb:
            limits.append(int(psutil.virtual_memory().available / 2**30 / resources.memory_gb))
        width = max(min(limits), 1)
        # One slot for each run at once, with what it adds to the environment's variables.
        self.slots = _gpu_slots(resources.gpus, width) if resources.gpus else [{}] * width
        self.cores = self.asked_cores or min(available_cores() // len(self.slots), MAX_DEFAULT_THREADS)

    def execute(self, runs: list[Path], stop: Stop) -> Iterator[Path]:
        waiting, free = deque(runs), deque(self.slots)
        running: dict[Path, tuple[subprocess.Popen[bytes], dict[str, str]]] = {}
        kills: Counter[Path] = Counter()
        try:
            while (waiting or running) and not stop.number:
                while waiting and free:
                    run, slot = waiting.popleft(), free.popleft()
                    running[run] = self._start(run, slot), slot
                time.sleep(POLL_SECONDS)
                for run in [run for run, (process, _) in running.items() if process.poll() is not None]:
                    process, slot = running.pop(run)
                    free.append(slot)
                    if process.returncode < 0:
                        kills[run] += 1
                        with (run / LOG).open("a") as log:
                            print(f"Killed by signal {-process.returncode}; out of memory?", file=log)
                        if kills[run] <= self.resources.retries:
                            waiting.append(run)
                            continue
                    yield run
        finally:
            for process, _ in running.values():
                process.terminate()
            for process, _ in running.values():
                process.wait()

    def _start(self, run: Path, slot: dict[str, str]) -> subprocess.Popen[bytes]:
        with (run / LOG).open("ab") as log:
            return subprocess.Popen(
                [sys.executable, "-P", "-u", "-m", "hibcg", "resume", run.absolute()],
                env={**os.environ, "OMP_NUM_THREADS": str(self.cores), **slot},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )


def _gpu_slots(share: float, most: int) -> list[dict[str, str]]:
    count = torch.cuda.device_count()
    if not count:
        raise ConfigError(f"resources.gpus={share:g}, but torch finds no GPU here. Set resources.gpus=0.")
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    names = visible.split(",") if visible else range(count)
    slots = range(min(count * int(1 / share), most))
    return [{"CUDA_VISIBLE_DEVICES": str(names[slot % count])} for slot in slots]
