"""What `inspect` looks at: a run folder or a single dump."""

import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from hibcg.analysis.dumps import find_dump
from hibcg.analysis.folders import RunError, numbered_files
from hibcg.analysis.graphs import Graphs, load_graphs
from hibcg.analysis.measures import measure
from hibcg.analysis.output import printable
from hibcg.analysis.runs import Curve, Run, labels

RETURNS = ("test_return_mean", "test_return_muted_mean")


@dataclass
class Subject:
    dumps: list[Path]  # oldest first
    run: Run | None  # a dump may have been sent without its folder
    label: str

    @cached_property
    def graphs(self) -> Graphs:
        """Those of the newest dump."""
        return load_graphs(self.dumps[-1], initial=False)

    @cached_property
    def numbers(self) -> dict[str, float]:
        return measure(self.graphs) | self.tested(self.dumps[-1])

    @cached_property
    def returns(self) -> dict[str, Curve]:
        return {name: curve for name in RETURNS if self.run and (curve := self.run.curve(name))}

    @property
    def title(self) -> str:
        return f"{self.label} on {self.run.task}" if self.run else self.label

    def tested(self, dump: Path) -> dict[str, float]:
        """The returns of the test that wrote a dump."""
        return self.run.at(t_env(dump), RETURNS) if self.run else {}


def open_subjects(sources: Sequence[str | os.PathLike[str]]) -> list[Subject]:
    subjects = [_open(Path(source)) for source in sources]
    recorded = [(subject, subject.run) for subject in subjects if subject.run]
    names = labels([run for _, run in recorded])
    for (subject, run), name in zip(recorded, names, strict=True):
        seed = printable(str(run.config.get("seed")))
        subject.label = name if names.count(name) == 1 else f"{name}, seed {seed}"
    return subjects


def t_env(dump: Path) -> int | None:
    """The training step of a dump, unless it has been renamed."""
    return int(dump.stem) if dump.stem.isdecimal() else None


def when(dump: Path) -> str:
    step = t_env(dump)
    return "at an unknown training step" if step is None else f"after {step:,} training steps"


def _open(source: Path) -> Subject:
    newest = find_dump(source)
    dumps = [newest] if source.is_file() else numbered_files(newest.parent, ".npz")
    folder, run = newest.absolute().parent, None
    if folder.name == "graphs":
        with suppress(RunError):  # graphs are worth seeing without their record
            run = Run.read(folder.parent)
    return Subject(dumps, run, printable(str(source)))
