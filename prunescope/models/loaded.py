"""A model that the caller has loaded: its family, its identity, and whether it changed."""

import json
import re
from collections import defaultdict
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
import transformers
from safetensors import SafetensorError, safe_open
from torch import Tensor

from prunescope.core.defaults import model_name
from prunescope.core.digests import digest_of, tensors_digest
from prunescope.core.errors import InputError
from prunescope.models.checkpoint import family_of, refusing
from prunescope.models.family import Family
from prunescope.models.fingerprint import Fingerprint, config_settings, processor_settings
from prunescope.models.hub import cached_snapshot, weight_files

_PLACE_IN_ITS_PART = re.compile(r"\.\d+\..*|[^.]+$")  # from the number of its layer on, if any


def family_around(model: Any, processor: Any, *, copied: bool) -> Family:
    """The family of a caller's model, or of a copy of it that shares the weights."""
    if not isinstance(model, transformers.PreTrainedModel):
        raise InputError(
            "The model must be a hub id, a folder or a transformers model, "
            f"not {type(model).__name__}."
        )
    name = model_name(model.name_or_path or type(model).__name__)
    with refusing(name):
        if not isinstance(processor, transformers.ProcessorMixin):
            raise ValueError(
                "give its processor too, as processor=AutoProcessor.from_pretrained(...)"
            )
        if not model.can_generate():
            raise ValueError(
                "it has no language-model head; load it with AutoModelForImageTextToText"
            )
        if copied and any(weight.is_meta for weight in model.parameters()):
            raise ValueError(
                "some of its weights are offloaded, which only prunescope.prune can take"
            )
        return family_of(name, model, processor, copied=copied)


def identify(family: Family) -> None:
    """Give it a fingerprint, and a name that tells it from any checkpoint that it is not."""
    model, processor = family.stock, family.processor
    if fingerprint := _checkpoint_fingerprint(model, processor, family.name):
        family.fingerprint = fingerprint  # so its routes and scorer apply
        return
    tensors = dict(model.named_parameters()) | dict(model.named_buffers())
    settings = config_settings(model.config), _text_and_pixels(processor, model)
    family.fingerprint = Fingerprint(digest_of(tensors_digest(tensors), _modules(model), settings))
    family.name += f" (in memory, {family.fingerprint.value[:8]})"


def state_of(model: Any, processor: Any) -> list[object]:
    """Changes when a module, hook or setting is swapped, or a weight is edited, cast or moved."""
    modules = [(id(m), *m._forward_pre_hooks, *m._forward_hooks) for m in model.modules()]
    weights = list(model.parameters())
    # An edit through `.data` leaves a tensor's version alone, so values are summed too.
    versions = [(w.data_ptr(), w.is_inference() or w._version) for w in weights]
    settings = config_settings(model.config), processor_settings(processor)
    stops = str(model.generation_config.eos_token_id)
    return [modules, versions, [_checksum(weight) for weight in weights], settings, stops]


def _checksum(weight: Tensor) -> str:
    """Over all of its bits, at the speed of a sum. The sum of values notices flipped signs."""
    values = weight.detach().contiguous().flatten()
    content = values.view(torch.uint8)
    words, rest = content.tensor_split([len(content) // 8 * 8])
    words = words.clone() if words.storage_offset() % 8 else words
    return repr([words.view(torch.int64).sum().item(), rest.tolist(), values.sum().item()])


def _checkpoint_fingerprint(model: Any, processor: Any, name: str) -> Fingerprint | None:
    """None unless the checkpoint ``name`` is on disk, with this config and all these weights."""
    with suppress(OSError, LookupError, ValueError, SafetensorError):
        folder = Path(name) if Path(name).is_dir() else cached_snapshot(name)
        if folder and _is_built_from(folder, model) and _has_weights_of(folder, model):
            stored, own = Fingerprint.of(folder), _text_and_pixels(processor, model)
            stock = transformers.AutoProcessor.from_pretrained(folder, trust_remote_code=False)
            if own == _text_and_pixels(stock, model, _stock_generation(folder, model)):
                return stored
            return replace(stored, value=digest_of(stored.value, own), checkpoint=stored.value)
    return None


def _vocabulary_of(tokenizer: Any) -> object:
    if not tokenizer.is_fast:
        return sorted(tokenizer.get_vocab().items())
    # Each call leaves its own padding and truncation there.
    rules = json.loads(tokenizer.backend_tokenizer.to_str()) | {"padding": 0, "truncation": 0}
    return json.dumps(rules, sort_keys=True)


def _text_and_pixels(processor: Any, model: Any, generation: Any = None) -> str:
    stops = (generation or model.generation_config).eos_token_id
    return digest_of(processor_settings(processor), _vocabulary_of(processor.tokenizer), stops)


def _stock_generation(folder: Path, model: Any) -> Any:
    if (folder / "generation_config.json").is_file():
        return transformers.GenerationConfig.from_pretrained(folder)
    return transformers.GenerationConfig.from_model_config(model.config)


def _modules(model: Any) -> list[tuple[str, str]]:
    return [(name, type(module).__name__) for name, module in model.named_modules() if name]


def _is_built_from(folder: Path, model: Any) -> bool:
    config = transformers.AutoConfig.from_pretrained(folder, trust_remote_code=False)
    loader: Any = transformers.AutoModelForImageTextToText
    with torch.device("meta"):
        stock = loader.from_config(config)
    same_config = config_settings(stock.config) == config_settings(model.config)
    return same_config and _modules(stock) == _modules(model)


def _has_weights_of(folder: Path, model: Any) -> bool:
    """Loading renames a model's parts, so a weight is looked for by its place within its part."""
    missing = defaultdict(list)
    for name, weight in model.named_parameters():
        missing[_place(name)].append(weight.detach())
    for path in weight_files(folder):
        with safe_open(path, "pt") as file:
            for name in file.offset_keys():
                if alike := missing[_place(name)]:
                    stored = file.get_tensor(name)
                    found = (at for at, own in enumerate(alike) if own.equal(stored.to(own)))
                    if (at := next(found, None)) is not None:
                        del alike[at]
    return not any(missing.values())


def _place(name: str) -> str:
    return str(_PLACE_IN_ITS_PART.findall(name)[0])
