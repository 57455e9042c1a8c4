"""Whole training loops in their steady state, without tests."""

from collections.abc import Iterator
from typing import Any
from unittest import mock

import peers
from episodes import TASKS
from race import Work, race

from hibcg.configs.schema import Config
from hibcg.runners import machine
from hibcg.runners.build import build_env
from hibcg.runners.training import Training


def start(config: Config, filled: bool = False) -> Training:
    """A run whose replay is ready, or full, with no folder or display."""
    run = Training(config, build_env(config), machine.prepare(False, config.threads))
    run.display = mock.Mock()
    while run.replay.added < (config.buffer_size if filled else config.batch_size):
        run.collect()
    run.steps_owed = 0
    return run


def training(config: Config, filled: bool = False) -> Work:
    """Collect, then learn as much as the replay ratio says."""
    run = start(config, filled)

    def work() -> int:
        before = run.t_env
        run.collect()
        while run.steps_owed > 0:
            run.learn()
        return run.t_env - before

    return work


def against_peers(args: Any) -> Iterator[dict[str, str]]:
    """On 3s5z, at each peer's own replay ratio."""
    for preset, ratio, peer, contender in (
        ("qmix", 16, "JaxMARL's QMIX on SMAX", (peers.jaxmarl_training, args.jaxmarl)),
        ("hibcg", 32, "EPyMARL's QMIX on SMAClite", (peers.epymarl_training, args.epymarl)),
    ):
        ours = training, TASKS["3s5z"].config(preset, replay_ratio=ratio)
        times = race({"ours": ours, "theirs": contender}, args.turns, seconds=3)
        row = {"Ours": f"`{preset}`", "Replay ratio": str(ratio), "Steps/s": f"{1 / times['ours']:,.0f}"}
        theirs = times.get("theirs", float("nan"))
        yield row | {
            "Peer": peer,
            "Its steps/s": f"{1 / theirs:,.0f}",
            "Ratio": f"{theirs / times['ours']:.1f}",
        }
