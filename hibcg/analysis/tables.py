"""Rows as Markdown, LaTeX and CSV. Whatever the text holds, it stays text."""

import csv
import io
import math
import re
from collections.abc import Mapping, Sequence
from typing import Any

type Table = Sequence[Sequence[str]]  # the heading first
LATEX = {char: "\\" + char for char in "#$%&_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",  # after a line break, these two would be read as its options
    "*": "{*}",
    "±": r"$\pm$",
}


def markdown_text(text: str) -> str:
    """An underscore within a word is no markup, so names such as hib_flat stay easy to read."""
    return re.sub(r"[\\`*<>|&$~#]|\](?=[(\[:])|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", text)


def aligned(table: Table, separator: str = "  ") -> list[str]:
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    return [separator.join(map(str.ljust, row, widths, strict=True)) for row in table]


def markdown(table: Table) -> str:
    heading, *rows = ([markdown_text(cell) for cell in row] for row in table)
    return "\n".join(f"| {line} |" for line in aligned([heading, ["---"] * len(heading), *rows], " | "))


def latex(table: Table, caption: str) -> str:
    """A float that shrinks to fit the line. It needs the booktabs and graphicx packages."""
    escapes = str.maketrans(LATEX)
    heading, *rows = (" & ".join(cell.translate(escapes) for cell in row) + r" \\" for row in table)
    lines = [
        r"\begin{table}[!ht]",
        r"\centering\footnotesize",
        rf"\caption{{{caption.translate(escapes)}}}",
        r"\smallskip\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"\begin{{tabular}}{{l{'c' * (len(table[0]) - 1)}}}",
        *(r"\toprule", heading, r"\midrule", *rows, r"\bottomrule"),
        r"\end{tabular}}",
        r"\end{table}",
    ]
    return "\n".join(lines)


def comma_separated(rows: Sequence[Mapping[str, Any]]) -> str:
    text = io.StringIO()
    writer = csv.DictWriter(text, list(dict.fromkeys(key for row in rows for key in row)))
    writer.writeheader()
    writer.writerows({key: _csv_cell(value) for key, value in row.items()} for row in rows)
    return text.getvalue()


def _csv_cell(value: Any) -> Any:
    if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")):
        return "'" + value  # or a spreadsheet would run it
    return "" if isinstance(value, float) and math.isnan(value) else value
