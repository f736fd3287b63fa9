"""The device and dtype: their choice, their memory and their overflows."""

import ctypes
import gc
import platform
from contextlib import suppress

import psutil
import torch
from torch import Tensor

from prunescope.core.errors import InputError, one_line, unknown

_DTYPES = {"float32": torch.float32, "bfloat16": torch.bfloat16, "float16": torch.float16}
_INSTRUCTIONS = {"bf16": ("avx512_bf16", "amx_bf16"), "int8": ("avx512_vnni",)}


def choose_device(name: str | torch.device | None = None) -> torch.device:
    if name is None or name == "auto":
        accelerator = torch.accelerator.current_accelerator(check_available=True)
        return accelerator or torch.device("cpu")
    try:
        device = torch.device(name)
        torch.zeros(1, device=device).item()
    except Exception as error:  # each missing backend fails with an error type of its own
        raise InputError(f"Cannot use the device {name!r}: {one_line(error)}.") from error
    return device


def choose_dtype(device: torch.device, name: str | torch.dtype | None = None) -> torch.dtype:
    return named_dtype(name) or default_dtype(device)


def named_dtype(name: str | torch.dtype | None) -> torch.dtype | None:
    if name is None or name == "auto":
        return None
    if (plain := str(name).removeprefix("torch.")) not in _DTYPES:
        raise unknown("dtype", name, _DTYPES)
    return _DTYPES[plain]


def default_dtype(device: torch.device, *, fits_float16: bool = True) -> torch.dtype:
    """The device's fastest dtype, or a wider one for a model whose values outgrow float16."""
    if (dtype := _fastest_dtype(device)) != torch.float16 or fits_float16:
        return dtype
    try:
        one = torch.ones(1, 1, dtype=torch.bfloat16, device=device)
        (one @ one).item()
    except Exception:  # each backend that lacks it fails with an error type of its own
        return torch.float32
    return torch.bfloat16


def _fastest_dtype(device: torch.device) -> torch.dtype:
    """Half precision on an accelerator. On a CPU it is opt-in, as most run it far slower."""
    if device.type == "cpu":
        return torch.float32
    native = device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.bfloat16 if native else torch.float16


def default_frames(device: torch.device) -> int:
    return 12 if device.type == "cpu" else 32


def crops_at_once(device: torch.device) -> int:
    """One crop already fills a CPU. On an accelerator, launches would take most of the time."""
    return 1 if device.type == "cpu" else 16


def fast_precision(device: torch.device, dtype: torch.dtype) -> str | None:
    """``bf16`` or ``int8``, if this CPU has instructions for it. Without them, either is slower."""
    found = torch.cpu.get_capabilities() if (device.type, dtype) == ("cpu", torch.float32) else {}
    able = (name for name, flags in _INSTRUCTIONS.items() if any(map(found.get, flags)))
    return next(able, None)


def free_memory(device: torch.device) -> int:
    if device.type not in ("cpu", "mps"):  # a Mac's GPU shares the host's memory
        with suppress(RuntimeError):  # and so do the integrated ones that cannot tell
            return torch.accelerator.get_memory_info(device)[0]
    return int(psutil.virtual_memory().available)


def synchronise(device: torch.device) -> None:
    """Wait for queued work, without which a timer would measure only its launch."""
    if device.type != "cpu":
        torch.accelerator.synchronize(device)


def release_memory() -> None:
    """Hand what is no longer used back to the system. Allocators keep it until they are asked."""
    gc.collect()
    for backend in (torch.cuda, torch.xpu):
        if backend.is_initialized():
            backend.empty_cache()
    trim_heap()


def trim_heap() -> None:
    """Hand back the gaps that large, short-lived tensors leave between small, lasting ones."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def all_finite(*tensors: Tensor) -> bool:
    """Whether no value overflowed. It waits for the device, so ask only once a pass."""
    # The extremes carry any NaN, and are found far sooner than a flag for each value.
    ends = [end.float() for tensor in tensors if tensor.numel() for end in tensor.aminmax()]
    return not ends or bool(torch.stack(ends).isfinite().all())


def require_finite(*tensors: Tensor, dtype: torch.dtype, precision: str | None) -> None:
    """Refuse overflowed values, naming the model's ``dtype`` or the encoder's ``precision``."""
    if all_finite(*tensors):
        return
    remedies = [f"drop {precision} from the encoder"] if precision else []
    if dtype == torch.float32:
        remedies.append("check its weights for damage, as float32 is already the widest dtype")
    else:
        wider = "bfloat16 or float32" if dtype == torch.float16 else "float32"
        remedies.append(f"use a wider dtype, such as {wider}")
    remedy = ", or ".join(remedies).capitalize()
    raise InputError(f"The model's values overflowed to NaN or infinity. {remedy}.")
