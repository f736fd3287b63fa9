"""DART: keep a few pivots, and the tokens that duplicate them least."""

import math
from dataclasses import dataclass, replace

import torch
from torch import Tensor
from torch.nn.functional import normalize

from prunescope.core.selection import Roles, Selection
from prunescope.methods.framework.base import Method, Serving, best_first
from prunescope.methods.framework.knobs import choice_knob, knob, layer_knob
from prunescope.methods.framework.selection import divide
from prunescope.methods.framework.signals import Signal, Signals


@dataclass(frozen=True)
class Dart(Method):
    name = "dart"
    title = "DART"
    summary = (
        "Takes the visual and text tokens with the largest keys as pivots, and for each pivot "
        "keeps the tokens that are least like it."
    )
    source = "Follows the authors' code. The edge_llm preset follows TensorRT Edge-LLM's variant."
    departures = (
        "The order of the pivots and their counts are Edge-LLM's, so the budget is met exactly. "
        "That preset takes a tile for each run of visual tokens, and prunes however few there are."
    )
    paper = "https://arxiv.org/abs/2502.11494"
    serving = Serving(
        engine="TensorRT Edge-LLM",
        flags=(
            "--visualPrune --visualPruneAlgo dart --dartReductionRatio {rate} "
            "--dartPivotImageTokens {visual_pivots} --dartPivotTextTokens {text_pivots}"
        ),
        families="Qwen2.5-VL and Qwen3-VL",
        note="Its llm_inference prunes each run of visual tokens alone, and rounds each count up.",
        rounds_up=True,
        knobs={"preset": "edge_llm"},
    )
    score_meaning = "L1 norm of its key"

    preset: str = choice_knob(
        "edge_llm works on the input embeddings, before layer 0 and tile by tile.",
        "paper",
        "edge_llm",
    )
    layer: int = layer_knob(2, lowest=1)
    visual_pivots: int = knob(4, "How many visual tokens are pivots. They are kept.", (1, 64))
    text_pivots: int = knob(4, "How many text tokens are pivots.", (0, 64))

    @property
    def reads(self) -> tuple[Signal, ...]:
        if self.preset == "edge_llm":
            return ("input_tokens", "input_text")
        return ("normed_tokens", "normed_prompt", "token_keys", "prompt_keys")

    def cuts(self, depth: int) -> tuple[int, ...]:
        return (0 if self.preset == "edge_llm" else self.layer,)

    def select(self, signals: Signals, keep: int) -> Selection:
        if self.preset == "edge_llm":
            states = keys = signals["input_tokens"]
            text = text_keys = signals["input_text"]
            groups = signals.layout.token_ranges
        else:
            states, keys = signals["normed_tokens"], signals["token_keys"]
            text, text_keys = signals["normed_prompt"], signals["prompt_keys"]
            groups = [range(len(states))]
        norms = keys.abs().sum(dim=1)
        words = text[best_first(text_keys.abs().sum(dim=1))[: self.text_pivots]]

        pivots, others = list[int](), list[int]()
        for group, share in zip(groups, divide(keep, list(map(len, groups))), strict=True):
            own = slice(group.start, group.stop)
            first = best_first(norms[own])[: min(self.visual_pivots, share)]
            cosine = normalize(torch.cat([states[own][first], words])) @ normalize(states[own]).T
            pivots += [group[at] for at in first.tolist()]
            others += [group[at] for at in _least_like(cosine, first.tolist(), share)]
        selection = Selection.keeping(pivots + others, len(states), scores=norms.tolist())
        return replace(selection, annotations=(Roles(sorted(pivots), sorted(others)),))


def _least_like(cosine: Tensor, kept: list[int], keep: int) -> list[int]:
    """What fills ``kept`` up to ``keep``. Each row is a pivot, and takes an even part in turn."""
    taken = set(kept)
    for turn, ranked in enumerate(best_first(-cosine)[:, :keep].tolist()):
        count = math.ceil((keep - len(taken)) / (len(cosine) - turn))
        taken.update([token for token in ranked if token not in taken][:count])
    return list(taken.difference(kept))
