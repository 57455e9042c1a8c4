"""Checkpoints: tensors and plain values only, so that loading one never runs code."""

import pickle
from pathlib import Path
from typing import Any

import torch

from hibcg.analysis.folders import RunError, atomic_write, numbered_files
from hibcg.learning.controller import Controller
from hibcg.learning.learner import Learner

FORMAT_VERSION = 1
KEPT = 2


def save(run: Path, learner: Learner, t_env: int) -> Path:
    """Write a checkpoint, and only then delete the older ones beyond the newest `KEPT`."""
    path = run / "checkpoints" / f"{t_env}.pt"
    content = {
        "format_version": FORMAT_VERSION,
        "t_env": t_env,
        "learner": learner.state_dict(),
        "optimizer": learner.optimizer.state_dict(),
    }
    with atomic_write(path) as file:
        torch.save(content, file)
    for old in numbered_files(path.parent, ".pt")[:-KEPT]:
        old.unlink()
    return path


def load_newest(run: Path) -> dict[str, Any]:
    paths = numbered_files(run / "checkpoints", ".pt")
    if not paths:
        raise RunError(f"{run} has no checkpoints/<step>.pt")
    try:
        checkpoint = torch.load(paths[-1], map_location="cpu", weights_only=True)
        version = checkpoint["format_version"]
    except (OSError, RuntimeError, EOFError, LookupError, TypeError, pickle.UnpicklingError):
        raise RunError(
            f"{paths[-1]} is damaged or not a checkpoint. Move it away to use the one before."
        ) from None
    if version > FORMAT_VERSION:
        raise RunError(f"{paths[-1]} has format {version}, from a later hibcg. Upgrade to open it.")
    return checkpoint


def restore_controller(checkpoint: dict[str, Any], controller: Controller) -> None:
    prefix = "controller."
    weights = {
        key.removeprefix(prefix): value
        for key, value in checkpoint["learner"].items()
        if key.startswith(prefix)
    }
    try:
        controller.load_state_dict(weights)
    except RuntimeError as error:
        raise RunError(
            f"the checkpoint does not fit the run's config.json; was that edited?\n{error}"
        ) from None
