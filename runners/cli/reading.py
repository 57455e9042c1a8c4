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
    evaluate.add_argument("--video", type=Path, metavar="FILE", help="film the first episode: .gif or .mp4")
    evaluate.set_defaults(command=_evaluate)

    inspect = commands.add_parser("inspect", help="summarise and draw the learned graphs")
    inspect.add_argument("source", type=Path, metavar="RUN_OR_DUMP", help="a run folder, or one of its dumps")
    inspect.add_argument("other", type=Path, nargs="?", metavar="OTHER", help="another, to show beside it")
    inspect.add_argument(
        "--out",
        type=Path,
        action="append",
        metavar="FILE",
        help=".html, .png or .pdf; may be repeated (default: a page and a PNG beside the dump)",
    )
    inspect.add_argument("--episode", type=int, default=0, help="which of the dump's episodes (default: 0)")
    inspect.set_defaults(command=_inspect)

    report = commands.add_parser("report", help="compare runs: learning curves and tables")
    report.add_argument("folders", type=Path, nargs="+", metavar="FOLDER", help="searched for run folders")
    report.add_argument("--out", type=Path, default=Path("report"), metavar="DIR", help="default: report")
    report.add_argument(
        "--metric",
        action="append",
        metavar="NAME",
        help="may be repeated (default: test_return_mean, and test_battle_won_mean where there is one)",
    )
    report.add_argument("--until", type=float, metavar="STEP", help="score every run up to this step only")
    report.add_argument(
        "--threshold", type=float, default=0.0, help="a seed converged if its tail mean is above (default: 0)"
    )
    report.add_argument("--baseline", metavar="LABEL", help="add each method's chance of beating this one")
    report.add_argument(
        "--band",
        choices=("std", "half-std", "ci", "range"),
        default="std",
        help="around the curves; half-std is the paper's (default: std)",
    )
    report.set_defaults(command=_report)


def _evaluate(args: argparse.Namespace) -> int:
    from hibcg.runners.evaluation import evaluate

    summary = evaluate(args.run, args.episodes, args.mute, args.seed, args.video)
    if args.json:
        print(json.dumps(summary))
    else:
        print(f"{len(summary.pop('episodes'))} episodes from the checkpoint at step {summary.pop('t_env'):,}")
        width = max(map(len, summary))
        print("\n".join(f"{name:<{width}}  {value:.4g}" for name, value in summary.items()))
    return 0


def _inspect(args: argparse.Namespace) -> int:
    from hibcg.analysis.inspection import summary, write
    from hibcg.analysis.subjects import open_subjects

    subjects = open_subjects([source for source in (args.source, args.other) if source])
    print(*map(summary, subjects), sep="\n")
    dump = subjects[0].dumps[-1]
    stem = f"{dump.stem}-compared" if args.other else dump.stem
    for out in args.out or [dump.with_name(stem + ending) for ending in (".png", ".html")]:
        write(subjects, out, args.episode)
        print(out)
    return 0


def _report(args: argparse.Namespace) -> int:
    from hibcg.analysis.report import Options, report

    options = Options(args.metric or (), args.until, args.threshold, args.baseline, args.band)
    print(report(args.folders, args.out, options), f"Tables and figures are in {args.out}", sep="\n")
    return 0
