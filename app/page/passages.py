"""One session's passages. They and their index stay in memory, and go when the session does."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from prunescope import assets
from prunescope.core.progress import Progress
from prunescope.skip.passages import Passage, read_passages

if TYPE_CHECKING:
    from prunescope.skip.index import PassageIndex


@dataclass
class SessionPassages:
    """The visitor's own, or with no arguments, the example ones."""

    passages: list[Passage] = field(default_factory=lambda: read_passages([assets.PASSAGES]))
    files: Sequence[str] = ()
    """The names of the uploads that they were read from."""
    notes: Sequence[str] = ()
    answer: dict[Any, str] = field(default_factory=dict)
    """The last one while they were in use, as HTML by component, for a reload to bring back."""
    _index: "PassageIndex | None" = None

    def index(self, embedder: str, report: Callable[[Progress], None]) -> "PassageIndex":
        from prunescope.skip.index import PassageIndex  # only now, as it imports torch

        if self._index is None or self._index.embedder.name != embedder:
            self._index = PassageIndex(self.passages, embedder, report=report)
        return self._index
