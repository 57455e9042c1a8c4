"""Drives runs: the episode runner, the training loop, the run record and the command line."""

import importlib
import os
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from hibcg.runners.evaluation import evaluate
    from hibcg.runners.sweeps import sweep
    from hibcg.runners.training import resume, train

__all__ = ["evaluate", "resume", "sweep", "train"]

# Read when torch loads. With OpenMP's default, idle threads spin so long that one other busy process on the
# same cores slows an update about fifty times.
os.environ.setdefault("GOMP_SPINCOUNT", "3000")


def __getattr__(name: str) -> Any:
    """Import on first use, so that `hibcg --help` does not wait for torch."""
    if name not in __all__:
        raise AttributeError(name)
    module = {"evaluate": "evaluation", "resume": "training", "sweep": "sweeps", "train": "training"}[name]
    return getattr(importlib.import_module(f"{__name__}.{module}"), name)
