"""Where each token of a long answer was read, by the attention of one pass over it.

Gradients would take a backward pass for each word, which is hours for a page.
"""

import math
from contextlib import suppress
from dataclasses import dataclass

import torch
from torch import Tensor

from prunescope.core.progress import Progress
from prunescope.engine import Execution
from prunescope.engine.cache import Key, PrefillKey
from prunescope.engine.hooks import Prefill, PromptState, Stop, Survivors

_FIRST, _LAST = 0.4, 0.8  # layers, as shares of the depth
_ROWS_AT_ONCE = 256


@dataclass(frozen=True)
class _AttentionKey(Key):
    prefill: PrefillKey
    ids: tuple[int, ...]


def answer_attention(run: Execution) -> Tensor:
    """T x N: the attention that wrote each token, beyond what the whole answer gives on average."""
    ids = run.answer().ids
    return run.context.cached(_AttentionKey(run.key, tuple(ids)), lambda: _attention(run, ids))


def _attention(run: Execution, ids: list[int]) -> Tensor:
    family, prompt, language = run.family, run.prompt, run.family.language
    # The stock model would look for a picture behind a placeholder that it wrote itself.
    inputs = prompt.inputs.followed_by([t * (t not in family.placeholders.values()) for t in ids])
    writing, attending = torch.arange(len(ids)) + len(prompt.ids) - 1, list(language.attentions)
    layers = attending[int(_FIRST * len(attending)) : math.ceil(_LAST * len(attending))]
    total = torch.zeros(len(ids), len(prompt.visual))

    def read(state: PromptState) -> PromptState:
        run.context.pause()
        run.context.monitor.report(
            Progress("Tracing the evidence", state.layer, layers[-1], "layers")
        )
        if state.layer in layers:
            attention = state.attention(language)
            parts = (attention.weights(rows).mean(dim=0) for rows in writing.split(_ROWS_AT_ONCE))
            total.add_(torch.cat([part[:, prompt.visual].cpu() for part in parts]))
        if state.layer == layers[-1]:
            raise Stop
        return state

    survivors = Survivors(torch.arange(len(inputs.ids)), prompt.visual)
    with run.context.step("decode"), suppress(Stop), Prefill(language, [survivors], read).running():
        family.forward(inputs, use_cache=False)
    # Some tokens draw attention whatever is being written.
    return (total - total.mean(dim=0)).relu()
