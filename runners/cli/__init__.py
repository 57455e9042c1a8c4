"""The `hibcg` command. Each subcommand imports what it needs, so that `--help` is instant."""

import argparse
import os
import signal
import sys
from collections.abc import Sequence

from hibcg.analysis.folders import RunError
from hibcg.configs import ConfigError
from hibcg.envs import EnvError
from hibcg.runners.cli import reading, running
from hibcg.runners.signals import Interrupted

BAD_INPUT = 2
SIGNALLED = 128  # plus the signal's number, as shells report it


def main(argv: Sequence[str] | None = None) -> int:
    parser = _parser()
    # Options may come after the `with` words, which argparse then hands back as unknown.
    args, rest = parser.parse_known_args(argv)
    if rest and ("words" not in args or any(word.startswith("-") for word in rest)):
        parser.error(f"unrecognized arguments: {' '.join(rest)}")
    args.words = [*getattr(args, "words", []), *rest]
    try:
        status = args.command(args)
        sys.stdout.flush()
        return status
    except BrokenPipeError:  # as after `| head`; Python would flush, and complain, once more at its exit
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return SIGNALLED + signal.SIGPIPE
    except (ConfigError, EnvError, RunError) as error:
        print(f"hibcg: {error}", file=sys.stderr)
        return BAD_INPUT
    except KeyboardInterrupt as error:
        return SIGNALLED + (error.number if isinstance(error, Interrupted) else signal.SIGINT)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="hibcg", description="Learn and inspect coordination graphs in cooperative multi-agent RL."
    )
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    running.add_commands(commands)
    reading.add_commands(commands)
    return parser
