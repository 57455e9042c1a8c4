"""Whole training loops in their steady state, without tests."""

from collections.abc import Iterator
from typing import Any
from unittest import mock

import peers
import torch
from episodes import TASKS
from race import Work, race

from hibcg.configs.loader import load_config
from hibcg.configs.schema import Config
from hibcg.runners import machine
from hibcg.runners.build import build_env
from hibcg.runners.training import Training


def start(config: Config, filled: bool = False) -> Training:
    """A run whose replay is ready, or full, with no folder or display."""
    run = Training(config, build_env(config), machine.prepare(bool(config.use_cuda), config.threads))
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
        ("qmix", 16, "JaxMARL's QMIX on SMAX", (peers.jaxmarl_training, args.jaxmarl, "cpu")),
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


def on_a_gpu(args: Any) -> Iterator[dict[str, str]]:
    """Beside the same machine's processor, and beside JaxMARL at its replay ratio. Empty without a GPU."""
    if not torch.cuda.is_available():
        return
    cases = (
        ("qmix", "skirmish", "3s5z", {"replay_ratio": 16}),
        ("hibcg", "skirmish", "MMM2", {}),
        ("hibcg", "magent", "battle_36", {}),
        ("hibcg", "magent", "battle_100", {}),
    )
    for preset, env, name, settings in cases:
        settings |= {"env_args.map_name": name, "seed": 0, "buffer_size": 500}
        contenders = {
            device: (training, load_config(preset, env, settings | {"use_cuda": device == "GPU"}))
            for device in ("Processor", "GPU")
        }
        contenders["JaxMARL"] = peers.jaxmarl_training, args.jaxmarl if preset == "qmix" else None, "cuda"
        times = race(contenders, args.turns, seconds=3)
        rates = {who: f"{1 / times[who]:,.0f}" if who in times else "" for who in contenders}
        yield {"Steps/s": f"`{preset}` on `{name}`"} | rates
