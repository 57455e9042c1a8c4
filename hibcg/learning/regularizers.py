"""Regularisers in a run: a Gaussian bottleneck Z before the Q head, and a penalty on it."""

import math
from collections.abc import Callable
from typing import Any, ClassVar, Literal, NamedTuple

import torch
from pydantic import BaseModel, Field
from pydantic.fields import FieldInfo
from torch import Tensor, nn

from hibcg.comm import Losses, Update
from hibcg.comm.base import NoOptions
from hibcg.comm.messages import MessageEncoder
from hibcg.envs import Spec
from hibcg.information import CEB, DualKL, Penalty, ShapeProfile

REGULARIZERS = {
    "none": "hibcg.learning.regularizers:Regularizer",
    "std_kl": "hibcg.learning.regularizers:StdKLRegularizer",
    "cond_kl": "hibcg.learning.regularizers:CondKLRegularizer",
    "dual_kl": "hibcg.learning.regularizers:DualKLRegularizer",
    "ceb": "hibcg.learning.regularizers:CEBRegularizer",
    "shape": "hibcg.learning.regularizers:ShapeRegularizer",
}
LATENT_DIM = 16
QUANTILES = 4
type Graph = Callable[[], dict[str, Tensor]]  # computes the update's graph, as `Comm.graph` gives it


class Code(NamedTuple):
    z: Tensor  # [R, W], what the Q head is given
    gaussian: tuple[Tensor, ...] = ()  # the mean and log-variance that it was drawn from


class Regularizer(nn.Module):
    """No bottleneck and no penalty, and the base of those that have them.

    It is built for features of `width`, beside a communication module with `groups` groups.
    """

    Options: ClassVar[type[BaseModel]] = NoOptions

    def __init__(self, spec: Spec, width: int, groups: int, options: Any) -> None:
        super().__init__()
        self.width = width  # of Z

    def forward(self, features: Tensor) -> Code:
        return Code(features)

    def losses(self, code: Code, graph: Graph, update: Update) -> Losses:
        return Losses()


class BottleneckOptions(BaseModel, extra="forbid"):
    latent_dim: int | None = Field(
        None, ge=1, le=4096, description=f"Width of Z. Null is {LATENT_DIM}, or what a simplex needs if more."
    )
    unit: float = Field(
        0.2, ge=1e-3, le=1e3, description="The length in Z that priors and statistics call 1."
    )
    warmup: int = Field(10_000, ge=0, description="Environment steps over which the penalty ramps up.")
    relative: bool = Field(
        True, description="Multiply the penalty by the TD loss, so that one weight suits every environment."
    )
    passive: bool = Field(False, description="Only measure: no gradient reaches the agent. A control.")


class Bottleneck(Regularizer):
    """A subclass gives the `penalty` on Z. It is shown Z's Gaussian in multiples of `unit`."""

    Options: ClassVar[type[BaseModel]] = BottleneckOptions

    def __init__(self, spec: Spec, width: int, groups: int, options: Any, least_width: int = 1) -> None:
        super().__init__(spec, options.latent_dim or max(LATENT_DIM, least_width), groups, options)
        self.options, self.encoder = options, MessageEncoder(width, self.width)

    def forward(self, features: Tensor) -> Code:
        return Code(*self.encoder(features))

    def losses(self, code: Code, graph: Graph, update: Update) -> Losses:
        unit = self.options.unit
        z, mean, log_var = (
            part.detach() if self.options.passive else part for part in (code.z, *code.gaussian)
        )
        code = Code(z, (mean / unit, log_var - 2 * math.log(unit)))
        loss, statistics = self.penalty(code, graph, update)
        if self.options.relative:
            loss = loss * update.td_loss.detach()
        return Losses(
            {"loss_regularizer": update.warmth(self.options.warmup) * loss},
            {f"regularizer_{name}": value for name, value in statistics.items()},
        )

    def penalty(self, code: Code, graph: Graph, update: Update) -> Penalty:
        raise NotImplementedError


class LabelOptions(BottleneckOptions):
    partition: Literal["action", "kind", "group", "return"] = Field(
        "action",
        description="The label: the target network's greedy action, that action's kind, the agent's group, "
        "or the quartile of the TD target.",
    )


