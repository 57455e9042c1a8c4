"""Tests the regularisers' published claims on Fashion-MNIST (Xiao, Rasul and Vollgraf, 2017).

    python benchmarks/fashion_mnist.py [--data FOLDER] [--parts dual_kl ceb shape] [--seeds N] [--validate]

The folder holds the four IDX files, gzipped or not. Debian's dataset-fashion-mnist fills the default one.
Networks learn from the first five sixths of the training images. --validate scores them on the rest, under
other seeds, instead of on the test images: use it for tuning.
"""

import argparse
import gzip
import math
import time
import zlib
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy import stats
from torch import Tensor, nn
from torch.nn.functional import affine_grid, cross_entropy, grid_sample, normalize
from torch.utils.flop_counter import FlopCounterMode

from hibcg.analysis.scores import margin
from hibcg.information import CEB, DualKL, ShapeProfile, catgen, gaussian_sample

CLASSES, SIDE = 10, 28
LR = 3e-3
VALIDATION_SEED = 1000
type Scores = dict[str, float]


class Split(NamedTuple):
    images: Tensor  # [n, 1, 28, 28], from 0 to 1
    labels: Tensor

    def take(self, rows: Tensor | slice) -> Split:
        return Split(self.images[rows], self.labels[rows])

    def draw(self, rows: int) -> Split:
        return self.take(torch.randint(len(self.labels), (rows,)))


def read_idx(path: Path, *item: int) -> Tensor:
    """The bytes of an IDX file whose items have the shape `item`."""
    zipped = path.with_suffix(".gz")
    if not (path.is_file() or zipped.is_file()):
        raise ValueError(f"{zipped} is missing: install dataset-fashion-mnist, or name a folder with --data")
    try:
        data = path.read_bytes() if path.is_file() else gzip.decompress(zipped.read_bytes())
        values = np.frombuffer(data, np.uint8, offset=8 + 4 * len(item))
        return torch.tensor(values.reshape(int.from_bytes(data[4:8]), *item))
    except (OSError, EOFError, ValueError, zlib.error) as error:
        raise ValueError(f"{path} is not a whole Fashion-MNIST file ({error}): fetch it again") from None


def read_split(folder: Path, name: str) -> Split:
    images = read_idx(folder / f"{name}-images-idx3-ubyte", SIDE, SIDE)
    return Split(images[:, None] / 255, read_idx(folder / f"{name}-labels-idx1-ubyte").long())


def network(outputs: int) -> nn.Module:
    layers = [nn.Conv2d(1, 8, 5, 2, 2), nn.ReLU(), nn.Conv2d(8, 16, 3, 2, 1), nn.ReLU(), nn.Flatten()]
    layers += [nn.Linear(16 * 7 * 7, 128), nn.ReLU(), nn.Linear(128, outputs)]
    return nn.Sequential(*layers).to(memory_format=torch.channels_last)


def train(modules: Iterable[nn.Module], loss: Callable[[], Tensor], steps: int) -> None:
    """Adam with a cosine schedule. Leaves the modules frozen, in evaluation mode."""
    model = nn.ModuleList(modules)
    optimizer = torch.optim.Adam(model.parameters(), LR, fused=True)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, steps)
    for _ in range(steps):
        optimizer.zero_grad()
        loss().backward()
        optimizer.step()
        schedule.step()
    model.eval().requires_grad_(False)


def accuracy(scores: Tensor, labels: Tensor) -> float:
    """Balanced accuracy, in percent."""
    return 100 * (labels.bincount((scores.argmax(1) == labels).float()) / labels.bincount()).mean().item()


def few_images(data: Split, held_out: Split, **options: Any) -> Scores:
    """DualKL's setting: 20 images a class, in one batch."""
    shuffled = torch.randperm(len(data.labels))
    images, labels = data.take(torch.cat([shuffled[data.labels[shuffled] == c][:20] for c in range(CLASSES)]))
    encoder, head = network(2 * 32), nn.Linear(32, CLASSES)
    regularizer = DualKL(32, CLASSES, **options)

    def loss() -> Tensor:
        code = encoder(images).chunk(2, 1)
        return cross_entropy(head(gaussian_sample(*code)), labels) + regularizer(*code, labels).loss

    train([encoder, head, regularizer], loss, 300)
    mean, log_var = encoder(held_out.images).chunk(2, 1)
    spread = regularizer(mean, log_var, held_out.labels).statistics
    return {"Accuracy": accuracy(head(mean), held_out.labels)} | {
        name.title(): spread[name].item() for name in ("within", "between", "ratio")
    }


