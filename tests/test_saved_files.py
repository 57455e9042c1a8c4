"""Config, sweep and map files as people type and save them."""

from pathlib import Path

import pytest
from conftest import TINY_RUN, curves, read

from hibcg.configs.sweep import load_sweep
from hibcg.runners import train
from hibcg.runners.cli import main

FILES = {
    "method.yaml": "extends: hibcg\nlr: {small}\nmute: {yes}\nsave_model_interval: {count}\n",
    "sweep.yaml": "with:\n  config: method.yaml\n  env_config: skirmish\n  env_args.map_name: duel.yaml\n"
    "  env_args.units: units.yaml\n  epsilon_anneal_time: {count}\n  double_q: {yes}\n"
    "grid:\n  seed: [1, {count}]\n  epsilon_finish: [{small}]\nresources:\n  time_minutes: {count}\n",
    "duel.yaml": "episode_limit: {ten}\nallies: [{{at: [9, 16], units: [[marine, {ten}]]}}]\n"
    "enemies: [{{at: [14, 16], units: [[post, 1]]}}]\nterrain: |\n" + f"  {'.' * 20}\n" * 20,
    "units.yaml": "post:\n  health: {ten}\n  speed: {small}\n  diameter: 1\n  range: 0\n  light: {yes}\n",
}
CLEAN = {"small": "0.0005", "yes": "true", "count": "2000000", "ten": "10"}
TYPED = [
    {"small": "5e-4", "yes": "True", "count": "2e6", "ten": "1e1"},
    {"small": "5E-04", "yes": "TRUE", "count": "2_000_000", "ten": "1_0"},
]


def save(spelling, encoding="utf-8", newline="\n"):
    for name, text in FILES.items():
        Path(name).write_text(text.format(**spelling), encoding, newline=newline)


@pytest.mark.parametrize("spelling", TYPED, ids=["exponents", "underscores"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_they_give_the_same_runs_as_clean_files(spelling, encoding):
    def outcome():
        keys = {"env_args.map_name": "duel.yaml", "env_args.units": "units.yaml", "t_max": 80}
        run = train("method.yaml", "skirmish", **TINY_RUN | keys)
        sweep = load_sweep("sweep.yaml")
        return [cell.config for cell in sweep.cells], sweep.resources, read(run, "config"), curves(run)

    save(CLEAN)
    clean = outcome()
    save(spelling, encoding, "\r\n")
    assert outcome() == clean and len(clean[0]) == 2


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize(
    ("fault", "message"), [("\tmore: 1", "a tab; use spaces"), ("{key}: 1", "set twice")]
)
def test_a_tab_or_a_repeated_key_is_refused_with_its_line(name, fault, message, capsys):
    save(CLEAN)
    lines = Path(name).read_text().splitlines()
    Path(name).write_text("\n".join([*lines, fault.format(key=lines[0].partition(":")[0])]), newline="\r\n")
    assert main(["sweep", "sweep.yaml"]) == 2
    error = capsys.readouterr().err
    assert f"{name}, line {len(lines) + 1}:" in error and message in error and not Path("results").exists()
