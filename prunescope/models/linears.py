"""The linear layers of stock modules: their arithmetic, and copies that multiply in another way."""

import copy
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from prunescope.core.matmul import linear

_Forward = Callable[[Tensor], Tensor]


def with_fastest_kernels(module: nn.Module) -> Any:
    """A copy with hooks, modes and configs of its own. Its results differ only by rounding."""
    return _copied(module, lambda layer: partial(linear, weight=layer.weight, bias=layer.bias), {})


def in_int8(module: nn.Module) -> Any:
    """A copy for a CPU with dot-product instructions. The weights are rounded here, once."""

    def rounded(layer: nn.Linear) -> _Forward:
        return partial(_int8_linear, *_rounded(layer.weight.detach()), layer.bias)

    return _copied(module, rounded, {})


def _copied(module: nn.Module, forward_of: Callable[[Any], _Forward], memo: dict[int, Any]) -> Any:
    own: Any = copy.copy(module)
    for name, value in vars(module).items():
        if name == "config":
            own.config = copy.deepcopy(value, memo)
        elif "hooks" in name:
            vars(own)[name] = copy.copy(value)
    own._modules = {
        name: None if child is None else _copied(child, forward_of, memo)
        for name, child in module._modules.items()
    }
    # A ``forward`` that was set on the module would still call the original's children.
    if hasattr(own, "_hf_hook"):
        own._old_forward = partial(type(own).forward, own)
        own.forward = partial(own.forward.func, own)
    elif type(own) is nn.Linear:  # a quantised layer is a subclass, with a forward of its own
        vars(own)["forward"] = forward_of(own)
    elif own._modules:
        vars(own).pop("forward", None)
    return own


def _int8_linear(weight: Tensor, steps: Tensor, bias: Tensor | None, values: Tensor) -> Tensor:
    rows, row_steps = _rounded(values.reshape(-1, values.shape[-1]))
    result = torch._int_mm(rows, weight.T).float().mul_(row_steps).mul_(steps.T)
    result = result if bias is None else result.add_(bias)
    return result.view(*values.shape[:-1], -1).to(values.dtype)


def _rounded(rows: Tensor) -> tuple[Tensor, Tensor]:
    """Each row has a step of its own, so that one outlying patch does not coarsen the others."""
    largest = torch.maximum(rows.amax(dim=1, keepdim=True), -rows.amin(dim=1, keepdim=True))
    steps = largest.float().clamp_min(1e-12) / 127
    return (rows / steps).round_().to(torch.int8), steps


def flops_of(block: Any, length: int, width: int, active_experts: int | None = None) -> int:
    """An estimate for one pass of a block that attends at ``width``, as in docs/terms.md."""
    return 2 * length * _weights_in(block, active_experts) + 4 * length**2 * width


def _weights_in(module: Any, active_experts: int | None) -> int:
    """By the shapes of linear layers, since quantised weights are stored packed."""
    if active_experts and type(module).__name__.endswith("Experts"):
        return active_experts * sum(weight[0].numel() for weight in module.parameters())
    # An adapter such as LoRA states the shape of the layer that it wraps, so look inside first.
    inner = sum(_weights_in(child, active_experts) for child in module.children())
    return inner or getattr(module, "in_features", 0) * getattr(module, "out_features", 0)
