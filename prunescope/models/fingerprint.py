"""Tells a checkpoint from any other, by all of its files that shape a result."""

import hashlib
import json
import logging
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any

from prunescope.core.digests import digest_of, file_digest
from prunescope.models.hub import loaded_files, weight_files

# Loading or saving sets these, and no result depends on them. A record has the dtype.
_INCIDENTAL = {"_name_or_path", "architectures", "dtype", "transformers_version", "use_cache"}


@dataclass(frozen=True)
class Fingerprint:
    value: str
    sampled: str | None = None
    """What older files carry. It misses most changes, so nothing is ever cached by it."""
    checkpoint: str | None = None
    """For a checkpoint that the caller has loaded with a processor of their own: its ``value``."""
    sampled_with_unused: str | None = field(default=None, compare=False)
    """The first release sampled every file of weights in the folder, loaded or not."""

    @staticmethod
    def of(folder: Path) -> "Fingerprint":
        """The same for a copy of the files, wherever it lies."""
        files, older = [path for path in loaded_files(folder) if path.is_file()], None
        with ThreadPoolExecutor(4) as pool:
            digests = zip((path.name for path in files), pool.map(file_digest, files), strict=True)
            value = digest_of(*sorted(digests))
        weights = set(weight_files(folder))
        every = [*folder.glob("*.safetensors"), *folder.glob("*.bin")]
        with suppress(Exception):  # an unused file can hold anything
            older = _sampled(every)
        used = [path for path in every if path in weights]
        return Fingerprint(value, _sampled(used), sampled_with_unused=older)

    def matches(self, stored: str) -> bool:
        """Whether weights or a route that carry ``stored`` are for this model."""
        if sampled := stored in (self.sampled, self.sampled_with_unused):
            _warn_of_sample(stored)
        return sampled or stored in (self.value, self.checkpoint)


@lru_cache(maxsize=1)  # once, and not for every answer of a sweep
def _warn_of_sample(stored: str) -> None:
    logging.getLogger(__name__).warning(
        "Those weights or that route have the short fingerprint %s, which covers only the first "
        "256 bytes of each tensor. They are used, but if the model has been retrained since, they "
        "are another model's. Train or search again to be sure.",
        stored,
    )


def _sampled(files: list[Path]) -> str:
    """From the first bytes of every weight. Stored files depend on it, so it must not change."""
    samples = {}
    for path in (path for path in files if path.suffix == ".safetensors"):
        with path.open("rb") as file:
            size = int.from_bytes(file.read(8), "little")
            for name, entry in json.loads(file.read(size)).items():
                if name != "__metadata__":
                    start, end = entry["data_offsets"]
                    file.seek(8 + size + start)
                    samples[name] = file.read(min(256, end - start))
    # Older checkpoints have no such index to sample by.
    for path in () if samples else (path for path in files if path.suffix == ".bin"):
        samples[path.name] = bytes.fromhex(file_digest(path))
    return hashlib.sha256(repr(sorted(samples.items())).encode()).hexdigest()[:16]


def config_settings(config: Any) -> str:
    def essential(fields: dict[str, Any]) -> dict[str, Any]:
        return {
            str(name): essential(value) if isinstance(value, dict) else value
            for name, value in fields.items()
            if name not in _INCIDENTAL
        }

    return json.dumps(essential(config.to_dict()), sort_keys=True, default=str)


def processor_settings(processor: Any) -> list[object]:
    """All but the vocabulary, which takes too long to read before every run."""
    return [processor.to_json_string(), str(processor.chat_template)]
