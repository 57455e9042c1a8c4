"""Users' components, and HIBCG in users' programs. The examples are those of docs/extending.md."""

import re
import shlex
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from conftest import curves, read, tiny

from hibcg import epymarl
from hibcg.comm import Messenger
from hibcg.runners import evaluate
from hibcg.runners.cli import main

PAGE = (Path(__file__).parents[1] / "docs/extending.md").read_text()
METHOD, OWN_AGENT, REGISTER = re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)
SHORT = ["t_max=400", "batch_size=4", "test_nepisode=2", "threads=1"]


def test_a_method_runs_from_the_working_folder(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    Path("mine.py").write_text(METHOD)
    assert main([*shlex.split(re.search(r"^hibcg (train .*)", PAGE, re.MULTILINE)[1]), *SHORT]) == 0
    run = Path("results/sacred/qmix/teams/1")
    assert read(run, "config")["comm_args"] == {"width": 16, "cost": 1e-4}
    assert curves(run).keys() >= {"loss_volume", "test_return_muted_mean"}
    assert len(evaluate(run)["episodes"]) == 2


def test_an_installed_packages_method_trains_by_name(tmp_path):
    source, site = tmp_path / "source", tmp_path / "site"
    source.mkdir()
    (source / "mine.py").write_text(METHOD)
    points = re.search(r"```toml\n(.*?)```", PAGE, re.DOTALL)[1]
    (source / "pyproject.toml").write_text(f'[project]\nname = "mine"\nversion = "1"\n{points}')
    install = ["pip", "install", "--quiet", "--no-index", "--no-build-isolation", "--target", site, source]
    subprocess.run([sys.executable, "-m", *install], check=True)
    program = (
        f"import sys; sys.path.append({str(site)!r}); from hibcg.runners.cli import main; sys.exit(main())"
    )
    words = ["train", "--config=broadcast", "--env-config=planted", "with", "comm_args.cost=0.5", *SHORT]
    subprocess.run([sys.executable, "-c", program, *words], check=True)
    assert "loss_volume" in curves(Path("results/sacred/broadcast/teams/1"))


def test_an_own_agent_mixer_regulariser_and_environment_learn_together():
    parts = {"agent": "Reactive", "mixer": "Mean", "regularizer": "Shrink"}
    named = {kind: f"fakes.components:{name}" for kind, name in parts.items()}
    run = tiny("qmix", "fakes.components:Echo", env_args={"agents": 3}, lr=0.02, replay_ratio=2, **named)
    assert evaluate(run, episodes=20)["return_mean"] == 1
    assert "regularizer_largest" in curves(run)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("mixer=absent:Mean", "No module named 'absent'"),
        ("mixer=fakes.components:Maen", "no attribute 'Maen'"),
        ("mixer=fakes.components:Plain", "must be a subclass of hibcg.learning.mixers.Mixer"),
        ("mixer=./fakes/components.py:Mean", "Or give module:Class"),
        (
            "regularizer=fakes.components:Shrink regularizer_args.latent_dm=3",
            "'regularizer_args.latent_dim'?",
        ),
    ],
)
def test_a_component_that_cannot_be_used_is_refused(words, message, capsys):
    assert main(["train", "--config=qmix", "--env-config=planted", "with", *words.split()]) == 2
    assert message in capsys.readouterr().err


def test_hibcg_drops_into_a_torch_agent():
    exec(OWN_AGENT, names := {})
    messenger, obs = names["messenger"], names["obs"]
    assert all(weight.grad.any() for weight in messenger.parameters())
    whole = messenger(obs[:2])
    torch.testing.assert_close(names["second"].messages[0], whole.messages[1])
    torch.testing.assert_close(names["graph"][0], messenger.adjacency(whole)[1])
    with pytest.raises(ValueError, match=r"pass obs\[None\]"):
        messenger(obs[0])


class StandInController:
    """The calls that EPyMARL's controller makes on itself, around a linear agent."""

    def __init__(self, scheme):
        self.n_agents = 3
        self._build_agents(self._get_input_shape(scheme))

    def init_hidden(self, batch_size):
        pass

    def forward(self, batch, t, test_mode=False):
        return self.agent(self._build_inputs(batch, t))

    def _get_input_shape(self, scheme):
        return scheme["obs"]["vshape"]

    def _build_agents(self, input_shape):
        self.agent = torch.nn.Linear(input_shape, 2)

    def _build_inputs(self, batch, t):
        return batch["obs"][:, t].flatten(0, 1)


class StandInLearner:
    def train(self, batch, t_env, episode_num):
        self.log_stats_t = t_env
        (0 * sum(self.mac.forward(batch, t).sum() for t in range(4))).backward()


def test_epymarls_learner_gains_the_penalties_and_its_controller_the_messages(monkeypatch):
    macs, learners, logged = {"basic_mac": StandInController}, {"q_learner": StandInLearner}, {}
    monkeypatch.setitem(sys.modules, "controllers", SimpleNamespace(REGISTRY=macs))
    monkeypatch.setitem(sys.modules, "learners", SimpleNamespace(REGISTRY=learners))
    exec(REGISTER)
    learner, batch = learners["hibcg_learner"](), {"obs": torch.randn(8, 4, 3, 5)}
    learner.mac, learner.target_mac = (macs["hibcg_mac"]({"obs": {"vshape": 5}}) for _ in range(2))
    learner.logger = SimpleNamespace(log_stat=lambda name, value, t_env: logged.update({name: value}))
    learner.train(batch, 10**6, 0)
    messenger = learner.mac.agent.messenger
    assert isinstance(messenger, Messenger)
    assert messenger.comm.message_encoder.log_var.bias.grad.any()  # though the TD loss was zero
    assert logged["loss_xib"] > 0

    learner.mac.init_hidden(8)
    for t in range(4):
        learner.mac.forward(batch, t, test_mode=True)
    torch.testing.assert_close(learner.mac.messages, messenger(batch["obs"].transpose(0, 1)).messages[-1])
    with pytest.raises(ValueError, match="not available inside EPyMARL"):
        epymarl.register(group_loss="q")
