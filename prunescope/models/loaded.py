"""Opens a model that the caller has already loaded, and leaves it as it is."""

import copy
from typing import Any

import torch
import transformers
from torch import Tensor, nn

from prunescope.core.defaults import model_name
from prunescope.core.errors import InputError, one_line
from prunescope.models.checkpoint import adapter_type, refusal
from prunescope.models.origin import (
    checkpoint_fingerprint,
    config_settings,
    own_fingerprint,
    processor_settings,
)


class LoadedModel:
    def __init__(self, model: Any, processor: Any) -> None:
        if not isinstance(model, transformers.PreTrainedModel):
            raise InputError(
                "The model must be a hub id, a folder or a transformers model, "
                f"not {type(model).__name__}."
            )
        self.model = model
        self.name = model_name(model.name_or_path or type(model).__name__)
        family = adapter_type(model.config.model_type, self.name)
        if obstacle := family.obstacle(model.config) or _obstacle(model, processor):
            raise refusal(self.name, obstacle)
        try:
            # The decoder's masks are made for SDPA, and dropout must be off.
            own: Any = _sharing_weights(model, {})
            own.eval().set_attn_implementation("sdpa")
            self.adapter = family(own, processor)
        except Exception as error:  # a model of another shape can fail anywhere in an adapter
            raise refusal(self.name, one_line(error)) from error
        if fingerprint := checkpoint_fingerprint(model, processor, self.name):
            self.adapter.fingerprint = fingerprint  # so its routes and scorer apply
        else:
            self.adapter.fingerprint = own_fingerprint(model, processor)
            # Records and sweeps must not take it for the checkpoint of that name.
            self.name += f" (in memory, {self.adapter.fingerprint.value[:8]})"
        self._state = _state_of(model, processor)

    def has_changed(self) -> bool:
        return _state_of(self.model, self.adapter.processor) != self._state


def _obstacle(model: Any, processor: Any) -> str | None:
    if not isinstance(processor, transformers.ProcessorMixin):
        return "give its processor too, as processor=AutoProcessor.from_pretrained(...)"
    if not processor.chat_template:
        return "its processor has no chat template; use its instruction-tuned version"
    if not hasattr(model, "lm_head"):
        return "it has no language-model head; load it with AutoModelForImageTextToText"
    if any(weight.is_meta or weight.device != model.device for weight in model.parameters()):
        return "its weights must all be on one device"
    return None


def _sharing_weights(module: nn.Module, configs: dict[int, Any]) -> nn.Module:
    """A copy of the module tree with its own modes and configs, on the same weights and hooks."""
    own: Any = copy.copy(module)
    own._modules = {
        name: None if child is None else _sharing_weights(child, configs)
        for name, child in module._modules.items()
    }
    for name, value in vars(module).items():
        if isinstance(value, transformers.PreTrainedConfig):
            vars(own)[name] = copy.deepcopy(value, configs)
    shared: nn.Module = own
    return shared


def _state_of(model: Any, processor: Any) -> list[object]:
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
