"""One update on the episodes of a half-trained policy. Sampling from replay is not timed."""

from collections.abc import Iterator
from typing import Any

import peers
import torch
from episodes import TASKS, Task
from race import Work, race

from hibcg.runners import machine
from hibcg.runners.build import build_learner

WARM = 10**9  # a step by which every penalty is on


def update(preset: str, task: Task, device: torch.device, overrides: dict[str, Any]) -> Work:
    config = task.config(preset, hidden_dim=task.hidden_dim, **overrides)
    machine.prepare(device.type == "cuda", threads=None)
    learner, batch = build_learner(config, task.spec(), device), task.batch(device)

    def work() -> int:
        learner.update(batch, WARM)
        return 1

    return work


def against_peers(args: Any) -> Iterator[dict[str, str]]:
    for name in args.tasks:
        task, device = TASKS[name], args.device
        like_gacg = {"group_num": 2, "comm_args.message_ratio": task.message_ratio}
        contenders = {
            "QMIX": (update, "qmix", task, device, {}),
            "HIBCG": (update, "hibcg", task, device, like_gacg),
            "EPyMARL": (peers.update, args.epymarl, "qmix", task, device),
            "GACG": (peers.update, args.gacg, "gacg", task, device),
        }
        contenders = {name: contender for name, contender in contenders.items() if all(contender[:2])}
        task.episodes()
        times = dict(zip(contenders, race(contenders.values(), args.turns), strict=True))
        yield {name: f"{t * 1e3:,.0f} ms" for name, t in times.items()}
