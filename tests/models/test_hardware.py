"""Accelerators, of which there are none here, so what they would say is mocked."""

from pathlib import Path
from unittest.mock import Mock

import pytest
import torch
from safetensors.torch import load_file, save_file

import prunescope as ps
from prunescope.app.page.server.models import ModelHost
from prunescope.core import hardware
from prunescope.core.errors import out_of_memory
from prunescope.engine import Engine
from prunescope.engine.model import describe
from scripts.tiny import save_tiny


@pytest.fixture
def without_bfloat16(monkeypatch):
    """The CPU takes float16 by default, as a Mac or an older GPU does."""
    monkeypatch.setattr(hardware, "_fastest_dtype", lambda _: torch.float16)


@pytest.mark.usefixtures("without_bfloat16")
def test_gemma_is_never_put_in_float16_unless_asked(tmp_path):
    model = str(save_tiny("gemma3", tmp_path))
    tensors = load_file(file := Path(model, "model.safetensors"))
    for name in (name for name in tensors if "post_feedforward_layernorm" in name):
        tensors[name] *= 3e4  # as in the real model, the sum outgrows float16 and no weight does
    save_file(tensors, file, {"format": "pt"})
    on_the_page = ModelHost([model], "cpu").load(model).result()
    for engine in (Engine.open(model, "cpu"), on_the_page):
        assert engine.model.hardware.dtype == "bfloat16"
    with pytest.raises(ps.InputError, match=r"overflowed.*bfloat16 or float32"):
        Engine.open(model, "cpu", "float16")


@pytest.mark.usefixtures("without_bfloat16")
@pytest.mark.parametrize(("name", "dtype"), [("llava", "float16"), ("qwen2_5_vl", "bfloat16")])
def test_the_default_dtype_follows_the_family(tmp_path, name, dtype):
    assert Engine.open(str(save_tiny(name, tmp_path)), "cpu").model.hardware.dtype == dtype


def test_a_device_that_cannot_compute_in_bfloat16_takes_float32(monkeypatch):
    monkeypatch.setattr(torch, "ones", Mock(side_effect=TypeError("BFloat16 is not supported")))
    assert hardware.default_dtype(torch.device("mps")) == torch.float16
    assert hardware.default_dtype(torch.device("mps"), fits_float16=False) == torch.float32


@pytest.mark.parametrize("kind", ["cuda", "xpu"])
def test_a_gpu_gives_its_own_memory_and_name(monkeypatch, kind):
    device = torch.device(kind, 1)
    monkeypatch.setattr(torch.accelerator, "get_memory_info", {device: (7, 16)}.get)
    monkeypatch.setattr(getattr(torch, kind), "get_device_name", {device: "A GPU"}.get)
    assert hardware.free_memory(device) == 7
    assert describe(device, torch.float16).name == "A GPU"


def test_a_gpu_that_cannot_tell_its_memory_shares_the_hosts(monkeypatch):
    monkeypatch.setattr(torch.accelerator, "get_memory_info", Mock(side_effect=RuntimeError))
    monkeypatch.setattr("psutil.virtual_memory", lambda: Mock(available=5))
    assert hardware.free_memory(torch.device("xpu")) == 5


@pytest.mark.parametrize(
    "words",
    [
        "Invalid buffer size: 18.00 GB",
        "MPS backend out of memory (MPS allocated: 17.9 GB)",
        "Native API failed. Native API returns: 39 (UR_RESULT_ERROR_OUT_OF_DEVICE_MEMORY)",
        "CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`",
    ],
)
def test_each_device_has_its_words_for_running_out_of_memory(words):
    assert out_of_memory(RuntimeError(words))
    assert not out_of_memory(RuntimeError("Invalid shape"))
