"""Times hibcg, and prints Markdown tables.

    python benchmarks/speed [SECTION...] [--epymarl PATH] [--gacg PATH] [--jaxmarl PATH]

A peer is timed if its checkout is given. Run it on an idle machine.
"""

import argparse
from collections.abc import Iterable
from pathlib import Path

import hibcg.runners  # noqa: F401 (sets up OpenMP, before torch loads)

# isort: split
import growth
import parts
import torch
import training
import updates
from episodes import TASKS

SECTIONS = {
    "updates": updates.against_peers,
    "methods": updates.methods,
    "overhead": updates.overhead,
    "training": training.against_peers,
    "gpu": training.on_a_gpu,
    "parts": parts.by_size,
    "start": parts.start_up,
    "agents": growth.with_agents,
    "lengths": growth.with_lengths,
    "memory": growth.replay_memory,
}


def show(rows: Iterable[dict[str, str]]) -> None:
    for number, row in enumerate(rows):
        for cells in (row, ["---"] * len(row), row.values()) if number == 0 else [row.values()]:
            print("|", " | ".join(cells), "|", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=f"default: {' '.join(SECTIONS)}")
    for peer in ("epymarl", "gacg", "jaxmarl"):
        parser.add_argument(f"--{peer}", type=Path, metavar="PATH")
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=TASKS, help="of updates and methods")
    parser.add_argument("--device", type=torch.device, default="cpu", help="of updates")
    parser.add_argument("--turns", type=int, default=5, help="that each contender takes (default: 5)")
    args = parser.parse_args()
    if unknown := set(args.sections) - set(SECTIONS):
        parser.error(f"{', '.join(unknown)}: choose from {', '.join(SECTIONS)}")
    for name in args.sections or SECTIONS:
        print(f"\n## {name}\n")
        show(SECTIONS[name](args))


if __name__ == "__main__":
    main()
