"""Whole training loops in their steady state, without tests."""

from unittest import mock

import torch
from episodes import CPU, TASKS
from race import Work

from hibcg.configs.schema import Config
from hibcg.runners import machine
from hibcg.runners.build import build_env
from hibcg.runners.training import Training


def training(config: Config) -> Work:
    """Collect, then learn as much as the replay ratio says."""
    run = Training(config, build_env(config), machine.prepare(config.use_cuda, config.threads))
    run.display = mock.Mock()

    def work() -> int:
        before = run.t_env
        run.collect()
        while run.steps_owed > 0:
            run.learn()
        return run.t_env - before

    return work
