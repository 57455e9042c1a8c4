"""The examples of docs/regularisers.md, and the benchmark's reader."""

import gzip
import math
import re
import runpy
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
SETUP, DUAL_KL, CEB, SHAPE = re.findall(
    r"```python\n(.*?)```", (ROOT / "docs/regularisers.md").read_text(), re.S
)[:4]


def run(example):
    names = {}
    exec(SETUP + example, names)
    return names


def test_the_dual_kl_example_learns():
    names = run(DUAL_KL)
    assert (names["head"](names["mean"]).argmax(1) == names["y"]).float().mean() > 0.85
    assert names["statistics"]["kl_cond"] < names["statistics"]["kl_std"]


def test_the_ceb_example_learns():
    names = run(CEB)
    assert (names["predictions"] == names["y"]).float().mean() > 0.85
    # The classes overlap, so less than log 4 can be known, and the rate bounds what is.
    assert 0.4 < names["statistics"]["label_information"] < names["strangeness"].mean() < math.log(4)


def test_the_shape_example_learns():
    names = run(SHAPE)
    assert names["profile"].shape == (len(names["shape"].grid),)
    assert names["profile"].max() < -0.5


def test_the_benchmark_reads_idx_files_and_refuses_broken_ones(tmp_path):
    read_idx = runpy.run_path(str(ROOT / "benchmarks/fashion_mnist.py"))["read_idx"]
    path, labels = tmp_path / "labels", bytes([0, 0, 8, 1, 0, 0, 0, 3, 9, 0, 4])
    with pytest.raises(ValueError, match="--data"):
        read_idx(path)
    path.with_suffix(".gz").write_bytes(gzip.compress(labels))
    assert read_idx(path).tolist() == [9, 0, 4]
    path.write_bytes(labels[:-1])
    with pytest.raises(ValueError, match="not a whole"):
        read_idx(path)
