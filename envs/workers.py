"""Where a simulator runs: in this process, or in a worker process that cannot outlive it."""

import os
import signal
import subprocess
import sys
import traceback
from collections.abc import Callable
from contextlib import redirect_stdout, suppress
from multiprocessing.connection import Connection, Pipe
from typing import Any

from hibcg.envs.base import EnvError
from hibcg.envs.simulator import Profile, Simulator

CLOSING_SECONDS = 10  # for a simulator to tidy up before it is killed

# Kills its process group once its input closes, which the system sees to however our process ends.
# A thread in the worker would not do: a simulator stuck in native code holds the interpreter lock.
GUARD = "trap '' HUP INT TERM; read line; kill -s KILL 0"


class Crash(Exception):
    """A simulator raised, died or hung. The message continues a sentence that starts with its name."""


class Host:
    """Runs a simulator in this process: `send` a command, `open` first, then `receive` its result."""

    simulator: Simulator | None = None

    def open(self, build: Callable[[Any], Simulator], options: Any) -> Profile:
        with redirect_stdout(sys.stderr):  # simulators print banners on import
            self.simulator = build(options)
        return self.simulator.profile

    def send(self, command: str, *arguments: Any) -> None:
        self.request = command, arguments

    def receive(self, timeout: float | None = None) -> Any:
        command, arguments = self.request
        try:
            return getattr(self.simulator or self, command)(*arguments)
        except EnvError:
            raise
        except Exception as error:
            source = traceback.extract_tb(error.__traceback__)[-1]
            raise Crash(
                f"raised {type(error).__name__}: {error} ({source.filename}, line {source.lineno})"
            ) from error

    def close(self) -> None:
        if self.simulator:
            self.simulator.close()


class Worker:
    """A `Host` in a fresh interpreter, which shares a process group with its guard and any game it starts.

    `multiprocessing` would either fork torch's threads or run the user's script again.
    """

    def __init__(self) -> None:
        self.guard = subprocess.Popen(["/bin/sh", "-c", GUARD], stdin=subprocess.PIPE, process_group=0)
        self.connection, theirs = Pipe()
        with theirs:
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-c", f"from {__name__} import serve; serve({theirs.fileno()})"],
                env={**os.environ, "PYTHONPATH": os.pathsep.join(sys.path), "OMP_NUM_THREADS": "1"},
                stdin=subprocess.DEVNULL,
                stdout=2,  # our standard output is for results
                pass_fds=[theirs.fileno()],
                process_group=self.guard.pid,
            )

    def send(self, command: str, *arguments: Any) -> None:
        with suppress(ConnectionError):  # `receive` reports the death
            self.connection.send((command, *arguments))

    def receive(self, timeout: float | None = None) -> Any:
        if not self.connection.poll(timeout):
            self.process.kill()
            raise Crash(f"hung: no answer within {timeout:g} s (env_args.timeout)")
        try:
            result = self.connection.recv()
        except EOFError, OSError:
            self.close()
            status = self.process.returncode
            cause = signal.strsignal(-status) if status < 0 else f"exit status {status}"
            raise Crash(f"died ({cause})") from None
        if isinstance(result, Exception):
            raise result
        return result

    def close(self) -> None:
        if self.connection.closed:
            return
        self.connection.close()
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(CLOSING_SECONDS)
        os.killpg(self.guard.pid, signal.SIGKILL)
        self.process.wait()
        self.guard.communicate()


def serve(descriptor: int) -> None:
    """A worker's main loop: answer commands until the connection closes."""
    connection, host = Connection(descriptor), Host()
    with suppress(EOFError, ConnectionError):
        while True:
            host.send(*connection.recv())
            try:
                result = host.receive()
            except (Crash, EnvError) as error:
                result = error
            connection.send(result)
    host.close()
