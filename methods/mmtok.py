"""MMTok: cover both the question's words and the other visual tokens."""

from dataclasses import dataclass

import torch
from torch.nn.functional import normalize

from prunescope.methods.framework.knobs import knob
from prunescope.methods.framework.signals import Signals
from prunescope.methods.framework.similarity import Gains, GreedyMethod, coverage_gains


@dataclass(frozen=True)
class MmTok(GreedyMethod):
    name = "mmtok"
    title = "MMTok"
    summary = "Picks the token that adds most coverage of the question's words and of the input."
    source = "Follows the authors' Qwen2.5-VL port."
    departures = 'The question is used as typed, with no "Question:" before it.'
    paper = "https://github.com/Ironieser/MMTok"
    reads = ("tokens", "pooled_features", "question")

    visual_weight: float = knob(0.5, "Covering the input against the question (alpha).", (0, 4))
    text_temperature: float = knob(0.01, "How sharply a word picks out tokens.", (0.005, 1))
    visual_temperature: float = knob(0.2, "How sharply a token picks out others.", (0.005, 1))

    def gains(self, signals: Signals) -> list[Gains]:
        words, tokens, features = (
            normalize(signals[name], dim=1) for name in ("question", "tokens", "pooled_features")
        )
        text = (words @ tokens.T / self.text_temperature).softmax(dim=1) / len(words)
        visual = (features @ features.T).div_(self.visual_temperature).softmax(dim=1)
        return [coverage_gains(torch.cat([text, visual.mul_(self.visual_weight / len(tokens))]))]
