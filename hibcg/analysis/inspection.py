"""`hibcg inspect`: a summary in words, a page and figures, of one run or of two side by side."""

import os
from collections.abc import Sequence
from pathlib import Path

from hibcg.analysis.measures import findings
from hibcg.analysis.output import file_format, output
from hibcg.analysis.page import page
from hibcg.analysis.subjects import Subject, t_env, when
from hibcg.analysis.verdict import JUDGED, verdict

FORMATS = ("html", "png", "pdf")


def summary(subject: Subject) -> str:
    graphs = subject.graphs
    episodes, _, agents = graphs.alive.shape
    layers = f"layers {graphs.layers}" if graphs.layers else "no graph, as the agents don't communicate"
    lines = [
        f"{subject.title}, {when(subject.dumps[-1])}",
        f"  episodes {episodes}, steps {graphs.filled.sum():,}, agents {agents}, {layers}",
        *(
            f"  {name:<22}{value:>7}   {beside}".rstrip()
            for name, value, beside, _ in findings(subject.numbers)
        ),
        *(verdict(subject.run.at(t_env(subject.dumps[-1]), JUDGED)) if subject.run else ()),
    ]
    return "\n".join(lines)


def write(subjects: Sequence[Subject], out: str | os.PathLike[str], episode: int = 0) -> None:
    """The page or the figure, by the ending of `out`."""
    out = Path(out)
    kind = file_format(out, FORMATS)
    with output(out) as file:
        if kind == "html":
            file.write(page(subjects, episode).encode())
        else:
            from hibcg.analysis.figures import draw_subjects  # matplotlib is slow to import

            draw_subjects(subjects, episode).savefig(file, format=kind, dpi=110)