class Classifier:
    """A network with a code of 4 numbers, under CEB with these options, or deterministic without any."""

    def __init__(self, data: Split, steps: int, **options: Any) -> None:
        self.encoder, self.head = network(2 * 4), nn.Linear(4, CLASSES)
        self.ceb = CEB(4, CLASSES, **options) if options else None
        train([self.encoder, self.ceb or self.head], lambda: self.loss(*data.draw(200)), steps)

    def code(self, images: Tensor) -> tuple[Tensor, Tensor]:
        return self.encoder(images).chunk(2, 1)

    def loss(self, images: Tensor, labels: Tensor) -> Tensor:
        mean, log_var = self.code(images)
        return self.ceb(mean, log_var, labels).loss if self.ceb else cross_entropy(self.head(mean), labels)

    def chances(self, images: Tensor, samples: int = 0) -> Tensor:
        """Each class's chance, averaged over samples of the code, or at its mean."""
        mean, log_var = self.code(images)
        if self.ceb is None:
            return self.head(mean).softmax(1)
        codes = gaussian_sample(mean.expand(samples, -1, -1), log_var) if samples else mean[None]
        return self.ceb.logits(codes).softmax(2).mean(0)


def true_labels(data: Split, held_out: Split, **options: Any) -> Scores:
    model, (images, labels), scores = Classifier(data, 1500, **options), held_out, {}
    for name, samples in {"mean": 0, "1 sample": 1, "32 samples": 32}.items():
        chances = model.chances(images, samples)
        confidence, guess = chances.max(1)
        excess = 100 * (confidence - (guess == labels).float()) / len(labels)
        scores[f"Accuracy, {name}"] = accuracy(chances, labels)
        scores[f"ECE, {name}"] = (15 * confidence).long().clamp(max=14).bincount(excess).abs().sum().item()
        scores[f"Overconfidence, {name}"] = excess.sum().item()
    if model.ceb:
        mean, log_var = model.code(images)
        statistics = model.ceb(mean, log_var, labels).statistics
        batches = zip(
            *(part.split(1000) for part in (gaussian_sample(mean, log_var), mean, log_var)), strict=True
        )
        scores["Rate, lower"] = np.mean(
            [math.log(len(b[0])) - catgen(*b).mean().item() for b in batches]
        ).item()
        scores |= {"Rate, upper": statistics["rate"].item(), "Residual": statistics["residual"].item()}
        familiar = model.ceb.rate(mean, log_var)
        for name, strange in {"noise": torch.rand_like(images), "flipped": images.flip(2)}.items():
            wins = stats.mannwhitneyu(model.ceb.rate(*model.code(strange)), familiar).statistic
            scores[f"AUROC, {name}"] = wins / len(labels) ** 2
    return scores


def random_labels(data: Split, held_out: Split, **options: Any) -> Scores:
    """100 epochs on 2,000 images whose labels are drawn once."""
    data = Split(data.images[torch.randperm(len(data.labels))[:2000]], torch.randint(CLASSES, (2000,)))
    return {
        "Training accuracy": accuracy(Classifier(data, 1000, **options).chances(data.images), data.labels)
    }


def augment(images: Tensor) -> Tensor:
    """A random crop, mirror, brightness and noise."""
    zoom, mirror, across, down, brightness = torch.rand(5, len(images))
    zoom, zero = 0.7 + 0.4 * zoom, torch.zeros(len(images))
    warp = [zoom * (mirror - 0.5).sign(), zero, 0.4 * across - 0.2, zero, zoom, 0.4 * down - 0.2]
    grid = affine_grid(torch.stack(warp, 1).view(-1, 2, 3), list(images.shape), align_corners=False)
    images = grid_sample(images, grid, align_corners=False) * (0.5 + brightness).view(-1, 1, 1, 1)
    return images + 0.2 * torch.rand_like(images)


def linear_probe(features: Tensor, labels: Tensor) -> Callable[[Tensor], Tensor]:
    centre, scale, probe = features.mean(0), features.std(0) + 1e-6, nn.Linear(features.shape[1], CLASSES)
    standard = (features - centre) / scale
    optimizer = torch.optim.LBFGS(probe.parameters(), max_iter=150, line_search_fn="strong_wolfe")

    def loss() -> Tensor:
        optimizer.zero_grad()
        value = cross_entropy(probe(standard), labels) + 1e-4 * probe.weight.square().sum()
        value.backward()
        return value

    optimizer.step(loss)
    return lambda features: probe((features - centre) / scale)


