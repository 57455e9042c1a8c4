"""One update on the episodes of a half-trained policy. Sampling from replay is not timed."""

from collections.abc import Iterator
from typing import Any

import peers
import torch
from episodes import CPU, TASKS, Task
from race import Work, duration, race, take_turns
from torch.utils.flop_counter import FlopCounterMode

from hibcg.configs.loader import preset_names
from hibcg.learning.regularizers import REGULARIZERS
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
            "EPyMARL": (peers.update, args.epymarl, "qmix", task, device),
            "HIBCG": (update, "hibcg", task, device, like_gacg),
            "GACG": (peers.update, args.gacg, "gacg", task, device),
        }
        batch = task.batch()
        times = race(contenders, args.turns)
        row = {
            "Task": name,
            "Steps, longest": f"{batch.steps / batch.learned.shape[1]:.0f}, {len(batch.learned) - 1}",
        }
        row["Alive"] = f"{len(batch.action) / batch.steps / batch.inputs.layout.shape[2]:.0%}"
        row |= {contender: duration(seconds) for contender, seconds in times.items()}
        for ours, theirs in (("QMIX", "EPyMARL"), ("HIBCG", "GACG"), ("HIBCG", "EPyMARL")):
            if theirs in times:
                row[f"{theirs} / {ours}"] = f"{times[theirs] / times[ours]:.1f}"
        yield row


def methods(args: Any) -> Iterator[dict[str, str]]:
    """Every preset and regulariser at its defaults, and the share of the rate of one large product."""
    cases = {preset: (preset, "none") for preset in preset_names("algs")}
    for regularizer in list(REGULARIZERS)[1:]:
        cases |= {f"{preset} + {regularizer}": (preset, regularizer) for preset in ("hibcg", "qmix")}
    rows = {name: {"Method": f"`{name}`"} for name in cases}
    for task in (TASKS[name] for name in args.tasks if name != "battle_64"):  # too large to keep them all
        works = {name: update(p, task, CPU, {"regularizer": r}) for name, (p, r) in cases.items()}
        times = take_turns(works | {"flop": _large_product()}, 4 * args.turns, seconds=0)
        rows.setdefault("flop", {"Method": "One large product"})
        rows["flop"] |= {task.map_name: "", f"{task.map_name}, share": f"{1e-9 / times['flop']:.0f} GFLOP/s"}
        for name, (preset, regularizer) in cases.items():
            added = f" ({times[name] / times[preset] - 1:+.0%})" * (regularizer != "none")
            share = _flops(works[name], task) * times["flop"] / times[name]
            rows[name] |= {
                task.map_name: duration(times[name]) + added,
                f"{task.map_name}, share": f"{share:.0%}",
            }
    yield from rows.values()


def overhead(args: Any) -> Iterator[dict[str, str]]:
    """What AIB and XIB add to GACG, where the paper measured it: a line for each turn."""
    works = {name: update(name, TASKS["battle_64"], CPU, {"recipe": "paper"}) for name in ("gacg", "hibcg")}
    for _ in range(args.turns):
        yield {f"`{name}`, seconds": f"{time:.3f}" for name, time in take_turns(works, 1).items()}


def _large_product(size: int = 1024) -> Work:
    left, right, out = torch.randn(3, size, size)
    return lambda: 2 * size * torch.mm(left, right, out=out).numel()


def _flops(work: Work, task: Task) -> int:
    with FlopCounterMode(display=False) as counter:
        work()
    # Torch doesn't see the compiled GRU: online, target and two backward products, each of 2 × 3H × H.
    return counter.get_total_flops() + 4 * 2 * len(task.batch().action) * 6 * task.hidden_dim**2
