"""Finds or downloads a checkpoint, and opens it with the adapter for its family."""

import io
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
import transformers
from huggingface_hub import errors as hub_errors
from huggingface_hub import hf_hub_download, snapshot_download
from tqdm import tqdm

from prunescope.errors import InputError, one_line
from prunescope.models.adapter import Adapter
from prunescope.models.smolvlm import SmolVlm
from prunescope.progress import Progress

_ADAPTERS: dict[str, type[Adapter]] = {"smolvlm": SmolVlm}
_NEEDED_FILES = ["*.json", "*.jinja", "*.model", "*.safetensors", "*.txt"]


def open_adapter(
    model: str, device: torch.device, dtype: torch.dtype, report: Callable[[Progress], None]
) -> Adapter:
    """``model`` is a folder or a hub id. No code that comes with a checkpoint is ever run."""
    try:
        folder = Path(model).expanduser()
        if not folder.is_dir():
            folder = _download(model, report)
        adapter = _adapter_for(folder / "config.json", model)
        report(Progress("Loading the model"))
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        processor = transformers.AutoProcessor.from_pretrained(folder, trust_remote_code=False)
        loader: Any = transformers.AutoModelForImageTextToText
        weights, loading = loader.from_pretrained(
            folder,
            dtype=dtype,
            device_map=device,
            attn_implementation="sdpa",
            trust_remote_code=False,
            output_loading_info=True,
        )
        if missing := sorted(loading["missing_keys"]):  # these would be left at random values
            raise _refusal(model, f"{len(missing)} weights are missing, such as {missing[0]}")
        return adapter(weights.eval().requires_grad_(False), processor)
    except InputError:
        raise
    except Exception as error:  # a broken checkpoint can fail anywhere in the loaders
        raise _refusal(model, one_line(error)) from error


def _adapter_for(config: Path, model: str) -> type[Adapter]:
    if not config.is_file():
        raise _refusal(model, "the folder has no config.json")
    family = json.loads(config.read_bytes()).get("model_type")
    if family not in _ADAPTERS:
        supported = ", ".join(_ADAPTERS)
        raise _refusal(model, f"its family {family!r} is not supported (supported: {supported})")
    return _ADAPTERS[family]


def _download(model: str, report: Callable[[Progress], None]) -> Path:
    class Reporter(tqdm):  # type: ignore[misc]
        def __init__(self, *args: Any, **options: Any) -> None:
            super().__init__(*args, **options | {"file": io.StringIO(), "disable": False})
            self._counts_files_on_disk = self.unit == "B" and "Reconstruct" in self.desc

        def update(self, n: float = 1) -> None:
            if super().update(n) and self._counts_files_on_disk:
                done, total = round(self.n / 1e6), round(self.total / 1e6)
                report(Progress("Downloading the model", done, total, "MB"))

    try:
        # The family is checked first, so that nobody waits for gigabytes that cannot be used.
        _adapter_for(Path(hf_hub_download(model, "config.json")), model)
        return Path(snapshot_download(model, allow_patterns=_NEEDED_FILES, tqdm_class=Reporter))
    except hub_errors.HFValidationError as error:
        raise _refusal(model, "there is no such folder, and it is not a hub id") from error
    except hub_errors.GatedRepoError as error:
        raise _refusal(model, "it is gated; accept its terms and run `hf auth login`") from error
    except hub_errors.RepositoryNotFoundError as error:
        raise _refusal(model, "there is no such folder, and no such model on the hub") from error
    except hub_errors.LocalEntryNotFoundError as error:
        raise _refusal(
            model, "it is not a folder or cached, and the hub did not send it"
        ) from error


def _refusal(model: str, cause: str) -> InputError:
    return InputError(f"Cannot load the model {model!r}: {cause}.")
