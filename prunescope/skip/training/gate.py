"""A differentiable keep-gate on each visual token."""

from dataclasses import replace

import torch
from torch import Tensor

from prunescope.core.selection import Selection
from prunescope.engine.hooks import Prefill, Survivors
from prunescope.models.family import Family
from prunescope.models.inputs import PromptInputs


def gated_logits(
    family: Family, prompt: PromptInputs, kept: list[int], log_gate: Tensor, count: int
) -> Tensor:
    """The logits of the last ``count`` rows, with a gradient to the gate of each ``kept`` token.

    A gate scales all attention to its token, so that 1 keeps it and 0 is as good as dropping it.
    """
    rows = torch.arange(len(prompt.ids))
    survivors = Survivors(rows, prompt.visual).after(
        Selection.keeping(kept, len(prompt.visual)), "keep"
    )
    bias = log_gate.new_zeros(len(rows)).index_put((survivors.visual,), log_gate)
    with Prefill(family.language, [replace(survivors, bias=bias)]).running():
        logits: Tensor = family.forward(prompt, use_cache=False, logits_to_keep=count).logits
    return logits[0, -count:].float()
