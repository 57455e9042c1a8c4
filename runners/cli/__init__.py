"""The `hibcg` command. Each subcommand imports what it needs, so that `--help` is instant."""

import argparse
import os
import select
import signal
import sys
from collections.abc import Sequence

from hibcg.analysis.folders import RunError
from hibcg.configs import ConfigError
from hibcg.envs import EnvError
from hibcg.runners.cli import reading, running
from hibcg.runners.signals import Interrupted

STDOUT = 1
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
    except BrokenPipeError:
        if not _output_is_closed():
            raise
        os.dup2(os.open(os.devnull, os.O_WRONLY), STDOUT)  # or Python would complain as it exits
        return SIGNALLED + signal.SIGPIPE
    except (ConfigError, EnvError, RunError) as error:
        print(f"hibcg: {error}", file=sys.stderr)
        return BAD_INPUT
    except KeyboardInterrupt as error:
        return SIGNALLED + (error.number if isinstance(error, Interrupted) else signal.SIGINT)


def _output_is_closed() -> bool:
    """As after `| head`."""
    faults = select.poll()
    faults.register(STDOUT, select.POLLERR)
    return bool(faults.poll(0))


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="hibcg",
        description="Learn and inspect coordination graphs in cooperative multi-agent RL.",
        suggest_on_error=True,
    )
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    running.add_commands(commands)
    reading.add_commands(commands)
    return parser
