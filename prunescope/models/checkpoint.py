"""Finds or downloads a checkpoint, and opens it as its family."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import torch
import transformers
from transformers.models.auto.modeling_auto import MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES

from prunescope.core.errors import InputError, one_line
from prunescope.core.hardware import default_dtype, free_memory
from prunescope.core.progress import CancelledError, Progress
from prunescope.models.family import Family
from prunescope.models.fingerprint import Fingerprint
from prunescope.models.hub import snapshot_of
from prunescope.models.linears import with_fastest_kernels
from prunescope.models.llava import Llava, LlavaNext, LlavaOnevision
from prunescope.models.qwen import Qwen
from prunescope.models.square import Gemma3, SmolVlm

TESTED: dict[str, type[Family]] = {
    "smolvlm": SmolVlm,
    "llava": Llava,
    "llava_next": LlavaNext,
    "llava_onevision": LlavaOnevision,
    "qwen2_vl": Qwen,
    "qwen2_5_vl": Qwen,
    "qwen3_vl": Qwen,
    "gemma3": Gemma3,
    "idefics3": SmolVlm,
    "internvl": Family,
    "qwen3_5": Qwen,
    "qwen3_5_moe": Qwen,
    "gemma4": Family,
    "lfm2_vl": Family,
    "llava_onevision1_5": Family,
    "paddleocr_vl": Family,
    "mistral3": Family,
    "minicpmv4_6": Family,
}
"""By the ``model_type`` in a checkpoint's config. Any other is checked when it is first loaded."""

# Some of those can be built on any language model, and are tested only on these.
_LANGUAGE_MODELS = "llama", "mistral", "qwen2", "qwen3", "gemma3", "gemma4", "lfm2", "paddleocr"
_OVERFLOW_IN_FLOAT16 = ("gemma3", "gemma4", "qwen2_5_vl")
_LOADER: Any = transformers.AutoModelForImageTextToText


def open_family(
    model: str, device: torch.device, dtype: torch.dtype | None, report: Callable[[Progress], None]
) -> Family:
    """Load a folder or a hub id. No code that comes with a checkpoint is ever run."""
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    with refusing(model):
        checked = partial(_checked_dtype, device, dtype)
        if not (folder := Path(model).expanduser()).is_dir():
            folder = snapshot_of(model, checked, report)
        dtype = checked(folder)
        report(Progress("Loading the model"))
        processor = transformers.AutoProcessor.from_pretrained(folder, trust_remote_code=False)
        weights, loading = _LOADER.from_pretrained(
            folder,
            dtype=dtype,
            device_map=device,
            trust_remote_code=False,
            output_loading_info=True,
        )
        if missing := sorted(loading["missing_keys"]):  # these would be left at random values
            raise ValueError(f"{len(missing)} weights are missing, such as {missing[0]}")
        family = family_of(model, weights.requires_grad_(False), processor, copied=True)
        family.fingerprint = Fingerprint.of(folder)
        return family


def family_of(name: str, model: Any, processor: Any, *, copied: bool) -> Family:
    """A copy has its hooks attached for good. It runs without dropout, and with SDPA if it can."""
    if not getattr(processor, "chat_template", None):
        raise ValueError("it has no chat template; use its instruction-tuned version")
    if model.config.is_encoder_decoder:
        raise ValueError("it is an encoder-decoder, with no visual tokens in its prompt")
    listed = TESTED.get(model.config.model_type)
    own = with_fastest_kernels(model).eval() if copied else model
    family = (listed if listed and listed.fits(model.config) else Family)(own, processor)
    family.name, family.stock = name, model
    language = model.config.get_text_config().model_type
    family.is_tested = listed is type(family) and language.startswith(_LANGUAGE_MODELS)
    if copied:
        own.set_attn_implementation("sdpa" if own._supports_sdpa else "eager")
        family.attach()
    return family


@contextmanager
def refusing(model: str) -> Iterator[None]:
    """Name the model and the cause, as a broken or unknown one can fail anywhere."""
    try:
        yield
    except (InputError, CancelledError):
        raise
    except Exception as error:
        raise InputError(f"Cannot load the model {model!r}: {one_line(error)}.") from error


def _checked_dtype(device: torch.device, dtype: torch.dtype | None, folder: Path) -> torch.dtype:
    """The dtype to load a checkpoint in, if it can be loaded. It needs only the config."""
    if not (file := folder / "config.json").is_file():
        raise ValueError("the folder has no config.json")
    settings = json.loads(file.read_bytes())
    if "mm_vision_tower" in settings:
        raise ValueError("it is in LLaVA's own format; use its conversion under llava-hf/")
    if str(kind := settings.get("model_type")) not in MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES:
        raise ValueError(
            f"its family {kind!r} is not a vision-language model that transformers knows"
        )
    dtype = dtype or default_dtype(device, fits_float16=kind not in _OVERFLOW_IN_FLOAT16)
    # How small a quantised model will be is for its quantiser to know.
    if "quantization_config" not in settings:
        config = transformers.AutoConfig.from_pretrained(folder, trust_remote_code=False)
        with torch.device("meta"):
            needed = _LOADER.from_config(config).num_parameters() * dtype.itemsize
        if needed > (free := free_memory(device)):
            hint = "; bfloat16 would halve that" if dtype == torch.float32 else ""
            sizes = f"{needed / 1e9:.1f} GB, and {device} has {free / 1e9:.1f} GB free"
            raise ValueError(f"its weights need {sizes}{hint}")
    return dtype
