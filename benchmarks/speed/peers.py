"""The peers' own code, run from checkouts that you already have."""

import functools
import os
import sys
import types
from pathlib import Path
from typing import Any
from unittest import mock

import torch
import yaml
from episodes import EPISODES, Task
from race import Work


def update(checkout: Path, preset: str, task: Task, device: torch.device) -> Work:
    """EPyMARL's or GACG's learner on the task's episodes, padded to the longest as their training does."""
    spec, batch = task.spec(), task.batch()
    sizes = {"n_agents": spec.n_agents, "n_actions": spec.n_actions, "state_shape": spec.state_dim}
    args = _settings(checkout, [f"algs/{preset}"], device, task.hidden_dim, **sizes)
    args.gcn_message_dim = task.message_ratio
    layout, frames = batch.inputs.layout, len(batch.learned)
    available = layout.unpack(batch.available)
    available[..., 0] |= ~layout.alive
    data = {
        "obs": layout.unpack(batch.inputs.obs),
        "state": batch.state,
        "avail_actions": available,
        "actions": layout.unpack(batch.action)[..., None] * batch.learned[..., None, None],
        "reward": batch.reward,
        "terminated": (batch.learned & ~layout.alive.any(-1).roll(-1, 0))[..., None],
    }
    episodes, _, learner = _build(args, spec.obs_dim, EPISODES, frames)
    for b, length in enumerate(batch.learned.sum(0).tolist()):
        steps = {key: values[: length + 1, b].to(episodes[key].dtype) for key, values in data.items()}
        episodes.update(steps, b, slice(length + 1))
    episodes.to(device)

    def work() -> int:
        learner.train(episodes, *([frames] if preset == "gacg" else []), 0, 0)
        getattr(torch, device.type).synchronize()
        return 1

    return work


def epymarl_training(checkout: Path) -> Work:
    """A round of its training loop on SMAClite's 3s5z: one episode, then one update on 32."""
    args = _settings(checkout, ["envs/smaclite", "algs/qmix"], torch.device("cpu"), 64, buffer_size=500)
    args.env_args |= {"map_name": "3s5z", "seed": 0}
    from runners import REGISTRY as RUNNERS

    runner = RUNNERS[args.runner](args=args, logger=mock.Mock())
    info = runner.get_env_info()
    vars(args).update({key: info[key] for key in ("n_agents", "n_actions", "state_shape")})
    replay, controller, learner = _build(args, info["obs_shape"], args.buffer_size, info["episode_limit"] + 1)
    scheme = {key: value for key, value in replay.scheme.items() if key not in ("filled", "actions_onehot")}
    runner.setup(scheme, replay.groups, replay.preprocess, controller)
    for episode in [runner.run() for _ in range(4)] * (args.batch_size // 4):  # to start learning soon
        replay.insert_episode_batch(episode)

    def work() -> int:
        before = runner.t_env
        replay.insert_episode_batch(runner.run())
        sample = replay.sample(args.batch_size)
        learner.train(sample[:, : sample.max_t_filled()], runner.t_env, 0)
        return runner.t_env - before

    return work


def jaxmarl_training(checkout: Path, platform: str, rounds: int = 3) -> Work:
    """Its compiled QMIX on SMAX's 3s5z, at its own replay ratio of 16 and our sizes, without tests."""
    folder = checkout / "baselines/QLearning"
    sys.path.insert(0, str(folder))
    sys.dont_write_bytecode = True
    os.environ["JAX_PLATFORMS"] = platform
    import flashbax
    import jax
    import qmix_rnn

    config = _read(folder / "config/config.yaml") | _read(folder / "config/alg/ql_rnn_smax.yaml")
    steps = rounds * config["NUM_ENVS"] * config["NUM_STEPS"]
    config |= {"MAP_NAME": "3s5z", "TOTAL_TIMESTEPS": steps, "TEST_DURING_TRAINING": False}
    config |= {"HIDDEN_SIZE": 64, "MIXER_EMBEDDING_DIM": 32, "MIXER_HYPERNET_HIDDEN_DIM": 64}
    config |= {"LEARNING_STARTS": 0, "BUFFER_SIZE": rounds * config["NUM_ENVS"]}
    make_buffer = flashbax.make_trajectory_buffer  # learn from the first round on, as in its steady state
    flashbax.make_trajectory_buffer = lambda **sizes: make_buffer(**sizes | {"min_length_time_axis": 1})
    train = jax.jit(qmix_rnn.make_train(config, qmix_rnn.env_from_config(config)[0]))

    def work() -> int:
        state = jax.block_until_ready(train(jax.random.PRNGKey(0)))["runner_state"][0]
        assert state.grad_steps == rounds * config["NUM_EPOCHS"]
        return steps

    return work


def _read(path: Path) -> dict[str, Any]:
    return yaml.safe_load(path.read_text())


def _settings(checkout: Path, presets: list[str], device: torch.device, hidden: int, **more: Any) -> Any:
    """Makes the checkout importable, and returns its settings with a GRU of our size."""
    sys.path.insert(0, str(checkout / "src"))
    sys.dont_write_bytecode = True
    # GACG calls .cuda() unconditionally, and imports torch_scatter for a method that is not timed.
    if device.type == "cpu":
        mock.patch.object(torch.Tensor, "cuda", lambda tensor: tensor).start()
    sys.modules["torch_scatter"] = types.ModuleType("torch_scatter")
    files = (_read(checkout / f"src/config/{name}.yaml") for name in ("default", *presets))
    ours = {"use_cuda": device.type == "cuda", "device": device.type, "use_rnn": True}
    ours |= {"obs_last_action": True, "hidden_dim": hidden, "rnn_hidden_dim": hidden}
    return types.SimpleNamespace(**functools.reduce(dict.__or__, files) | ours | more)


def _build(args: Any, obs_dim: int, episodes: int, frames: int) -> tuple[Any, Any, Any]:
    """Its replay, controller and learner."""
    from components.episode_buffer import ReplayBuffer
    from components.transforms import OneHot
    from controllers import REGISTRY as CONTROLLERS
    from learners import REGISTRY as LEARNERS

    scheme = {
        "state": {"vshape": args.state_shape},
        "obs": {"vshape": obs_dim, "group": "agents"},
        "actions": {"vshape": (1,), "group": "agents", "dtype": torch.long},
        "avail_actions": {"vshape": (args.n_actions,), "group": "agents", "dtype": torch.int},
        "reward": {"vshape": (1,)},
        "terminated": {"vshape": (1,), "dtype": torch.uint8},
    }
    groups, one_hot = {"agents": args.n_agents}, {"actions": ("actions_onehot", [OneHot(args.n_actions)])}
    replay = ReplayBuffer(scheme, groups, episodes, frames, preprocess=one_hot)
    controller = CONTROLLERS[args.mac](replay.scheme, groups, args)
    learner = LEARNERS[args.learner](controller, replay.scheme, mock.Mock(), args)
    if args.use_cuda:
        learner.cuda()
    return replay, controller, learner
