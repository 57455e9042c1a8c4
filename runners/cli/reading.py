"""The commands that read run folders."""

import argparse
import json
from pathlib import Path
from typing import Any


def add_commands(commands: Any) -> None:
    evaluate = commands.add_parser("evaluate", help="play a run's newest checkpoint")
    evaluate.add_argument("run", type=Path, metavar="RUN", help="a run folder")
    evaluate.add_argument("--episodes", type=int, metavar="N", help="default: the run's test_nepisode")
    evaluate.add_argument("--seed", type=int, default=0, help="chooses the episodes (default: 0)")
    evaluate.add_argument("--mute", action="store_true", help="cut every edge between agents")
    evaluate.add_argument("--json", action="store_true", help="print one JSON object")
    evaluate.set_defaults(command=_evaluate)

    inspect = commands.add_parser("inspect", help="draw the learned adjacency, ordered by group")
    inspect.add_argument("source", type=Path, metavar="RUN_OR_DUMP", help="a run folder, or one of its dumps")
    inspect.add_argument("--out", type=Path, metavar="FILE.png", help="default: beside the dump")
    inspect.add_argument("--episode", type=int, default=0, help="which of the dump's episodes (default: 0)")
    inspect.set_defaults(command=_inspect)


def _evaluate(args: argparse.Namespace) -> int:
    from hibcg.runners.evaluation import evaluate

    summary = evaluate(args.run, args.episodes, args.mute, args.seed)
    if args.json:
        print(json.dumps(summary))
    else:
        print(f"{len(summary.pop('episodes'))} episodes from the checkpoint at step {summary.pop('t_env'):,}")
        print("\n".join(f"{name:<24}{value:.4g}" for name, value in summary.items()))
    return 0


def _inspect(args: argparse.Namespace) -> int:
    from hibcg.analysis.figures import inspect

    print(inspect(args.source, args.out, args.episode))
    return 0
