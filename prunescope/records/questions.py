"""A question and how it is asked, as sweeps, route searches and training store them."""

from dataclasses import dataclass, field
from typing import Annotated, TypeVar

from pydantic import Field

from prunescope.core.layout import Box, MediaKind
from prunescope.core.local_paths import LocalPath, MaskPath

RULES = 2
"""Of asking and marking. Work under earlier rules opens with its own marks, and cannot go on."""

_T = TypeVar("_T")
_Later = Annotated[_T, Field(exclude_if=lambda value: not value)]
"""A field that the first release did not write."""


@dataclass(frozen=True)
class Place:
    """Where a picture lies inside a table's file."""

    start: int
    """A row of a Parquet ``column``, or else the first of ``length`` bytes of base64."""
    column: str = ""
    length: int = 0
    checksum: str = ""
    """Of the stored bytes, which tells copies apart before any is decoded."""
    item: _Later[int] = 0
    """Which picture, in a Parquet cell that lists several."""


@dataclass(frozen=True)
class Source:
    """Where one picture or clip lies."""

    media: LocalPath
    place: _Later[Place | None] = None


@dataclass(frozen=True)
class Question:
    """Two are equal if they ask the same of the same content, wherever the files lie."""

    id: str
    line: int = field(compare=False)
    media: LocalPath = field(compare=False)
    """A path, or nothing for a question without a picture."""
    text: str
    answers: tuple[str, ...] = ()
    voted: bool = False
    """Whether ``answers`` are many people's, to be scored by VQA accuracy."""
    capability: str = "all"
    source: str = ""
    boxes: tuple[Box, ...] = ()
    mask: MaskPath | None = field(default=None, compare=False)
    kind: MediaKind = "image"
    fingerprint: str = ""
    mask_fingerprint: _Later[str] = ""
    place: _Later[Place | None] = field(default=None, compare=False)
    """Set if ``media`` is a table that holds the picture."""
    options: _Later[tuple[str, ...]] = ()
    """From A on. With options, ``answers`` are letters."""
    hint: _Later[str] = ""
    metric: _Later[str] = ""
    """A benchmark's, or nothing for plain accuracy."""
    open_ended: _Later[bool] = False
    """Whether the medical metric marks it by recall."""
    group: _Later[str] = ""
    """Shared by the circular copies of one question, or by the two of an MME pair."""
    more: _Later[tuple[Source, ...]] = field(default=(), compare=False)
    """The pictures after the first, if it has several."""
    revision: _Later[int] = 0
    """That of its metric, so that answers are not reused once it marks them otherwise."""
    benchmark: _Later[str] = field(default="", compare=False)
    """The name of its file, in a sweep of several."""
    pages: _Later[str] = field(default="", compare=False)
    """Of a document, as `--pages` takes them."""
    time_range: _Later[str] = ""
    """Of a clip, as `--time-range` takes it."""
    subtitles: _Later[LocalPath | None] = field(default=None, compare=False)
    subtitles_fingerprint: _Later[str] = ""

    @property
    def sources(self) -> tuple[Source, ...]:
        return (Source(self.media, self.place), *self.more) if self.media else ()


@dataclass(frozen=True)
class PromptOptions:
    """How a sweep samples every input, words every prompt, and marks every answer."""

    frames: int
    tiles: int | None = None
    window: str | None = None
    positions: str | None = None
    suffix: str = " Answer with one word."
    match: str = "first-word"
    short_tokens: int = 6
    long_tokens: int = 32
    crop: str | None = "none"
    """As in a recipe. The first release wrote no crop, and never cropped."""
    sampling: str = "even"
    rules: int = 1
    explicit: _Later[tuple[str, ...]] = ()
    """Options that were given at their default value, which a benchmark's must not replace."""
