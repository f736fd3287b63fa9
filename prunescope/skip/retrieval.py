"""Finds passages for the picture and its regions, joins them by edges, and writes the prompt."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, zip_longest

import torch
from scipy.cluster.hierarchy import fcluster, linkage
from torch import Tensor
from torch.nn.functional import normalize

from prunescope.core.layout import TokenLayout
from prunescope.engine import AttentionMask, Request
from prunescope.records.skip import Region, Retrieved
from prunescope.skip.index import PassageIndex

_ABOVE_PASSAGES = "Facts:"


@dataclass(frozen=True)
class Description:
    """What the model says that some tokens show."""

    tokens: list[int]
    words: str


@dataclass(frozen=True)
class Retrieval:
    regions: list[Region] = field(default_factory=list)
    passages: list[Retrieved] = field(default_factory=list)
    whole_picture: Region | None = None


def retrieve(
    index: PassageIndex,
    question: str,
    described: Sequence[Description],
    layout: TokenLayout,
    count: int,
    edge_threshold: float,
) -> Retrieval:
    """``described`` has the whole picture first, and then its regions, if any."""
    queries = [f"{one.words}: {question}" for one in described]
    vectors = index.embedder.queries(queries)
    nearest = index.nearest(vectors, count)
    whole, *regions = (
        Region(
            tokens=one.tokens,
            places=[layout.places[token] for token in one.tokens],
            words=one.words,
            query=query,
            passages=[index.passages[at].id for at in found],
        )
        for one, query, found in zip(described, queries, nearest, strict=True)
    )
    chosen = merged(nearest, count)
    scores = edge_scores(index.cosines(vectors, chosen)).tolist()
    passages = [
        Retrieved(passage.id, passage.text, row, [score >= edge_threshold for score in row])
        for passage, row in zip((index.passages[at] for at in chosen), scores, strict=True)
    ]
    return Retrieval(regions, passages, whole) if regions else Retrieval([whole], passages)


def merged(found: Sequence[Sequence[int]], count: int) -> list[int]:
    """Every query's best, then every query's second best, and so on, with none twice."""
    interleaved = chain.from_iterable(zip_longest(*found))
    return [place for place in dict.fromkeys(interleaved) if place is not None][:count]


def edge_scores(cosines: Tensor) -> Tensor:
    """passages x (the whole picture, then any regions) -> passages x regions.

    A passage that suits the whole picture suits each region. The best pair scores 1, so that one
    threshold serves any wording.
    """
    if cosines.shape[1] > 1:
        cosines = cosines[:, 1:].maximum(cosines[:, :1])
    best = cosines.max()
    return (cosines / best).clamp_min(0) if best > 0 else torch.ones_like(cosines)


def with_passages(request: Request, found: Retrieval) -> Request:
    """A passage attends only to the regions that it has an edge to; the question, to everything."""
    text, masks = _ABOVE_PASSAGES, []
    for passage in (passage for passage in found.passages if any(passage.edges)):
        start, text = len(text), f"{text}\n{passage.text}"
        unjoined = (r for r, edge in zip(found.regions, passage.edges, strict=True) if not edge)
        if tokens := tuple(token for region in unjoined for token in region.tokens):
            masks.append(AttentionMask(start, len(text), tokens))
    if text == _ABOVE_PASSAGES:
        return request
    return replace(request, question=f"{text}\n\n{request.question}", attention_masks=tuple(masks))


def cluster(
    tokens: Tensor, layout: TokenLayout, kept: Sequence[int], count: int
) -> list[list[int]]:
    """At most ``count`` groups of ``kept``, the largest first. Place and feature weigh the same.

    ``tokens`` has a row for each of ``kept``.
    """
    if min(count, len(kept)) < 2:
        return [list(kept)]
    places = [layout.places[token] for token in kept]
    boxes = torch.tensor([place.box for place in places])
    frames = torch.tensor([[float(place.frame)] for place in places])
    where = torch.cat([_spread(boxes[:, :2] + boxes[:, 2:]), _spread(frames) / 2], dim=1)
    features = normalize(tokens.float().cpu(), dim=1)
    points = torch.cat([_spread(where), _spread(features)], dim=1)
    groups: dict[int, list[int]] = {}
    labels = fcluster(linkage(points.numpy(), "ward"), count, "maxclust")
    for token, label in zip(kept, labels, strict=True):
        groups.setdefault(label, []).append(token)
    return sorted(groups.values(), key=len, reverse=True)


def _spread(points: Tensor) -> Tensor:
    """Centred, and with a mean squared length of 1."""
    centred = points - points.mean(dim=0)
    return centred / centred.square().sum(dim=1).mean().sqrt().clamp_min(1e-6)
