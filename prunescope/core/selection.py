"""What a method decided about each token, as plain values that save as JSON, and its role then."""

import operator
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Annotated, Literal, NamedTuple, Self, TypeVar

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from prunescope.core.layout import Box, Tile, TokenLayout

DROPPED = -1


@dataclass(frozen=True)
class DepthWindow:
    """Consecutive sampled frames, ``first`` to ``last`` inclusive, that share an anchor budget."""

    first: int
    last: int
    budget: int
    representatives: list[int]


@dataclass(frozen=True)
class DepthWindows:
    windows: list[DepthWindow]
    change: list[float]
    """How much each sampled frame differs from the next."""
    type: Literal["depth_windows"] = "depth_windows"


@dataclass(frozen=True)
class Roles:
    """Why each kept token was kept."""

    anchors: list[int]
    retrieved: list[int]
    type: Literal["roles"] = "roles"


@dataclass(frozen=True)
class Cell:
    """A block of one tile's token grid; ``bottom`` and ``right`` are exclusive."""

    tile: int
    top: int
    left: int
    bottom: int
    right: int


@dataclass(frozen=True)
class Quadtree:
    cells: list[Cell]
    type: Literal["quadtree"] = "quadtree"


@dataclass(frozen=True)
class MergeStages:
    owners: list[list[int]]
    """After each round of merging, the token that stands for each token."""
    type: Literal["merge_stages"] = "merge_stages"


@dataclass(frozen=True)
class Cuts:
    """Every token's owner from each of ``layers`` on, for a method that cuts more than once."""

    layers: list[int]
    owners: list[list[int]]
    type: Literal["cuts"] = "cuts"


@dataclass(frozen=True)
class NeverEncoded:
    """Tokens whose pixels did not reach the encoder. Their owner is -1, as if dropped."""

    tokens: list[int]
    type: Literal["never_encoded"] = "never_encoded"


@dataclass(frozen=True)
class Glance:
    """Where the model attended on the overview tile, when it saw that tile alone."""

    tokens: list[int]
    attention: list[float]
    shares: list[float]
    """The attention beyond what a generic question draws, from 0 to 1 at its peak."""
    type: Literal["glance"] = "glance"


@dataclass(frozen=True)
class CloserGlances:
    """Glances at regions that have no tile in the layout, in the order in which they were taken."""

    tiles: list[Tile]
    shares: list[list[float]]
    """For each tile's tokens, as in `Glance`, with one peak for all."""
    window: Box | None = None
    """The region that the model was then given as a second picture."""
    type: Literal["closer_glances"] = "closer_glances"


Annotation = Annotated[
    DepthWindows | Roles | Quadtree | MergeStages | Cuts | NeverEncoded | Glance | CloserGlances,
    Field(discriminator="type"),
]
_A = TypeVar("_A", bound=Annotation)


class Term(NamedTuple):
    """``weight`` times ``token`` is added into the kept token ``into``."""

    into: int
    token: int
    weight: float


@dataclass(frozen=True)
class Selection:
    """Which of N tokens are kept, merged and dropped.

    Kept token ``k`` goes on as the sum of ``weights[i] * token[i]`` over every ``i`` that it owns.
    """

    kept: list[int]
    """Token ids, in input order."""
    owner: list[int]
    """For each token: itself if kept, the kept token that it was merged into, or -1."""
    weights: list[float] | None = None
    """None when nothing is merged."""
    order: list[int] | None = None
    """The kept ids in the order picked, if the method picks one at a time."""
    scores: list[float] | None = None
    annotations: tuple[Annotation, ...] = ()
    further_terms: tuple[Term, ...] = ()
    """What tokens add to kept tokens other than their owner."""

    @classmethod
    def keeping(
        cls,
        ids: Iterable[int],
        total: int,
        *,
        ordered: bool = False,
        scores: list[float] | None = None,
    ) -> Self:
        """Keep ``ids`` as they are and drop the rest."""
        picks = [operator.index(token) for token in ids]
        owner = [DROPPED] * total
        for token in picks:
            if not 0 <= token < total:
                raise ValueError(f"there is no token {token} among {total}")
            owner[token] = token
        return cls(sorted(picks), owner, order=picks if ordered else None, scores=scores)

    @classmethod
    def merging(
        cls, owner: list[int], weights: list[float], scores: list[float] | None = None
    ) -> Self:
        """Keep the tokens that own themselves, each as the weighted sum of all that it owns."""
        kept = [token for token, into in enumerate(owner) if into == token]
        return cls(kept, owner, weights, scores=scores)

    @classmethod
    def averaging(cls, owner: list[int], scores: list[float] | None = None) -> Self:
        """A selection in which each kept token is the plain mean of all that it owns."""
        sizes = Counter(owner)
        return cls.merging(owner, [(into != DROPPED) / sizes[into] for into in owner], scores)

    @classmethod
    def blending(cls, terms: list[Term], total: int, scores: list[float] | None = None) -> Self:
        """A token may feed several kept ones. Its owner is itself, or the one it weighs most in."""
        owner, weights = [DROPPED] * total, [0.0] * total
        for term in sorted(terms, key=lambda term: (term.into == term.token, term.weight)):
            owner[term.token] = term.into
        for term in terms:
            weights[term.token] += term.weight * (term.into == owner[term.token])
        further = tuple(term for term in terms if term.into != owner[term.token])
        return replace(cls.merging(owner, weights, scores), further_terms=further)

    @property
    def merged(self) -> list[int]:
        """The tokens that live on inside another."""
        return [token for token, owner in enumerate(self.owner) if owner not in (token, DROPPED)]

    @property
    def never_encoded(self) -> list[int]:
        found = self.annotation(NeverEncoded)
        return found.tokens if found else []

    def annotation(self, kind: type[_A]) -> _A | None:
        return next((found for found in self.annotations if isinstance(found, kind)), None)


