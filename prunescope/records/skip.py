"""SKIP's formats: the answer that `skip ask` prints, and the index of passages."""

from dataclasses import dataclass

from prunescope.core.layout import TokenPlace
from prunescope.core.local_paths import ModelName, PassageId
from prunescope.records.run import Hardware

FORMAT_VERSION = 1
RE_CREATION = "A small re-creation of SKIP, whose code and weights were not released."


@dataclass(frozen=True)
class Parts:
    """Which of SKIP's parts are on."""

    qvs: bool = True
    regions: bool = False
    """Off by default: a small model misnames small regions, and each costs a pass."""
    sparse_attention: bool = True
    controller: bool = True
    fast_path: bool = True
    retrieval: bool = True
    focus: bool = False
    """No part of SKIP: our method that encodes only some of the picture, in front of it."""


DENSE = Parts(qvs=False, sparse_attention=False, controller=False, fast_path=False)


@dataclass(frozen=True)
class Draft:
    answer: str
    confidence: float
    threshold: float


@dataclass(frozen=True)
class Match:
    """The passage nearest to the question alone."""

    passage: PassageId
    cosine: float
    threshold: float


@dataclass(frozen=True)
class Budgets:
    visual_share: float
    passages: int
    """The most that may enter the prompt."""
    by_controller: bool = False


@dataclass(frozen=True)
class Region:
    tokens: list[int]
    places: list[TokenPlace]
    words: str
    """What the model says when it is shown these tokens alone."""
    query: str
    passages: list[PassageId]
    """The ids of those that the query found, best first."""


@dataclass(frozen=True)
class Retrieved:
    id: PassageId
    text: str
    scores: list[float]
    """For each region: the passage's cosine to its query or the whole picture's, over the best."""
    edges: list[bool]
    """For each region: whether the passage attends to it."""


@dataclass(frozen=True)
class TokensRead:
    visual: int
    total_visual: int
    prompt: int
    """All of the prompt that gave the answer."""
    all_passes: int
    """Every prompt, those of the draft, the descriptions and any glance included."""


@dataclass(frozen=True, kw_only=True)
class SkipAnswer:
    format_version: int = FORMAT_VERSION
    method: str = RE_CREATION
    question: str
    answer: str
    finished: bool
    model: ModelName
    parts: Parts
    fast_path: bool
    """Whether the draft is the answer."""
    draft: Draft | None
    declined: Match | None = None
    """The passage that matched so well that no draft was written."""
    budgets: Budgets
    regions: list[Region]
    """With the regions off, the kept tokens as one."""
    whole_picture: Region | None = None
    """With the regions on, the query of all the kept tokens."""
    passages: list[Retrieved]
    """Those in the prompt."""
    left_out: list[Retrieved]
    """Those that were retrieved, but have no edge."""
    edge_threshold: float | None
    tokens: TokensRead
    timings_ms: dict[str, float]
    """By stage. One that came from the cache shows the time that it took when computed."""
    hardware: Hardware
    notes: list[str]


@dataclass(frozen=True, kw_only=True)
class IndexMetadata:
    format_version: int = FORMAT_VERSION
    embedder: str
    digests: list[str]
    """Of the text behind each vector."""
