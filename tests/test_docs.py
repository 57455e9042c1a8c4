"""The manual's commands and snippets, shortened. Those of two pages have test files of their own."""

import re
import shlex
from pathlib import Path

import pytest
from conftest import TINY_RUN, tiny

from hibcg.configs.loader import load_config
from hibcg.configs.reference import reference
from hibcg.runners import evaluate, train, training
from hibcg.runners.cli import main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md")), *sorted((ROOT / "results").glob("*.md"))]
TESTED_ELSEWHERE = ("extending.md", "regularisers.md")
COMMANDS = "train|resume|evaluate|inspect|sweep|report|doctor"  # lines with brackets are synopses
SHORT = TINY_RUN | {"t_max": 30, "batch_size": 1, "batch_size_run": 1, "test_nepisode": 1}


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.fixture
def shortened(monkeypatch):
    whole = training.train_config
    monkeypatch.setattr(training, "train_config", lambda config: whole(config.model_copy(update=SHORT)))


def test_the_config_reference_is_current():
    assert (ROOT / "docs/config-reference.md").read_text() == reference()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / (path or page.name)
        assert target.exists() and (not anchor or anchor in anchors(target)), (path, anchor)


@pytest.mark.filterwarnings("ignore:.*torch.jit:DeprecationWarning")  # from PyG's own imports
@pytest.mark.parametrize(
    "page", [page for page in PAGES if page.name not in TESTED_ELSEWHERE], ids=lambda page: page.name
)
def test_commands_and_snippets_run(page, shortened, game):
    text = page.read_text().replace(" RUN ", " results/sacred/hibcg/teams/1 ")
    for env, map_name in (("planted", "teams"), ("magent", "battle_36")):
        if f"results/sacred/hibcg/{map_name}/1" in text:
            tiny(env=env)
    Path("my_env.py").write_text(*blocks(ROOT / "docs/own-environments.md", "python"))
    Path("my_sweep.yaml").write_text(*blocks(ROOT / "docs/sweeps.md", "yaml"))
    Path("benchmarks").symlink_to(ROOT / "benchmarks")
    for command in re.findall(rf"^hibcg ((?:{COMMANDS}) [^\[\n]*)$", text, re.MULTILINE):
        words = shlex.split(command.replace("t_max=1e6", "t_max=300"), comments=True)
        assert main([*words, *["--dry-run"] * (words[0] == "sweep")]) == 0, command
    for snippet in blocks(page, "python"):
        exec(snippet, {})


def test_the_example_environment_is_learned_under_the_defaults():
    Path("lamps.py").write_text(*blocks(ROOT / "docs/own-environments.md", "python"))
    run = train("hibcg", "pettingzoo", env_args={"key": "lamps:Lamps"}, seed=1, t_max=20_000, threads=1)
    assert evaluate(run, episodes=100)["return_mean"] >= 0.9


@pytest.mark.parametrize(
    ("name", "load"),
    [
        ("config.md", lambda file: load_config(file, "planted", {}).comm_args["layers"] == 3),
        ("resuming.md", lambda file: "sql" in load_config(file, "planted", {}).observers),
        ("starcraft.md", lambda file: load_config("hibcg", file, {}).scenario == "zerg_10_vs_11"),
        ("skirmish.md", lambda file: tiny(env="skirmish", env_args={"map_name": file}).exists()),
    ],
)
def test_example_files_load(name, load, shortened):
    Path("example.yaml").write_text(*blocks(ROOT / "docs" / name, "yaml"))
    assert load("example.yaml")
