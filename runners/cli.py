"""The `hibcg` command. Each subcommand imports what it needs, so that `--help` is instant."""

import argparse
import json
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from hibcg.analysis.folders import RunError
from hibcg.configs import ConfigError
from hibcg.envs import EnvError

if TYPE_CHECKING:
    from hibcg.configs.schema import Config

FAILED, BAD_INPUT, INTERRUPTED = 1, 2, 130


def main(argv: Sequence[str] | None = None) -> int:
    parser = _parser()
    # Options may come after the `with` words, which argparse then hands back as unknown.
    args, rest = parser.parse_known_args(argv)
    if rest and ("words" not in args or any(word.startswith("-") for word in rest)):
        parser.error(f"unrecognized arguments: {' '.join(rest)}")
    args.words = [*getattr(args, "words", []), *rest]
    try:
        return args.command(args)
    except (ConfigError, EnvError, RunError) as error:
        return _fail(error, BAD_INPUT)
    except KeyboardInterrupt:
        return INTERRUPTED


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="hibcg", description="Learn and inspect coordination graphs in cooperative multi-agent RL."
    )
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    train = commands.add_parser("train", help="train a method on an environment")
    train.add_argument("--config", required=True, help="an algorithm preset, such as hibcg, or a YAML file")
    train.add_argument("--env-config", required=True, help="an environment preset, such as magent, or a file")
    train.add_argument("--print-config", action="store_true", help="print the resolved config; start nothing")
    train.add_argument("words", nargs="*", metavar="with KEY=VALUE", help="overrides, such as prior=flat")
    train.set_defaults(command=_train)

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

    doctor = commands.add_parser("doctor", help="check the install, the device and an environment")
    doctor.add_argument("--env-config", default="magent", help="the environment to check (default: magent)")
    doctor.add_argument("words", nargs="*", metavar="with KEY=VALUE", help="overrides, as for train")
    doctor.set_defaults(command=_doctor, config="hibcg")
    return parser


def _train(args: argparse.Namespace) -> int:
    config = _load(args)
    if args.print_config:
        from hibcg.envs.text import write

        print(write(config.model_dump(mode="json")), end="")
        return 0

    from hibcg.runners.training import StoppedError, train_config

    try:
        train_config(config)
    except (StoppedError, OSError) as error:
        return _fail(error, FAILED)
    return 0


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


def _doctor(args: argparse.Namespace) -> int:
    from hibcg.runners.doctor import examine

    for finding in examine(_load(args)):
        print(finding, flush=True)
    return 0


def _load(args: argparse.Namespace) -> "Config":
    from hibcg.configs.loader import load_config, parse_overrides

    return load_config(
        args.config, args.env_config, parse_overrides(word for word in args.words if word != "with")
    )


def _fail(error: Exception, status: int) -> int:
    print(f"hibcg: {error}", file=sys.stderr)
    return status