@dataclass(frozen=True)
class PatchMerges:
    """What merging inside the encoder did to the patches of each crop that it was given."""

    grids: list[Tile]
    """For each crop: where its patches lie."""
    blocks: list[int]
    """The encoder block before or in which each stage ran."""
    owners: list[list[list[int]]]
    """By crop, then by stage: the patch that stands for each patch, earlier stages included.
    It is -1 for a patch that was never encoded."""


@dataclass(frozen=True)
class Ranking:
    """Every token that a nested method is given, in the order in which it picks them."""

    order: list[int]
    scores: list[float] | None = None
    residuals: NDArray[np.float32] | None = None
    """Row ``r``: the evidence left in each token after ``r * stride`` picks."""
    stride: int = 1
    redundancy: list[float] | None = None
    """After each pick: the mean over the picks of the highest cosine to another pick."""
    annotations: tuple[Annotation, ...] = ()
    """Those that hold at every budget, for the tokens that are not picked."""


@dataclass(frozen=True)
class Pruning:
    """All that a viewer needs to draw what a recipe kept. It is known before any answer."""

    layout: TokenLayout
    selection: Selection
    patch_merges: PatchMerges | None = None


class Role(IntEnum):
    """The values of an exported role map. From KEPT up, the token went on to the model."""

    NEVER_SAMPLED = 0
    DROPPED = 1
    MERGED = 2
    KEPT = 3
    ANCHOR = 4
    RETRIEVED = 5


def token_roles(selection: Selection) -> NDArray[np.uint8]:
    roles = np.where(np.equal(selection.owner, DROPPED), Role.DROPPED, Role.MERGED).astype(np.uint8)
    roles[selection.kept] = Role.KEPT
    if named := selection.annotation(Roles):
        roles[named.anchors], roles[named.retrieved] = Role.ANCHOR, Role.RETRIEVED
    return roles


def unmerged(selection: Selection) -> NDArray[np.bool_]:
    """Whether each token is kept, with nothing merged into it."""
    whole = np.equal(selection.owner, range(len(selection.owner)))
    whole[[selection.owner[token] for token in selection.merged]] = False
    whole[[term.into for term in selection.further_terms]] = False
    return whole


def role_maps(pruning: Pruning, size: tuple[int, int]) -> dict[int, NDArray[np.uint8]]:
    """The role of the token over each pixel's centre, for each frame that the model was given.

    Where the overview tile overlaps the others, a pixel takes the higher of its two roles.
    """
    layout = pruning.layout
    maps = {tile.frame: np.zeros(size[::-1], np.uint8) for tile in layout.tiles}
    for token, role in enumerate(token_roles(pruning.selection)):
        left, top, right, bottom = layout.pixels_of(token, size)
        pixels = maps[layout.places[token].frame][top:bottom, left:right]
        np.maximum(pixels, role, out=pixels)
    return {
        source: maps[tile.frame]
        for tile in layout.tiles
        for frame in (tile.frame, *tile.later_frames)
        for source in layout.slab_of(frame)
    }
