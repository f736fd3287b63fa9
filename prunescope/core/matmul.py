"""A linear layer's matrix multiplication, by whichever kernel is fastest on this CPU.

The kernels differ only in rounding. Their speeds differ by up to two times, and the winner depends
on the processor and the number of rows. So they are timed once, and the choice is kept on disk,
which also makes one machine round alike from run to run.
"""

import hashlib
import json
import time
from bisect import bisect_left
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any

import torch
from torch import Tensor

from prunescope.core.defaults import cache_folder
from prunescope.core.errors import InputError
from prunescope.core.files import make_folder, read_json, write_json

Kernel = Callable[[Tensor, Tensor, Tensor | None], Tensor]
"""R x I rows, an O x I weight and a bias -> R x O."""

_SMALLEST_WEIGHT = 2**16  # below this, the call costs more than the arithmetic
_BANDS, _ROUNDS, _LEAST_GAIN = 16, 5, 1.05
_ROW_LIMITS = (1, 16, 256)
_TIMED_SIZES = ((1, 32), (3, 32), (96, 8), (1024, 2))
"""For each range of rows: the rows and weights to time. Decoding reads its weights from memory,
so its weights must be too many for the processor's cache."""


def linear(values: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`torch.nn.functional.linear`, by the kernel that is fastest here."""
    learns = values.requires_grad or (weight.requires_grad and torch.is_grad_enabled())
    plain = weight.is_cpu and not (learns or torch.is_autocast_enabled("cpu"))
    if not plain or weight.numel() < _SMALLEST_WEIGHT or weight.dtype not in KERNELS:
        return _stock(values, weight, bias)
    rows = values.reshape(-1, values.shape[-1])
    name = fastest(weight.dtype, torch.get_num_threads())[bisect_left(_ROW_LIMITS, len(rows))]
    return KERNELS[weight.dtype][name](rows, weight, bias).view(*values.shape[:-1], len(weight))


@cache
def fastest(dtype: torch.dtype, threads: int) -> list[str]:
    """The name of a kernel for each range of rows."""
    kernels = KERNELS[dtype]
    machine = json.dumps([dict(torch.cpu.get_capabilities()), torch.__version__], sort_keys=True)
    digest = hashlib.sha256(f"{machine} {dtype} {threads}".encode()).hexdigest()[:16]
    path = cache_folder() / f"matmul-{digest}.json"
    with suppress(InputError, TypeError):
        stored: list[str] = read_json(path, "timing")
        if len(stored) == len(_TIMED_SIZES) and all(name in kernels for name in stored):
            return stored
    # In half precision only decoding has a choice, and timing more could take many seconds.
    sizes = _TIMED_SIZES if dtype == torch.float32 else _TIMED_SIZES[:2]
    chosen = [_winner(kernels, dtype, *size) for size in sizes]
    chosen += ["stock"] * (len(_TIMED_SIZES) - len(sizes))
    with suppress(InputError):
        make_folder(path.parent)
        write_json(path, chosen)
    return chosen


def _winner(kernels: dict[str, Kernel], dtype: torch.dtype, rows: int, count: int) -> str:
    values, weights = torch.ones(rows, 768, dtype=dtype), torch.ones(count, 768, 768, dtype=dtype)
    seconds = dict.fromkeys(kernels, float("inf"))
    for _ in range(_ROUNDS):
        for name, kernel in kernels.items():
            start = time.perf_counter()
            for weight in weights:
                kernel(values, weight, None)
            seconds[name] = min(seconds[name], time.perf_counter() - start)
    seconds["stock"] /= _LEAST_GAIN
    return min(seconds, key=seconds.__getitem__)


def _stock(rows: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    return torch.nn.functional.linear(rows, weight, bias)


def _onednn(rows: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    result: Tensor = torch.ops.mkldnn._linear_pointwise(rows, weight, bias, "none", [], "")  # noqa: SLF001
    return result


def _transposed(rows: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    return _biased(weight @ rows.T, bias)


def _banded(rows: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """A batch of bands of the weight. It uses all cores where one row alone would use one."""
    whole = len(weight) - len(weight) % _BANDS
    bands = weight[:whole].unflatten(0, (_BANDS, whole // _BANDS))
    columns = torch.bmm(bands, rows.T.expand(_BANDS, -1, -1)).flatten(0, 1)
    if whole < len(weight):
        columns = torch.cat([columns, weight[whole:] @ rows.T])
    return _biased(columns, bias)


def _without_onednn(rows: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """oneDNN repacks a half-precision weight on every call, which a few rows may not repay."""
    backend: Any = torch.backends.mkldnn
    before, backend.enabled = backend.enabled, False
    try:
        return _stock(rows, weight, bias)
    finally:
        backend.enabled = before


def _biased(columns: Tensor, bias: Tensor | None) -> Tensor:
    rows = columns.T.contiguous()
    return rows if bias is None else rows.add_(bias)


_HALF: dict[str, Kernel] = {"stock": _stock, "without onednn": _without_onednn}
KERNELS: dict[torch.dtype, dict[str, Kernel]] = {
    torch.float32: {"stock": _stock, "transposed": _transposed, "banded": _banded}
    | ({"onednn": _onednn} if torch.backends.mkldnn.is_available() else {}),
    torch.bfloat16: _HALF,
    torch.float16: _HALF,
}
