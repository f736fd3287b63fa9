"""DIVE's selection against the plain loop: 576 tokens of width 4,096, with 64 kept.

An argument names the device.
"""

import sys
from functools import partial

import torch
from torch import Tensor
from torch.nn.functional import normalize

from benchmarks.ratios import milliseconds, spread
from prunescope.core.hardware import choose_device
from prunescope.engine.model import describe
from prunescope.methods.dive import evidence_order

_TOKENS, _WIDTH, _TEXT, _KEEP, _ROUNDS = 576, 4096, 40, 64, 7


def inputs(seed: int, device: torch.device) -> tuple[Tensor, Tensor, int]:
    torch.manual_seed(seed)
    rows = (torch.randn(_TOKENS + _TEXT, _WIDTH) + 0.5 * torch.randn(_WIDTH)).to(device)
    return rows[:_TOKENS], rows[_TOKENS:], _KEEP


def plain_order(visual: Tensor, prompt: Tensor, keep: int) -> list[int]:
    """The definition, on whole matrices of explicit residuals."""
    visual, prompt = normalize(visual, dim=1), normalize(prompt, dim=1)
    free, picks = torch.ones_like(visual[:, 0], dtype=torch.bool), []
    for _ in range(keep):
        length = visual.norm(dim=1)
        match = (visual @ prompt.T).relu().topk(3, dim=1).values.mean(dim=1) / length
        phi = (match - match[free].min()) / (match[free].max() - match[free].min())
        picks.append(int(((1.5 * phi).exp() * length**2).where(free, -1).argmax()))
        free[picks[-1]] = False
        direction = visual[picks[-1]] / length[picks[-1]]
        visual = visual - 0.8 * (visual @ direction).relu()[:, None] * direction
        prompt = prompt - 0.8 * (prompt @ direction).relu()[:, None] * direction
    return picks


def own_order(visual: Tensor, prompt: Tensor, keep: int) -> list[int]:
    return evidence_order(visual, prompt, keep).tolist()


@torch.inference_mode()
def main() -> None:
    device, same, times = choose_device(*sys.argv[1:]), 0, []
    for seed in range(_ROUNDS):
        plain, own = (partial(order, *inputs(seed, device)) for order in (plain_order, own_order))
        same += plain() == own()  # and the warm-up
        times.append((milliseconds(plain), milliseconds(own)))
    print(describe(device, torch.float32))
    print("Plain loop: {} ms. Ours: {} ms.".format(*map(spread, zip(*times, strict=True))))
    print(f"{spread([a / b for a, b in times])} times faster; same picks in {same} of {_ROUNDS}.")


if __name__ == "__main__":
    main()
