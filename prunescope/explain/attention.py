"""Where each token of a long answer was read, by the attention of one pass over it.

Gradients would take a backward pass for each word, which is hours for a page.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from prunescope.core.progress import Progress
from prunescope.engine import Execution
from prunescope.engine.cache import Key, PrefillKey
from prunescope.engine.glances import middle_attention


@dataclass(frozen=True)
class _AttentionKey(Key):
    prefill: PrefillKey
    ids: tuple[int, ...]


def answer_attention(run: Execution) -> Tensor:
    """T x N: the attention that wrote each token, beyond what the whole answer gives on average."""
    ids = run.answer().ids
    return run.context.cached(_AttentionKey(run.key, tuple(ids)), lambda: _attention(run, ids))


def _attention(run: Execution, ids: list[int]) -> Tensor:
    prompt, placeholders = run.prompt, run.family.placeholders.values()
    # The stock model would look for a picture behind a placeholder that it wrote itself.
    inputs = prompt.inputs.followed_by([token * (token not in placeholders) for token in ids])
    run.context.monitor.report(Progress("Tracing the evidence"))
    with run.context.step("decode"):
        found = middle_attention(run.vision, inputs, torch.arange(len(ids)) + len(prompt.ids) - 1)
    # Some tokens draw attention whatever is being written.
    return (found - found.mean(dim=0)).relu()
