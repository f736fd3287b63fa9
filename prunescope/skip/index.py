"""Exact search over passages. Their vectors are kept, so only a changed one is embedded again."""

import hashlib
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

import torch
from torch import Tensor

from prunescope import assets
from prunescope.core.defaults import cache_folder
from prunescope.core.errors import InputError
from prunescope.core.local_paths import shared_model
from prunescope.core.progress import Progress, ignore
from prunescope.engine import exclusive
from prunescope.records.skip import FORMAT_VERSION, IndexMetadata
from prunescope.records.training import read_tensors, write_tensors
from prunescope.skip.embedder import Embedder, open_embedder
from prunescope.skip.passages import Passage

_BATCH = 32


class PassageIndex:
    def __init__(
        self,
        passages: Sequence[Passage],
        embedder: str,
        file: Path | None = None,
        report: Callable[[Progress], None] = ignore,
    ) -> None:
        """``file`` is where the vectors are kept between runs, if anywhere."""
        report(Progress("Loading the embedder"))
        self.passages, self.embedder = passages, open_embedder(embedder)
        digests = [hashlib.sha256(passage.text.encode()).hexdigest()[:20] for passage in passages]
        known = _read(file, self.embedder) if file else {}
        unchanged = list(known) == digests
        new = [at for at, digest in enumerate(digests) if digest not in known]
        new.sort(key=lambda at: len(passages[at].text))  # a batch is padded to its longest
        for start in range(0, len(new), _BATCH):
            batch = new[start : start + _BATCH]
            report(Progress("Indexing", start + len(batch), len(new), "passages"))
            with exclusive():
                vectors = self.embedder.passages([passages[at].text for at in batch])
            known.update(zip((digests[at] for at in batch), vectors, strict=True))
        vectors = torch.stack([known[digest] for digest in digests])
        if file and not unchanged:
            with suppress(OSError):  # a full disk costs only the time to index again
                file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                about = IndexMetadata(embedder=_maker(self.embedder), digests=digests)
                write_tensors(file, about, {"vectors": vectors})
        self._vectors = vectors

    def nearest(self, queries: Tensor, count: int) -> list[list[int]]:
        """The ``count`` best passages for each unit row, by their place in `passages`."""
        return (queries @ self._vectors.T).topk(min(count, len(self.passages))).indices.tolist()

    def best_match(self, query: Tensor) -> tuple[Passage, float]:
        """The passage nearest to one unit vector, and its cosine."""
        cosine, place = (self._vectors @ query).max(dim=0)
        return self.passages[int(place)], float(cosine)

    def cosines(self, queries: Tensor, places: Sequence[int]) -> Tensor:
        """passages x queries."""
        return self._vectors[list(places)] @ queries.T


def index_file(source: Path, embedder: str) -> Path:
    """A hidden file in the passages' folder. Only the examples' lies in the user's cache."""
    source = source.expanduser().resolve()
    folder = source if source.is_dir() else source.parent
    name = hashlib.sha256(repr((source.name, embedder)).encode()).hexdigest()[:16]
    return (cache_folder() if folder == assets.FOLDER else folder) / f".prunescope-index-{name}"


def _maker(embedder: Embedder) -> str:
    return f"{shared_model(embedder.name)} {embedder.fingerprint}"


def _read(file: Path, embedder: Embedder) -> dict[str, Tensor]:
    """The stored vectors by digest. A damaged index, or another embedder's, has none."""
    with suppress(InputError, KeyError, ValueError):
        about, tensors = read_tensors(file, IndexMetadata, "index", FORMAT_VERSION)
        if about.embedder == _maker(embedder):
            return dict(zip(about.digests, tensors["vectors"], strict=True))
    return {}