def contrastive(data: Split, held_out: Split, **options: Any) -> Scores:
    """SimCLR with a penalty between the two views' embeddings, for a fixed number of FLOPs."""
    encoder, projector = network(64), nn.Sequential(nn.ReLU(), nn.Linear(64, 32))
    penalties = [ShapeProfile(64, 64, **options)] if options else []

    def views(images: Tensor) -> tuple[Tensor, Tensor]:
        return encoder(augment(images.repeat(2, 1, 1, 1))).chunk(2)

    def info_nce(x: Tensor, y: Tensor) -> Tensor:
        scores, rows = normalize(projector(x)) @ normalize(projector(y)).T / 0.2, torch.arange(len(x))
        return (cross_entropy(scores, rows) + cross_entropy(scores.T, rows)) / 2

    def loss() -> Tensor:
        pair = views(data.draw(128).images)
        return info_nce(*pair) + sum(penalty(*pair).loss for penalty in penalties)

    with FlopCounterMode(display=False) as counter:
        loss().backward()
    steps = round(2e11 / counter.get_total_flops())
    train([encoder, projector, *penalties], loss, steps)

    # Every method's profile is measured alike, by a new estimator that the encoder has never met.
    images, labels = data.take(slice(10_000))
    probe, meter, pairs = (
        linear_probe(encoder(images), labels),
        ShapeProfile(64, 64),
        torch.stack(views(images)),
    )
    train([meter], lambda: meter(*pairs).loss, 300)
    x, y = views(held_out.images)
    statistics = meter(x, y).statistics
    return {
        "Probe accuracy": accuracy(probe(encoder(held_out.images)), held_out.labels),
        "On augmented images": accuracy(probe(x), held_out.labels),
        "InfoNCE loss": np.mean(
            [info_nce(*pair).item() for pair in zip(x.split(125), y.split(125), strict=True)]
        ).item(),
        "Lower-left S": statistics["lower_left"].item(),
        "Convexity residual": statistics["convexity_residual"].item(),
        "Steps": steps,
    }


class Table(NamedTuple):
    part: str
    title: str
    seeds: int
    methods: dict[str, Callable[[Split, Split], Scores]]  # the first is the baseline


TABLES = [
    Table("dual_kl", "20 images a class", 10, {
        "None": partial(few_images, beta_std=0, beta_cond=0),
        "StdKL": partial(few_images, beta_std=0.003, beta_cond=0),
        "CondKL": partial(few_images, beta_std=0, beta_cond=0.0027),
        "DualKL": partial(few_images, beta_std=0.0003, beta_cond=0.0027),
        "DualKL, weights × 10": partial(few_images, beta_std=0.003, beta_cond=0.027),
    }),
    Table("ceb", "True labels", 3, {
        "Deterministic": true_labels,
        "CEB, ρ = 0": partial(true_labels, rho=0),
        "CEB, ρ = 3": partial(true_labels, rho=3),
    }),
    Table("ceb", "Random labels", 3, {
        "Deterministic": random_labels,
        "CEB, ρ = 0": partial(random_labels, rho=0),
        "CEB, ρ = 0, radius 3": partial(random_labels, rho=0, radius=3),
    }),
    Table("shape", "Two views", 3, {
        "InfoNCE": contrastive,
        "+ scalar": partial(contrastive, states=1, weight=0.1),
        "+ shape": partial(contrastive, weight=0.1),
    }),
]  # fmt: skip


def report(table: Table, data: Split, held_out: Split, seeds: range) -> None:
    """Print each score's mean ± deviation, and the first score's paired gain over the baseline."""
    print(f"\n{table.title}, seeds {seeds[0]} to {seeds[-1]}")
    baseline = None
    for method, run in table.methods.items():
        started, runs = time.process_time(), []
        for seed in seeds:
            torch.manual_seed(seed)
            runs.append(run(data, held_out))
        print(f"  {method} ({time.process_time() - started:.0f} s)")
        columns = {name: np.array([scores[name] for scores in runs]) for name in runs[0]}
        for name, values in columns.items():
            print(
                f"    {name:<28}{values.mean():9.3f}"
                + (f" ± {values.std(ddof=1):.3f}" if len(runs) > 1 else "")
            )
        first = next(iter(columns.values()))
        if baseline is None:
            baseline = first
        elif len(runs) > 1:
            gains = first - baseline
            print(f"    {'Gain, 95% interval':<28}{gains.mean():9.3f} ± {margin(gains):.3f}", flush=True)


def main() -> None:
    parts = list(dict.fromkeys(table.part for table in TABLES))
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data", type=Path, default=Path("/usr/share/datasets/fashion-mnist"))
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    parser.add_argument("--seeds", type=int, help="instead of 10 for dual_kl and 3 for the others")
    parser.add_argument("--validate", action="store_true")
    args = parser.parse_args()
    if args.seeds is not None and args.seeds < 1:
        parser.error("--seeds must be at least 1")
    try:
        known, test = read_split(args.data, "train"), read_split(args.data, "t10k")
    except ValueError as error:
        parser.error(str(error))

    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    cut, first = len(known.labels) * 5 // 6, VALIDATION_SEED if args.validate else 0
    data, held_out = known.take(slice(cut)), known.take(slice(cut, None)) if args.validate else test
    for table in TABLES:
        if table.part in args.parts:
            report(table, data, held_out, range(first, first + (args.seeds or table.seeds)))


if __name__ == "__main__":
    main()
