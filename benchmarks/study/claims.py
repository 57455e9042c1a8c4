"""The paper's claims and our goals, each beside what the runs measured."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from measures import Estimate, Study

from hibcg.analysis.verdict import COLLAPSED_RATE

AHEAD = 0, math.inf
LEGEND = """\
Made by `make results`. [The results page](../../docs/results.md#the-study) has the method and the meaning.

A run's figure is its mean over the last tenth of training, or for a ratio its median over the second half.
A lead is in the test win rate, or on Battle in the test return; "over the whole run" is in the area under it.
Brackets hold the 95% t-interval over seeds, Welch's for a lead. A claim is supported if its
interval lies inside the accepted range, not supported if wholly outside, and otherwise inconclusive. One run
has no such interval: its ratio's brackets reach from the median to the ratio of the last tenth's means, which
is the paper's statistic. `MMM2` and `3s5z` are Skirmish's, not StarCraft II's, so only
orderings compare with the paper's win rates. The recipe is `fast` unless another is named."""


class Claim(NamedTuple):
    text: str
    accepted: tuple[float, float]
    estimate: Estimate | None
    early: bool = False  # the run stopped while its KL was still falling

    @property
    def verdict(self) -> str:
        if self.estimate is None:
            return "untested"
        if self.early:
            return "inconclusive: the run is too short"
        (least, most), low, high = self.accepted, self.estimate.low, self.estimate.high
        if least < low and high < most:
            return "supported"
        return "not supported" if high < least or most < low else "inconclusive"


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
    for map_name in ("MMM2", "battle_36"):
        sooner = study.lead(map_name, "hibcg_group", "hib_flat", "auc")
        yield Claim(f"`{map_name}`: the group prior beats the flat one over the whole run", AHEAD, sooner)
    yield Claim(
        "`3s5z`: HIBCG is within 2 points of QMIX", (-0.02, 0.02), study.lead("3s5z", "hibcg_group", "qmix")
    )

    for recipe, group, flat in (("paper", "paper_group", "paper_flat"), ("fast", "hibcg_group", "hib_flat")):
        for map_name in ("MMM2", "battle_36"):
            early = recipe == "paper" and study.is_falling(map_name, group, "rate_aib_cross")
            for text, accepted, estimate in _of_the_rates(study, map_name, group, flat):
                yield Claim(f"`{map_name}`: {text} (`recipe={recipe}`)", accepted, estimate, early)
    yield Claim("`battle_64`: AIB and XIB add only 3.8% to the time", (-math.inf, 1.1), study.overhead())


def _of_the_rates(study: Study, map_name: str, group: str, flat: str) -> Iterator[tuple]:
    tighter = study.ratio(map_name, (flat, "loss_aib"), (group, "loss_aib"))
    bound, figure = {"MMM2": (3.8, 607), "battle_36": (2.9, 906)}[map_name]
    yield f"the group prior's bound is 2.9 to 6.5 times tighter, here {bound}", _near(bound), tighter
    across = study.ratio(map_name, (group, "rate_aib_cross"), (group, "rate_aib_intra"))
    yield f"the KL across groups is {figure} times that within", _near(figure), across
    if map_name == "battle_36":
        yield "13 to 14% of the edges remain", (0.1, 0.17), study.level(map_name, group, "graph_density")
        yield (
            "XIB collapses to its prior",
            (-math.inf, COLLAPSED_RATE),
            study.level(map_name, group, "message_rate"),
        )


def _near(figure: float) -> tuple[float, float]:
    return 0.9 * figure, 1.1 * figure


def of_ours(study: Study) -> Iterator[Claim]:
    """For `hibcg` at its defaults."""
    for other, text in (("qmix", "QMIX"), ("hibcg_muted", "its muted control")):
        for kind, when in (("tail", ""), ("auc", " over the whole run")):
            yield Claim(f"`MMM2`: it leads {text}{when}", AHEAD, study.lead("MMM2", "hibcg", other, kind))
    yield Claim(
        "`MMM2`: its density is at most 15%", (-math.inf, 0.15), study.level("MMM2", "hibcg", "graph_density")
    )
    for map_name, margin in (("battle_36", 0.25), ("3s5z", 0.05), ("1c3s5z", 0.05)):
        yield Claim(
            f"`{map_name}`: it is not behind QMIX", (-margin, math.inf), study.lead(map_name, "hibcg", "qmix")
        )
    standing = study.level("battle_36", "hibcg", "test_return_mean")
    yield Claim("`battle_36`: it beats standing and hitting neighbours, 2.88", (2.88, math.inf), standing)


def page(study: Study) -> str:
    lines = ["# Claims", "", LEGEND]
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
    return f"under {most:g}" if least == -math.inf else f"{least:.3g} to {most:.3g}"
