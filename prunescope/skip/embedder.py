"""A sentence-embedding model, for retrieval."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property, lru_cache, partial
from pathlib import Path
from typing import Any

import torch
from huggingface_hub import repo_exists, try_to_load_from_cache
from torch import Tensor

from prunescope.core.digests import digest_of, tensors_digest
from prunescope.core.errors import InputError, one_line
from prunescope.core.hardware import all_finite
from prunescope.models import hub


class Embedder:
    """A text embedder. It stays on the CPU, which leaves an accelerator's memory to the VLM."""

    def __init__(self, name: str) -> None:
        # Here, as it takes seconds, which a command that retrieves nothing should not wait for.
        import transformers

        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        self.name = name
        try:
            self._model = _load(name)
        except Exception as error:  # a hub, a folder or a checkpoint can each fail in its own way
            raise InputError(f"Cannot load the embedder {name!r}: {one_line(error)}.") from error
        self.queries(["?"])  # so that no timed query pays for the first call

    @cached_property
    def fingerprint(self) -> str:
        """A digest of what is loaded, as only sentence-transformers knows which files it read."""
        model = self._model
        vocabulary = sorted(model.tokenizer.get_vocab().items())
        settings = [
            module.get_config_dict() for module in model if hasattr(module, "get_config_dict")
        ]
        return digest_of(tensors_digest(model.state_dict()), vocabulary, settings, model.prompts)

    def queries(self, texts: Sequence[str]) -> Tensor:
        """A unit row for each text."""
        return self._rows(self._model.encode_query, texts)

    def passages(self, texts: Sequence[str]) -> Tensor:
        return self._rows(self._model.encode_document, texts)

    def _rows(self, encode: Any, texts: Sequence[str]) -> Tensor:
        rows = encode(list(texts), normalize_embeddings=True, show_progress_bar=False)
        if not all_finite(vectors := torch.from_numpy(rows).float()):
            raise InputError(f"The embedder {self.name!r} overflowed to NaN. Use another.")
        return vectors


def _load(name: str) -> Any:
    """From the hub's cache if it is there, without asking the hub."""
    from sentence_transformers import SentenceTransformer

    load = partial(SentenceTransformer, device="cpu", trust_remote_code=False)
    if not Path(name).is_dir():
        repository = name if "/" in name else f"sentence-transformers/{name}"
        snapshot = hub.cached_snapshot(repository)
        # Without its list of modules, it would silently be given a pooling of another kind.
        if snapshot and try_to_load_from_cache(repository, "modules.json"):
            with suppress(Exception):  # some module's files are missing
                return load(str(snapshot))
        hub.asked(partial(repo_exists, repository))  # the library would wait long for a silent hub
    return load(name)


@lru_cache(maxsize=1)
def open_embedder(name: str) -> Embedder:
    return Embedder(name)
