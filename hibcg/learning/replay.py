"""Episode replay, sampled as whole episodes or as windows."""

import numpy as np
import torch
from pydantic import BaseModel, Field

from hibcg.envs import Spec
from hibcg.learning.batch import Batch
from hibcg.learning.episode import Episode, Window, collate


class ReplayOptions(BaseModel, extra="forbid"):
    buffer_size: int = Field(5000, ge=1, description="Episodes kept in replay.")
    batch_size: int = Field(32, ge=1, le=65_536, description="Episodes or windows in an update.")
    window: int | None = Field(None, ge=1, description="Most steps in a window. Null samples whole episodes.")
    burn_in: int = Field(0, ge=0, description="Steps run before a window to warm the agents' memory.")


class Replay:
    def __init__(self, spec: Spec, options: ReplayOptions, rng: np.random.Generator) -> None:
        self.spec, self.options, self.rng = spec, options, rng
        self.episodes: list[Episode] = []
        self.lengths = np.zeros(options.buffer_size, np.int64)
        self.added = 0

    def add(self, episode: Episode) -> None:
        """Keep an episode, in place of the oldest once full."""
        slot = self.added % self.options.buffer_size
        self.episodes[slot : slot + 1] = [episode]
        self.lengths[slot] = len(episode)
        self.added += 1

    def since(self, added: int) -> list[Episode]:
        """The episodes that came after the first `added`, oldest first. All must still be kept."""
        return [self.episodes[index % self.options.buffer_size] for index in range(added, self.added)]

    def restore(self, newest: list[Episode], added: int) -> None:
        """Become the replay that was given `added` episodes, of which these were the last."""
        self.episodes = newest[-self.options.buffer_size :]
        self.added = added - len(self.episodes)
        for episode in self.episodes.copy():  # each goes to the slot that it had
            self.add(episode)

    @property
    def ready(self) -> bool:
        return len(self.episodes) >= self.options.batch_size

    def sample(self, device: torch.device) -> Batch:
        return collate(self.choose(), self.spec, device)

    def choose(self) -> list[Window]:
        """Windows in which every stored step is equally likely to be learned."""
        size, window, burn_in = self.options.batch_size, self.options.window, self.options.burn_in
        if window is None:
            chosen = self.rng.choice(len(self.episodes), size, replace=False)
            return [Window(self.episodes[index], 0, 0, self.lengths[index]) for index in chosen]

        # A window may hang over either end of its episode, or the first and last steps would be rare.
        ends = (self.lengths[: len(self.episodes)] + window - 1).cumsum()
        draws = self.rng.integers(ends[-1], size=size)
        chosen = ends.searchsorted(draws, side="right")
        starts = self.lengths[chosen] - (ends[chosen] - draws)
        return [
            Window(episode, max(start - burn_in, 0), max(start, 0), min(start + window, len(episode)))
            for episode, start in zip((self.episodes[i] for i in chosen), starts.tolist(), strict=True)
        ]
