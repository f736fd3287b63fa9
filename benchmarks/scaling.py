"""Each method's time and memory on 1,000 and 10,000 synthetic tokens, with 256 kept."""

import os
from functools import partial
from statistics import median

import psutil
import torch

from benchmarks.measuring import milliseconds, peak_memory
from prunescope.core.hardware import release_memory
from prunescope.core.layout import Tile, TokenLayout
from prunescope.methods.framework.base import Method
from prunescope.methods.framework.registry import built_in_methods
from prunescope.methods.framework.signals import Signal, Signals
from prunescope.methods.qvs import QvsScorer, place_facts

_SIZES, _KEEP, _SIDE, _WIDTH, _TEXT = (1_000, 10_000), 256, 10, 576, 16
_PATIENCE_MS = 3000  # past which one run is enough


def synthetic(total: int) -> Signals:
    """Slices of 100 tokens, each a little changed from the one before."""
    torch.manual_seed(0)
    slices = total // _SIDE**2
    tiles = tuple(Tile(at, (0, 0, 100, 100), _SIDE, _SIDE) for at in range(slices))
    layout = TokenLayout("volume", tiles, (5, 1, 1))
    steps = 0.3 * torch.randn(slices, _SIDE**2, _WIDTH)
    tokens = (torch.randn(_SIDE**2, _WIDTH) + steps.cumsum(dim=0)).flatten(0, 1)
    rows: list[Signal] = ["tokens", "normed_tokens", "input_tokens", "features", "pooled_features"]
    rows += ["token_keys"]
    texts: list[Signal] = ["normed_prompt", "input_prompt", "question", "input_text", "prompt_keys"]
    scores: list[Signal] = ["encoder_attention", "saliency", "last_attention", "next_attention"]
    tensors = dict.fromkeys(rows, tokens) | dict.fromkeys(texts, torch.randn(_TEXT, _WIDTH))
    tensors |= dict.fromkeys(scores, torch.rand(total))
    tensors["encoder_keys"] = torch.randn(total, 64)
    tensors["prompt_attention"] = torch.rand(_TEXT, total)
    tensors["pixels"] = steps[:, 0].cumsum(dim=0)
    return Signals(layout, tensors)


def _select(method: Method, signals: Signals, scorer: QvsScorer) -> None:
    if "trained_saliency" in method.reads:
        scores = scorer(signals["tokens"], signals["question"], place_facts(signals.layout))
        signals = Signals(signals.layout, {"trained_saliency": scores})
    method.select(signals, _KEEP)


def _measured(method: Method, signals: Signals) -> tuple[float, float]:
    work = partial(_select, method, signals, QvsScorer(_WIDTH).eval())
    release_memory()
    idle = psutil.Process().memory_info().rss
    with peak_memory(os.getpid()) as peak:
        first = milliseconds(work)
    megabytes = max(0, max(peak.bytes, psutil.Process().memory_info().rss) - idle) / 1e6
    times = [first] if first > _PATIENCE_MS else [milliseconds(work) for _ in range(3)]
    return median(times), megabytes


@torch.inference_mode()
def main() -> None:
    small, large = map(synthetic, _SIZES)
    print("| Method | ms | ms | Ratio | MB | MB |")
    for name, kind in built_in_methods().items():
        if (method := kind()).fixed_count(1) is None and "smaller_input" not in method.reads:
            (short, little), (long, much) = _measured(method, small), _measured(method, large)
            figures = f"{short:.1f} | {long:,.0f} | {long / short:.0f} | {little:.0f} | {much:,.0f}"
            print(f"| `{name}` | {figures} |", flush=True)


if __name__ == "__main__":
    main()