class Labelled(Bottleneck):
    """A penalty on Z given a label, from a `module` built as `module(dim, classes, **options)`."""

    module: ClassVar[Any]

    def __init__(self, spec: Spec, width: int, groups: int, options: Any) -> None:
        counts = {"action": spec.n_actions, "kind": len(spec.kind_starts) + 1, "group": groups}
        if (classes := counts.get(options.partition, QUANTILES)) < 2:
            raise ValueError(
                f"partition={options.partition} needs at least two {options.partition}s, which this "
                "environment and method don't have: choose another partition"
            )
        super().__init__(spec, width, groups, options, least_width=classes - 1)
        self.kind_starts = spec.kind_starts
        self.criterion = self.module(self.width, classes, **_own(self.module, options))

    def penalty(self, code: Code, graph: Graph, update: Update) -> Penalty:
        return self.criterion(*code.gaussian, self.labels(graph, update))

    @torch.no_grad()
    def labels(self, graph: Graph, update: Update) -> Tensor:
        """[R]"""
        layout, action = update.layout, update.best_action
        match self.options.partition:
            case "kind":
                return torch.bucketize(action, action.new_tensor(self.kind_starts), right=True)
            case "group":
                return layout.to_rows(graph()["groups"])
            case "return":
                returns = layout.pack(update.returns.expand(layout.shape))
                ranks = torch.searchsorted(returns.sort().values, returns)  # ties share the lowest
                return ranks * QUANTILES // len(returns)
        return action


def _default(options: type[BaseModel], key: str, value: float) -> Any:
    """An option of a module, with the default that suits a TD loss."""
    return FieldInfo.merge_field_infos(options.model_fields[key], default=value)


def _own(module: Any, options: BaseModel) -> dict[str, Any]:
    return options.model_dump(include=set(module.Options.model_fields))


class DualKLRegularizer(Labelled):
    class Options(DualKL.Options, LabelOptions):
        beta_std: float = _default(DualKL.Options, "beta_std", 5e-4)
        beta_cond: float = _default(DualKL.Options, "beta_cond", 4.5e-3)

    module = DualKL


class StdKLRegularizer(DualKLRegularizer):
    class Options(DualKLRegularizer.Options):
        beta_std: float = _default(DualKL.Options, "beta_std", 5e-3)
        beta_cond: float = _default(DualKL.Options, "beta_cond", 0.0)


class CondKLRegularizer(DualKLRegularizer):
    class Options(DualKLRegularizer.Options):
        beta_std: float = _default(DualKL.Options, "beta_std", 0.0)
        beta_cond: float = _default(DualKL.Options, "beta_cond", 5e-3)


class CEBRegularizer(Labelled):
    class Options(CEB.Options, LabelOptions):
        weight: float = _default(CEB.Options, "weight", 5e-3)
        max_rows: int | None = _default(CEB.Options, "max_rows", 512)

    module = CEB


class ShapeRegularizer(Bottleneck):
    """X and Y are the codes of two agents joined by an edge, or of any two if there are no edges."""

    class Options(ShapeProfile.Options, BottleneckOptions):
        weight: float = _default(ShapeProfile.Options, "weight", 0.01)
        inputs: Literal["continuous"] = Field("continuous", description="Codes are embeddings.")

    def __init__(self, spec: Spec, width: int, groups: int, options: Options) -> None:
        super().__init__(spec, width, groups, options)
        self.criterion = ShapeProfile(self.width, self.width, **_own(ShapeProfile, options))

    def penalty(self, code: Code, graph: Graph, update: Update) -> Penalty:
        layout = update.layout
        with torch.no_grad():
            edges = graph().get("adjacency", layout.pairs[:, None]).amax(1)
        frame, receiver, sender = (edges if edges.any() else layout.pairs).nonzero().T
        drawn = torch.randperm(len(frame), device=frame.device)[: self.options.max_rows]
        rows = layout.to_frames(torch.arange(len(code.z), device=frame.device))
        return self.criterion(*(code.z[rows[frame[drawn], agent[drawn]]] for agent in (receiver, sender)))
