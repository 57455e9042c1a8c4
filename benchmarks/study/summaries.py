"""A summary is a small run folder that `report` and `sweep` accept: the config, versions and main curves."""

import json
from pathlib import Path

from hibcg.analysis.pools import run_folders
from hibcg.analysis.runs import Run

METRICS = """test_return_mean test_return_muted_mean test_battle_won_mean return_mean battle_won_mean
    ep_length_mean graph_density graph_density_intra graph_density_cross group_rand_index message_rate
    loss_td loss_aib loss_xib rate_aib_intra rate_aib_cross steps_per_second"""


def summarise(run: Run) -> dict[str, dict]:
    """The content of each file, without the machine's name or paths."""
    record = json.loads((run.folder / "run.json").read_bytes())
    return {
        "config": run.config | {"local_results_path": "results"},
        "run": {key: record[key] for key in ("status", "start_time", "stop_time")}
        | {"experiment": {"dependencies": record["experiment"]["dependencies"]}},
        "metrics": {
            name: {
                "steps": curve.steps.astype(int).tolist(),
                "values": [float(f"{v:.4g}") for v in curve.values],
            }
            for name in METRICS.split()
            if (curve := run.curve(name))
        },
    }


def keep(source: Path, target: Path) -> None:
    for run in map(Run.read, run_folders([source])):
        if run.status == "COMPLETED":
            folder = target / run.name / run.config["env_args"]["map_name"] / str(run.config["seed"])
            folder.mkdir(parents=True, exist_ok=True)
            for name, content in summarise(run).items():
                text = json.dumps(content, sort_keys=True, separators=(",", ":"))
                (folder / f"{name}.json").write_text(text + "\n")
