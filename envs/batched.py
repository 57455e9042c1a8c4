"""Turns a one-episode `Simulator` into a `VectorEnv`, and restarts the workers that fail."""

import logging
import os
import sys
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
from pydantic import BaseModel, Field

from hibcg.envs.base import EnvError, Step, VectorEnv, add_working_folder
from hibcg.envs.contract import check_step
from hibcg.envs.simulator import Frame, Profile, Simulator
from hibcg.envs.workers import Crash, Host, Worker

OPENING_SECONDS = 300  # imports can be slow on a cluster's file system, however quick the steps are


def workers_field(default: int | None, least: int = 0) -> Any:
    description = "Worker processes, each playing one episode at a time. null: one for each core."
    return Field(default, ge=least, le=1024, description=description + ("" if least else " 0: no workers."))


class Batched(VectorEnv):
    """One simulator for each episode. With fewer workers than `size`, it lowers `size` to their number."""

    simulator: ClassVar[type[Simulator]]

    class Options(BaseModel, extra="forbid"):
        workers: int | None = workers_field(0)
        timeout: float = Field(300, gt=0, le=86_400, description="Seconds before a silent worker is hung.")
        max_restarts: int = Field(
            5, ge=0, le=10_000, description="Restarts of a worker before the run stops."
        )

    options: Options

    def __init__(self, options: Options, size: int) -> None:
        workers = available_cores() if options.workers is None else options.workers
        super().__init__(options, min(size, workers or size))
        add_working_folder()
        self.restarts = [0] * self.size
        self.hosts: list[Host | Worker] = []
        try:
            self.hosts.extend(self._start() for _ in range(self.size))
            self.profile, *_ = map(self._await_start, self.hosts)
        except BaseException:
            self.close()
            raise
        self.spec = self.profile.spec

    def reset(self, seeds: Sequence[int]) -> Step:
        for slot, seed in enumerate(seeds):
            self.hosts[slot].send("reset", int(seed))
        self.frames: list[Frame] = []
        for slot, seed in enumerate(seeds):
            while (frame := self._receive(slot)) is None:  # nothing is lost yet, so try again
                self.hosts[slot].send("reset", int(seed))
            self.frames.append(frame)
        self.t = 0
        self.running = np.ones(len(seeds), bool)
        self.dropped = np.zeros(len(seeds), bool)
        return self._show()

    def step(self, actions: np.ndarray) -> Step:
        self.t += 1
        slots = np.flatnonzero(self.running).tolist()
        for slot in slots:
            self.hosts[slot].send("step", actions[slot].tolist())
        for slot in slots:
            frame = self._receive(slot)
            self.dropped[slot] = frame is None
            self.frames[slot] = frame or replace(self.frames[slot], truncated=True)
        return self._show()

    def versions(self) -> dict[str, str]:
        return dict(self.profile.versions)

    def close(self) -> None:
        while self.hosts:
            self.hosts.pop().close()

    def _start(self) -> Host | Worker:
        host = Host() if self.options.workers == 0 else Worker()
        host.send("open", self.simulator, self.options)
        return host

    def _await_start(self, host: Host | Worker) -> Profile:
        try:
            return host.receive(max(self.options.timeout, OPENING_SECONDS))
        except Crash as crash:
            raise EnvError(f"The environment could not be built: it {crash}.") from crash

    def _receive(self, slot: int) -> Frame | None:
        """The slot's next frame, or None if its worker failed and has been replaced."""
        try:
            return self.hosts[slot].receive(self.options.timeout)
        except Crash as crash:
            if self.options.workers == 0:
                raise EnvError(f"The environment {crash}.") from crash
            self._restart(slot, f"{type(self).__name__} worker {slot} {crash}.")
            return None

    def _restart(self, slot: int, report: str) -> None:
        self.hosts[slot].close()
        allowed = self.options.max_restarts
        if self.restarts[slot] == allowed:
            raise EnvError(
                f"{report} It has used its {allowed} restarts: fix the cause, or raise env_args.max_restarts."
            )
        self.restarts[slot] += 1
        logging.getLogger("hibcg").warning("%s Restart %d of %d.", report, self.restarts[slot], allowed)
        self.hosts[slot] = self._start()
        self._await_start(self.hosts[slot])

    def _show(self) -> Step:
        """Stack the latest frames. An episode that has ended keeps its last."""
        frames = self.frames
        arrays = {
            field: np.array([getattr(frame, field) for frame in frames])
            for field, value in vars(frames[0]).items()
            if field != "stats" and value is not None
        }
        names = sorted({name for frame in frames for name in frame.stats})
        stats = {name: np.array([frame.stats.get(name, 0.0) for frame in frames]) for name in names}
        step = Step(**arrays, stats=stats, dropped=self.dropped)
        step.truncated = ~step.terminated & (step.truncated | (self.t >= self.spec.episode_limit))
        check_step(step, self.spec, self.running, self.profile.agents)
        self.running = ~(step.terminated | step.truncated)
        return step


def available_cores() -> int:
    """The cores that this process may use, which a cluster's scheduler can limit."""
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
