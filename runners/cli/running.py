"""The commands that start runs."""

import argparse
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from hibcg.configs.schema import Config

FAILED = 1


def add_commands(commands: Any) -> None:
    train = commands.add_parser("train", help="train a method on an environment")
    train.add_argument("--config", required=True, help="an algorithm preset, such as hibcg, or a YAML file")
    train.add_argument("--env-config", required=True, help="an environment preset, such as magent, or a file")
    train.add_argument("--print-config", action="store_true", help="print the resolved config; start nothing")
    train.add_argument("words", nargs="*", metavar="with KEY=VALUE", help="overrides, such as prior=flat")
    train.set_defaults(command=_train)

    resume = commands.add_parser("resume", help="continue a run from its newest checkpoint, or extend it")
    resume.add_argument("run", type=Path, metavar="RUN", help="a run folder")
    resume.add_argument("words", nargs="*", metavar="with KEY=VALUE", help="changes, such as t_max=4e6")
    resume.set_defaults(command=_resume)

    sweep = commands.add_parser("sweep", help="train a grid of runs, or go on with those that are unfinished")
    sweep.add_argument("file", metavar="FILE.yaml", help="a sweep file, or a shipped one such as demo")
    sweep.add_argument("--executor", choices=["local", "ray", "slurm"], default="local", help="where runs go")
    sweep.add_argument("--dry-run", action="store_true", help="list the runs and their states; start nothing")
    sweep.add_argument(
        "words", nargs="*", metavar="with KEY=VALUE", help="for every run, or such as slurm.partition=gpu"
    )
    sweep.set_defaults(command=_sweep)

    doctor = commands.add_parser("doctor", help="check the install, the device and an environment")
    doctor.add_argument("--env-config", default="magent", help="the environment to check (default: magent)")
    doctor.add_argument("words", nargs="*", metavar="with KEY=VALUE", help="overrides, as for train")
    doctor.set_defaults(command=_doctor, config="hibcg")


def _train(args: argparse.Namespace) -> int:
    config = _load(args)
    if args.print_config:
        from hibcg.envs.text import write

        print(write(config.model_dump(mode="json")), end="")
        return 0

    from hibcg.runners.training import train_config

    return _attempt(lambda: train_config(config))


def _resume(args: argparse.Namespace) -> int:
    from hibcg.runners.training import resume_with

    return _attempt(lambda: resume_with(args.run, _overrides(args)))


def _sweep(args: argparse.Namespace) -> int:
    from hibcg.configs.sweep import load_sweep
    from hibcg.runners.sweeps import launch, survey

    sweep = load_sweep(args.file, _overrides(args))
    if args.dry_run:
        print("\n".join(survey(sweep)))
        return 0
    return 0 if all(launch(sweep, args.executor).values()) else FAILED


def _attempt(run: Callable[[], object]) -> int:
    from hibcg.runners.training import StoppedError

    try:
        run()
    except (StoppedError, OSError) as error:
        print(f"hibcg: {error}", file=sys.stderr)
        return FAILED
    return 0


def _doctor(args: argparse.Namespace) -> int:
    from hibcg.runners.doctor import examine

    for finding in examine(_load(args)):
        print(finding, flush=True)
    return 0


def _load(args: argparse.Namespace) -> Config:
    from hibcg.configs.loader import load_config

    return load_config(args.config, args.env_config, _overrides(args))


def _overrides(args: argparse.Namespace) -> dict[str, Any]:
    from hibcg.configs.loader import parse_overrides

    return parse_overrides(word for word in args.words if word != "with")
