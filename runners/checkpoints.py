"""Checkpoints: tensors and plain values only, so that loading one never runs code."""

import io
import logging
import pickle
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch

from hibcg.analysis.folders import RunError, atomic_write, numbered_files
from hibcg.analysis.migrations import migrate_checkpoint
from hibcg.learning.controller import Controller
from hibcg.learning.replay import Replay
from hibcg.runners.replay_files import DAMAGE, ReplayFiles

FORMAT_VERSION = 2  # 1 had only `t_env`, `learner` and `optimizer`
KEPT = 2
type Checkpoint = dict[str, Any]
warn = logging.getLogger("hibcg").warning


class Checkpoints:
    """A run's `checkpoints/<t_env>.pt`, and the episodes in `checkpoints/replay/` that they share."""

    def __init__(self, run: Path, replay: Replay) -> None:
        self.run, self.folder = run, run / "checkpoints"
        self.replay_files = ReplayFiles(self.folder / "replay", replay)
        self.t_env = -1  # of the one that was last saved or recovered

    @property
    def newest(self) -> Path:
        return self.folder / f"{self.t_env}.pt"

    def save(self, state: Checkpoint, with_replay: bool) -> None:
        """Write a checkpoint, and only then delete what the newest `KEPT` do not need."""
        t_env, files, content = state["t_env"], self.replay_files, io.BytesIO()
        try:
            parts = files.write(t_env) if with_replay else None
            # Through memory, as torch would report a full disk as an obscure RuntimeError.
            torch.save(state | {"format_version": FORMAT_VERSION, "replay": parts}, content)
            with atomic_write(self.folder / f"{t_env}.pt") as file:
                file.write(content.getbuffer())
        except OSError:
            files.discard_after(self.t_env)
            raise
        if t_env > self.t_env:
            for old in numbered_files(self.folder, ".pt")[:-KEPT]:
                old.unlink()
            files.keep_only([*files.parts, *(parts or [])])
        self.t_env, files.parts = t_env, parts or []

    def recover(self) -> tuple[Checkpoint, str]:
        """The newest whole checkpoint, with the replay filled from it; and why not, if that can't be."""
        readable = []
        for checkpoint in _readable(self.run):
            readable.append(checkpoint)
            if checkpoint["format_version"] == 1:
                return checkpoint, "a format 1 checkpoint holds no replay or random state"
            if checkpoint["replay"] is None:
                return checkpoint, "it was saved with checkpoint_replay=false"
            try:
                self.replay_files.read(checkpoint["replay"])
            except FileNotFoundError as error:
                return readable[0], f"{error.filename} is missing"
            except DAMAGE:
                warn(f"The replay of {self.folder / str(checkpoint['t_env'])}.pt is damaged.")
            else:
                return checkpoint, ""
        return readable[0], "its replay is damaged"

    def rewind(self, t_env: int) -> None:
        """Make the checkpoint at this step the newest. Later ones were unusable, and are set aside."""
        for path in numbered_files(self.folder, ".pt"):
            if int(path.stem) > t_env:
                path.replace(path.with_suffix(".damaged"))
        self.replay_files.discard_after(t_env)
        self.t_env = t_env


def load_newest(run: Path) -> Checkpoint:
    """The newest checkpoint that is whole. Its replay is not read."""
    return next(_readable(run))


def restore_controller(checkpoint: Checkpoint, controller: Controller) -> None:
    prefix = "controller."
    weights = {
        key.removeprefix(prefix): value
        for key, value in checkpoint["learner"].items()
        if key.startswith(prefix)
    }
    with fitting():
        controller.load_state_dict(weights)


@contextmanager
def fitting() -> Iterator[None]:
    """Explains a failure to load a checkpoint's state into the objects that the config built."""
    try:
        yield
    except (RuntimeError, ValueError, KeyError) as error:
        raise RunError(
            f"the checkpoint does not fit the run's config.json; was that edited?\n{error}"
        ) from None


def _readable(run: Path) -> Iterator[Checkpoint]:
    """The checkpoints that load, newest first. Raises if there are none."""
    paths, found = numbered_files(run / "checkpoints", ".pt"), False
    if not paths:
        raise RunError(f"{run} has no checkpoints/<step>.pt")
    for path in reversed(paths):
        if checkpoint := _load(path):
            found = True
            yield checkpoint
        elif path != paths[0]:
            warn(f"{path} is damaged or not a checkpoint. Falling back to the one before.")
    if not found:
        raise RunError(f"{paths[0]} is damaged or not a checkpoint, and there is none before it")


def _load(path: Path) -> Checkpoint | None:
    try:
        with zipfile.ZipFile(path) as archive:  # torch writes checksums, but does not check them
            if archive.testzip():
                return None
        checkpoint = torch.load(path, map_location="cpu", weights_only=True)
        if (version := checkpoint["format_version"]) > FORMAT_VERSION:
            raise RunError(f"{path} has format {version}, from a later hibcg. Upgrade to open it.")
    except (*DAMAGE, TypeError, pickle.UnpicklingError):
        return None
    whole = checkpoint.keys() >= {"t_env", "learner", "optimizer"}
    return migrate_checkpoint(checkpoint) if whole else None
