"""The paper's claims and our goals, each beside what the runs measured."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from measures import Estimate, Study

from hibcg.analysis.runs import Run
from hibcg.analysis.verdict import COLLAPSED_RATE

AHEAD = 0, math.inf
LEGEND = """\
Made by `make results`. [The results page](../../docs/results.md#the-study) has the method and the meaning.

A run's figure is its mean over the last tenth of training. A lead is in the test win rate, or on Battle in
the test return. Brackets hold the 95% t-interval over seeds, Welch's for a lead. A claim is supported if its
interval lies inside the accepted range, not supported if wholly outside, and otherwise inconclusive. One run
has no interval, and is judged by its value. `MMM2` and `3s5z` are Skirmish's, not StarCraft II's, so only
orderings compare with the paper's win rates. Runs named `paper_` use `recipe=paper`, and the rest `fast`."""


class Claim(NamedTuple):
    text: str
    accepted: tuple[float, float]
    estimate: Estimate | None

    @property
    def verdict(self) -> str:
        if self.estimate is None:
            return "untested"
        (least, most), low, high = self.accepted, self.estimate.low, self.estimate.high
        if least < low and high < most:
            return "supported"
        return "not supported" if high < least or most < low else "inconclusive"


def near(value: float) -> tuple[float, float]:
    return 0.9 * value, 1.1 * value


def of_the_paper(study: Study) -> Iterator[Claim]:
    for text, map_name, name, other in [
        ("the group prior beats the flat one, 81.4% to 54.2%", "MMM2", "hibcg_group", "hib_flat"),
        ("HIBCG beats QMIX", "MMM2", "hibcg_group", "qmix"),
        ("HIBCG beats GACG", "MMM2", "hibcg_group", "gacg"),
        ("HIBCG beats BVME, 81.4% to 75.5%", "MMM2", "hibcg_group", "bvme"),
        ("HIBCG beats AIB alone, 81.4% to 50.2%", "MMM2", "hibcg", "aib_only"),
        ("the flat prior beats the reversed one", "MMM2", "hib_flat", "hibcg_reversed"),
        ("the group prior beats the flat one, 2.74 to 1.72", "battle_36", "hibcg_group", "hib_flat"),
        ("HIBCG beats QMIX, 2.74 to 2.19", "battle_36", "hibcg_group", "qmix"),
    ]:
        yield Claim(f"`{map_name}`: {text}", AHEAD, study.lead(map_name, name, other))
    yield Claim(
        "`3s5z`: HIBCG is within 2 points of QMIX", (-0.02, 0.02), study.lead("3s5z", "hibcg_group", "qmix")
    )

    for map_name, figure in (("MMM2", 3.8), ("battle_36", 2.9)):
        text = f"`{map_name}`: the group prior's AIB loss is 2.9 to 6.5 times lower; here {figure}"
        for flat, group in (("paper_flat", "paper_group"), ("hib_flat", "hibcg_group")):
            yield Claim(text, (2.9, 6.5), study.ratio(map_name, (flat, "loss_aib"), (group, "loss_aib")))
    for map_name, figure in (("battle_36", 906), ("MMM2", 607)):
        text = f"`{map_name}`: an edge across groups has {figure} times the KL of one within"
        for name in ("paper_group", "hibcg_group"):
            yield Claim(
                text, near(figure), study.ratio(map_name, (name, "rate_aib_cross"), (name, "rate_aib_intra"))
            )
    for text, accepted, metric in [
        ("13 to 14% of the edges remain", (0.1, 0.17), "graph_density"),
        ("XIB collapses to its prior", (-math.inf, COLLAPSED_RATE), "message_rate"),
    ]:
        for name in ("paper_group", "hibcg_group"):
            yield Claim(f"`battle_36`: {text}", accepted, study.level("battle_36", name, metric))
    for map_name in ("MMM2", "battle_36"):
        speeds = (("gacg", "steps_per_second"), ("hibcg_group", "steps_per_second"))
        text = f"`{map_name}`: AIB and XIB add only 3.8% to the time (measured on `battle_64`)"
        yield Claim(text, (0, 1.1), study.ratio(map_name, *speeds))


def of_ours(study: Study) -> Iterator[Claim]:
    """For `hibcg` at its defaults."""
    for other, text in (("qmix", "QMIX"), ("hibcg_muted", "its muted control")):
        yield Claim(f"`MMM2`: it leads {text}", AHEAD, study.lead("MMM2", "hibcg", other))
    yield Claim(
        "`MMM2`: its density is at most 15%", (-math.inf, 0.15), study.level("MMM2", "hibcg", "graph_density")
    )
    for map_name in ("battle_36", "3s5z"):
        yield Claim(f"`{map_name}`: it is not behind QMIX", AHEAD, study.lead(map_name, "hibcg", "qmix"))
    standing = study.level("battle_36", "hibcg", "test_return_mean")
    yield Claim("`battle_36`: it beats standing and hitting neighbours, 2.84", (2.84, math.inf), standing)


def page(runs: Sequence[Run]) -> str:
    study, lines = Study(runs), ["# Claims", "", LEGEND]
    for title, claims in (
        ("The paper's", of_the_paper(study)),
        ("Our goals for default HIBCG", of_ours(study)),
    ):
        lines += ["", f"## {title}", "", "| Claim | Accepted | Measured | Verdict |", "|---|---|---|---|"]
        lines += [
            f"| {claim.text} | {_span(*claim.accepted)} | {claim.estimate or ''} | {claim.verdict} |"
            for claim in claims
        ]
    return "\n".join(lines) + "\n"


def _span(least: float, most: float) -> str:
    if most == math.inf:
        return f"over {least:g}"
    return f"under {most:g}" if least <= 0 and least != -most else f"{least:.3g} to {most:.3g}"
