"""What a method is: a frozen dataclass whose fields are its knobs."""

import inspect
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import ClassVar, get_args

import torch
from torch import Tensor

from prunescope.core.errors import InputError, unknown
from prunescope.core.layout import Box, MediaKind
from prunescope.core.recipe import KnobValue
from prunescope.core.selection import Ranking, Selection
from prunescope.methods.framework.signals import Signal, Signals


@dataclass(frozen=True)
class Serving:
    """What a method declares about a serving engine that ships it."""

    engine: str
    flags: str
    """With the share removed as {rate}, or as a whole {percent}, and any knob by its name."""
    families: str
    note: str
    rounds_up: bool = False
    """Whether the engine rounds the count that it keeps up, and not down."""
    knobs: Mapping[str, KnobValue] = field(default_factory=dict)
    """Those with which our method picks as the engine does."""


@dataclass(frozen=True)
class Method(ABC):
    """A way to cut the visual tokens that the language model reads down to a budget."""

    name: ClassVar[str]
    title: ClassVar[str]
    summary: ClassVar[str]
    source: ClassVar[str] = "A plug-in."
    """What the method follows."""
    departures: ClassVar[str] = ""
    """Where it differs from that."""
    fallback: ClassVar[str] = ""
    """What stands in for a CLS token or a text tower, if the original needs one."""
    paper: ClassVar[str | None] = None
    revision: ClassVar[int] = 1
    """Raised when a built-in method's picks change, so that stored answers are not reused."""
    serving: ClassVar[Serving | None] = None
    """The serving engine that ships it, if one does."""
    control: ClassVar[bool] = False
    """Whether it is only there for real methods to be compared with."""
    suits: ClassVar[tuple[MediaKind, ...]] = ("image", "video", "volume")
    score_meaning: ClassVar[str] = "the method's score"
    before_encoder: ClassVar[bool] = False
    """Whether it chooses which blocks are encoded at all. A block is the pixels of one token."""
    needs_all_tokens: ClassVar[bool] = False
    """Whether it works on whole grids, and so cannot follow a cut before the encoder."""

    def __init_subclass__(cls) -> None:
        if "name" in vars(cls):
            cls.title = vars(cls).get("title", cls.name)
            cls.summary = vars(cls).get("summary", inspect.cleandoc(cls.__doc__ or ""))

    # These three are properties so that they can depend on knobs. Most methods just assign them.
    @property
    def reads(self) -> tuple[Signal, ...]:
        return ("tokens",)

    @property
    def nested(self) -> bool:
        """Whether the picks at one budget are the first picks at every larger one."""
        return False

    @property
    def exact(self) -> bool:
        """Whether it always delivers the very count that it is asked for."""
        return True

    def cuts(self, depth: int) -> tuple[int, ...]:
        """The layers, out of ``depth``, before which `select` runs: by default the knob `layer`."""
        return (0 if self.before_encoder else getattr(self, "layer", 0),)

    def count_after(self, cut: int, keep: int, total: int) -> int:
        """What is left of ``total`` tokens after one of the `cuts`. The last leaves ``keep``."""
        return keep

    def layer_average(self, keep: int, total: int, depth: int) -> float:
        """The mean count over all layers that asking for ``keep`` is expected to give."""
        counts = [total] * depth
        for cut, layer in enumerate(self.cuts(depth)):
            counts[layer:] = [self.count_after(cut, keep, total)] * (depth - layer)
        return sum(counts) / depth

    def fixed_count(self, total: int) -> int | None:
        """The count kept by a method that takes no budget, or the most, if it is not exact."""
        return None

    def next_glance(self, signals: Signals, keep: int) -> Box | None:
        """A further region to glance at before encoding. Its tokens are taken off ``keep``."""
        return None

    @abstractmethod
    def select(self, signals: Signals, keep: int) -> Selection:
        """Reduce the N tokens to ``keep``, which is the `count_after` this cut."""

    def ranking(self, signals: Signals) -> Ranking:
        """A nested method's order over all N tokens, which serves every budget."""
        everything = self.select(signals, len(signals.layout))
        return Ranking(everything.order or [], everything.scores)


@dataclass(frozen=True)
class ScoringMethod(Method):
    """Keeps the tokens that score highest."""

    @property
    def nested(self) -> bool:
        return type(self).cuts is Method.cuts  # a later cut depends on what the earlier ones left

    @abstractmethod
    def score(self, signals: Signals) -> Tensor:
        """One number for each of the N tokens."""

    def select(self, signals: Signals, keep: int) -> Selection:
        returned, total = self.score(signals), len(signals.ids)
        scores = None if returned is None else torch.as_tensor(returned)
        if scores is None or scores.shape != (total,):
            found = "None" if scores is None else f"the shape {tuple(scores.shape)}"
            raise InputError(
                f"The method {self.name} must score each of {total} tokens, so the shape must be "
                f"({total},), but `score` returned {found}."
            )
        return keep_best(scores, keep)


def takes_budget(method: Method) -> bool:
    return type(method).fixed_count is Method.fixed_count


def provenance(method: type[Method]) -> str:
    parts = method.source, method.departures, method.fallback
    return " ".join(str(part) for part in parts if part)


def best_first(scores: Tensor) -> Tensor:
    """Indices by falling score along the last axis. A tie goes to the lowest index."""
    return scores.argsort(descending=True, stable=True)


def keep_best(scores: Tensor, keep: int) -> Selection:
    order, values = best_first(scores)[:keep].tolist(), [float(s) for s in scores.tolist()]
    return Selection.keeping(order, len(scores), ordered=True, scores=values)


@dataclass(frozen=True)
class Reader(Method):
    """Keeps every token, and is only there to be given signals."""

    name = "signals"

    names: tuple[Signal, ...]
    layer: int

    def __post_init__(self) -> None:
        for name in self.names:
            if name not in (known := [one for one in get_args(Signal) if one != "smaller_input"]):
                raise unknown("signal", name, known)

    @property
    def reads(self) -> tuple[Signal, ...]:
        return self.names

    def select(self, signals: Signals, keep: int) -> Selection:
        return Selection.keeping(range(len(signals.ids)), len(signals.ids))
