"""The loader, the summary, the figures and the videos."""

import json
import shutil
import subprocess
import sys
import warnings
from pathlib import Path

import imageio_ffmpeg
import numpy as np
import pytest
from conftest import tiny
from made_up import small_dump, write_dump, write_run
from PIL import Image

from hibcg.analysis.graphs import Graphs, load_graphs
from hibcg.analysis.measures import measure
from hibcg.envs.palette import ALLIES, ENEMIES
from hibcg.runners import evaluate, video
from hibcg.runners.cli import main

STORED = Path(__file__).parent / "stored/format_1"


def test_the_measures_equal_those_worked_by_hand():
    # Of 12 + 6 ordered pairs, 4 + 2 are within a group, 6 + 6 share a role, and 2 + 2 do both.
    assert measure(Graphs.of(small_dump())) == pytest.approx(
        {
            "density": 4 / 18,
            "density_within": 3 / 6,
            "density_across": 1 / 12,
            "precision": 2 / 4,
            "recall": 2 / 3,
            "true_density": 3 / 18,
            "persistence": 1,  # the other two edges went with agent 3
            "edge_length": (3 + 4 + 3 + 3) / 4,
            "pair_distance": 4,
            "groups_in_use": 2,
            "groups_allowed": 4,
            "largest_group": 4 / 7,
            "role_agreement": 0,  # 4 is what chance gives: 6 * 12 / 18
            "message_rate": 2,
        }
    )


def test_groups_that_are_the_roles_by_other_numbers_match_them():
    dump = small_dump()
    assert measure(Graphs.of(dump | {"roles": 5 - dump["groups"]}))["role_agreement"] == pytest.approx(1)


def test_block_densities_leave_out_unused_groups_and_empty_blocks():
    used, density = Graphs.of(small_dump()).block_density()
    assert used.tolist() == [0, 2]
    np.testing.assert_equal(density[0, :2, 0], [[[0, 0.25], [0, 0.5]], [[np.nan, 0], [0, 0.5]]])


def test_exported_edges_run_from_sender_to_receiver_among_the_living():
    graphs = load_graphs(write_dump("0.npz", small_dump()))
    assert list(graphs.to_networkx(0, 0, layer=0).edges.data("weight")) == [(0, 1, 0.75), (0, 3, 0.5)]
    assert graphs.to_networkx(0, 0).edges[0, 1] == {"weight": 1.0}
    later = graphs.to_networkx(0, 1)
    assert list(later) == [0, 1, 2] and list(later.edges) == [(0, 1)]
    assert later.nodes[2] == {"group": 0, "role": 0, "pos": [3, 4], "message_kl": 2}
    with pytest.raises(IndexError, match="steps 0 to 1"):
        graphs.to_networkx(0, 2)


def test_pyg_numbers_the_living_from_0():
    dump = small_dump()
    dump["alive"][0, 0, 1] = False
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)  # PyG's own use of torch.jit
        data = Graphs.of(dump).to_pyg(0, 0)
    assert data.validate() and data.agent.tolist() == [0, 2, 3] and data.group.tolist() == [2, 0, 0]
    assert data.edge_index.tolist() == [[0, 2], [2, 1]]
    assert data.edge_weight.tolist() == pytest.approx([0.5, 0.001])


def test_inspect_writes_a_summary_a_page_and_a_picture_without_torch():
    shutil.copytree(STORED, "moved")
    program = (
        "import sys; from hibcg.runners.cli import main; main(['inspect', 'moved']); print(*sys.modules)"
    )
    printed = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, check=True
    ).stdout
    assert "hibcg on teams (planted), after 20,160 training steps" in printed
    assert "0.998   muted 0.494" in printed and "torch" not in printed.split()
    assert {path.name for path in Path("moved/graphs").iterdir()} == {"20160.npz", "20160.html", "20160.png"}


@pytest.mark.parametrize("kept", ["adjacency", "alive filled", "alive positions roles truth"])
def test_a_figure_sets_a_dump_with_few_arrays_below_a_whole_one(kept, capsys):
    write_dump(write_run("whole", name=r"$\nonsense$" + "\x1b[2J") / "graphs/100.npz", small_dump())
    write_dump("few.npz", {name: small_dump()[name] for name in kept.split()})
    assert main(["inspect", "whole", "few.npz", "--out", "both.pdf"]) == 0
    assert Path("both.pdf").read_bytes().startswith(b"%PDF")
    printed = capsys.readouterr().out
    assert "\x1b" not in printed and printed.count("Groups in use") == 1
    assert ("don't communicate" in printed) == (kept != "adjacency")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"groups": np.zeros((1, 3, 5), int)}, "`groups` as int64 [1, 3, 5]; expected [E, T, N]"),
        ({"truth": np.zeros((1, 3, 4))}, "expected [E, T, N, N]"),
        ({"roles": np.full((1, 3, 4), "x")}, "integers for groups and roles"),
        ({"block_kl": np.zeros((1, 3, 2, 2, 2))}, "more `groups`"),
    ],
)
def test_arrays_that_disagree_are_refused(change, message, capsys):
    assert main(["inspect", str(write_dump("0.npz", small_dump() | change))]) == 2
    assert message in capsys.readouterr().err


def test_a_gif_has_a_frame_for_each_step_of_the_first_episode_and_changes_no_result():
    filmed = evaluate(shutil.copytree(STORED, "moved"), episodes=33, video="teams.gif")  # 32 play at once
    assert filmed == evaluate(STORED, episodes=33) and len(filmed["episodes"]) == 33
    with Image.open("teams.gif") as gif:
        assert gif.n_frames == 6


@pytest.mark.parametrize(
    ("preset", "env", "map_name"), [("hibcg", "skirmish", "3m"), ("qmix", "magent", "battle_9")]
)
def test_an_mp4_shows_both_armies(preset, env, map_name, monkeypatch, capsys):
    run = tiny(preset, env, t_max=1, test_nepisode=1, env_args={"map_name": map_name})
    monkeypatch.setattr(video, "MAX_FRAMES", 4)
    capsys.readouterr()
    assert main(["evaluate", str(run), "--json", "--video", "a film.mp4"]) == 0
    assert len(json.loads(capsys.readouterr().out)["episodes"]) == 1
    decode = [imageio_ffmpeg.get_ffmpeg_exe(), "-i", "a film.mp4", "%d.png"]
    subprocess.run(decode, check=True, capture_output=True)
    assert len(list(Path().glob("*.png"))) == 4
    with Image.open("1.png") as frame:
        scene = np.asarray(frame, int)[:, : video.MARGIN + video.PANEL]
    assert all((abs(scene - army[0]).max(-1) < 40).any() for army in (ALLIES, ENEMIES))


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("a.avi", "ends in .gif or .mp4"),
        ("file/a.gif", "can't write"),
        ("a.mp4", "pip install imageio-ffmpeg"),
    ],
)
def test_a_video_that_cannot_be_written_is_refused(name, message, monkeypatch, capsys):
    Path("file").touch()
    monkeypatch.setitem(sys.modules, "imageio_ffmpeg", None)
    assert main(["evaluate", str(STORED), "--video", name]) == 2
    assert message in capsys.readouterr().err
