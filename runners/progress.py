"""What a run shows: a bar on a terminal, plain lines when piped."""

import sys
import time
from collections.abc import Mapping
from datetime import timedelta
from typing import Self

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

SHOWN = {
    "test_return_mean": "test return",
    "test_return_muted_mean": "muted",
    "test_battle_won_mean": "won",
    "graph_density": "density",
}
QUIET_SECONDS = 30  # piped output has a line at least this often


class Display:
    def __init__(self, t_max: int, first: int = 0) -> None:
        self.t_max, self.first, self.t_env, self.latest = t_max, first, first, ""
        self.started = self.printed = time.perf_counter()
        self.live = sys.stdout.isatty()
        self.bar = Progress(
            BarColumn(bar_width=None),
            TextColumn("{task.description}", markup=False),
            console=Console(),
            refresh_per_second=2,
            disable=not self.live,
        )
        self.task = self.bar.add_task("", total=t_max, completed=first)

    def __enter__(self) -> Self:
        if self.live:
            self.bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self.live:
            self.bar.stop()

    def advance(self, t_env: int) -> None:
        self.t_env = t_env
        self.bar.update(self.task, completed=t_env, description=f"{self._pace()}  {self.latest}")
        if not self.live and time.perf_counter() - self.printed > QUIET_SECONDS:
            self._print(self._pace())

    def tested(self, t_env: int, metrics: Mapping[str, float]) -> None:
        shown = [f"{label} {metrics[name]:.3f}" for name, label in SHOWN.items() if name in metrics]
        self.t_env, self.latest = t_env, shown[0]
        self._print("  ".join([f"{t_env:,} steps" if self.live else self._pace(), *shown]))
        self.advance(t_env)

    def _print(self, line: str) -> None:
        self.printed = time.perf_counter()
        print(line, flush=True)

    def _pace(self) -> str:
        done = f"{self.t_env:,}/{self.t_max:,}"
        if self.t_env == self.first:
            return done
        speed = (self.t_env - self.first) / (time.perf_counter() - self.started)
        left = timedelta(seconds=round(max(self.t_max - self.t_env, 0) / speed))
        return f"{done}  {speed:,.0f} steps/s  {left} left"
