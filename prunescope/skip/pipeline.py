"""SKIP's flow: draft, choose budgets, prune, retrieve, and answer."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain, zip_longest

import torch
from scipy.cluster.hierarchy import fcluster, linkage
from torch import Tensor
from torch.nn.functional import normalize

from prunescope.core.defaults import DEFAULT_EMBEDDER
from prunescope.core.errors import InputError
from prunescope.core.layout import TokenLayout
from prunescope.core.progress import Monitor, Progress
from prunescope.core.recipe import FAST, tokens_asked
from prunescope.engine import (
    Answer,
    AttentionMask,
    Engine,
    Execution,
    Request,
    answer_together,
    exclusive,
)
from prunescope.engine.prompt import Prompt, Room
from prunescope.methods.framework.base import best_first
from prunescope.methods.framework.recipe import resolve
from prunescope.records.skip import (
    Budgets,
    Draft,
    Match,
    Parts,
    Region,
    Retrieved,
    SkipAnswer,
    TokensRead,
)
from prunescope.records.training import Calibration
from prunescope.skip.controller import FittedParts, controller_features
from prunescope.skip.index import PassageIndex
from prunescope.skip.weights import Weights

STAGES = ("prepare", "encode", "select", "draft", "describe", "retrieve", "answer")
FIXED_BUDGETS = Budgets(0.2, 4)
_DRAFT_SHARE, _REGIONS = 0.1, 3
_DESCRIBE, _DESCRIPTION_TOKENS = "What is the main object? Answer in a few words.", 5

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


class SkipRun:
    """Answers one question. Make a new one for each answer that is timed."""

    def __init__(
        self, engine: Engine, index: PassageIndex, request: Request, parts: Parts, monitor: Monitor
    ) -> None:
        """Only the sampling and the answer's length are taken from the request's recipe."""
        self._engine, self._index, self._request = engine, index, request.unpruned()
        self._parts, self._monitor = parts, monitor
        self._spent = dict.fromkeys(STAGES, 0.0)
        if parts.qvs:
            engine.trained_scorer()  # refused before the wait for the encoder
        recipe = self._request.recipe
        if parts.focus:
            recipe = recipe.override(**FAST["tiles"].to_dict())
        self._encoding = engine.start(replace(request, recipe=recipe), monitor)
        self._tokens = self._encoding.signal("input_tokens")
        self._ids = self._encoding.select().selection.kept
        """Those of `_tokens`: all of the input's, unless focus has left some out."""
        self.prompt_lengths = [each[0] for one in self._encoding.glimpses for each in one.passes]

    def answer(self, fitted: FittedParts | None, notes: Sequence[str] = ()) -> SkipAnswer:
        parts, calibration = self._parts, fitted and fitted.calibration
        budgets, found, threshold = FIXED_BUDGETS, Retrieval(), None
        declined = draft = answer = None
        if parts.fast_path and calibration and calibration.draft_threshold is not None:
            declined = self._strong_match(calibration)
            if not declined:
                drafted = self.draft()
                draft = Draft(drafted.text, drafted.probability, calibration.draft_threshold)
                if draft.confidence >= draft.threshold:
                    answer, budgets = drafted, Budgets(_DRAFT_SHARE, 0)
        fast_path = answer is not None
        if answer is None:
            if parts.controller and fitted:
                features = self.features()
                with self._timed("select"):
                    budgets = fitted.budgets(features)
            if parts.sparse_attention and calibration:
                threshold = calibration.edge_threshold
            budgets = budgets if parts.retrieval else replace(budgets, passages=0)
            answer, found = self.slow_path(budgets, threshold or 0)
        for stage in ("prepare", "encode", "select"):
            self._spent[stage] += getattr(self._encoding.timings, stage)
        visual, lengths = len(self._kept(budgets.visual_share)), self.prompt_lengths
        return SkipAnswer(
            question=self._request.question,
            answer=answer.text,
            finished=answer.finished,
            model=self._engine.model.name,
            parts=parts,
            fast_path=fast_path,
            draft=draft,
            declined=declined,
            budgets=budgets if parts.qvs else replace(budgets, visual_share=1.0),
            regions=found.regions,
            whole_picture=found.whole_picture,
            passages=[passage for passage in found.passages if any(passage.edges)],
            left_out=[passage for passage in found.passages if not any(passage.edges)],
            edge_threshold=threshold,
            tokens=TokensRead(visual, len(self._encoding.layout), lengths[-1], sum(lengths)),
            timings_ms={stage: round(spent, 3) for stage, spent in self._spent.items()},
            hardware=self._engine.model.hardware,
            notes=list(notes),
        )

    def draft(self) -> Answer:
        """The same model, at a small budget and with no passages."""
        self._monitor.report(Progress("Drafting"))
        [answer] = self._generate("draft", self._request, [self._kept(_DRAFT_SHARE)])
        return answer

    def features(self) -> Tensor:
        embedding, scores = self._embedded_question, self._scores
        with self._timed("select"):
            return controller_features(self._request.question, embedding, self._tokens, scores)

    def slow_path(self, budgets: Budgets, edge_threshold: float) -> tuple[Answer, Retrieval]:
        """Retrieve, and answer from the passages."""
        kept, found = self._kept(budgets.visual_share), Retrieval()
        if count := budgets.passages:
            described, layout = self._describe(kept), self._encoding.layout
            with self._timed("retrieve"):
                question = self._request.question
                found = retrieve(self._index, question, described, layout, count, edge_threshold)
        self._monitor.report(Progress("Answering"))
        [answer] = self._generate("answer", with_passages(self._request, found), [kept])
        return answer, found

    def _strong_match(self, calibration: Calibration) -> Match | None:
        """A model can be sure of a draft that a passage would have corrected."""
        if (threshold := calibration.match_threshold) is None or not self._parts.retrieval:
            return None
        embedding = self._embedded_question
        with self._timed("retrieve"):
            passage, cosine = self._index.best_match(embedding)
        return Match(passage.id, cosine, threshold) if cosine >= threshold else None

    def _describe(self, kept: list[int]) -> list[Description]:
        """The whole picture, and then its regions if they are on."""
        groups = [kept]
        if self._parts.regions:
            with self._timed("select"):
                features = self._tokens[[self._ids.index(token) for token in kept]]
                groups += cluster(features, self._encoding.layout, kept, _REGIONS)
        self._monitor.report(Progress("Describing the picture"))
        short = self._request.recipe.override(max_new_tokens=_DESCRIPTION_TOKENS)
        request = replace(self._request, question=_DESCRIBE, recipe=short)
        said = zip(groups, self._generate("describe", request, groups), strict=True)
        return [Description(group, answer.text.rstrip(".")) for group, answer in said]

    @cached_property
    def _embedded_question(self) -> Tensor:
        with self._timed("select"):
            return self._index.embedder.queries([self._request.question])[0]

    @cached_property
    def _scores(self) -> Tensor:
        return self._encoding.signal("trained_saliency").cpu()

    def _kept(self, share: float) -> list[int]:
        if not self._parts.qvs:
            return list(self._ids)
        best = best_first(self._scores)[: tokens_asked(share, len(self._encoding.layout))]
        return sorted(self._ids[at] for at in best.tolist())

    def _generate(self, stage: str, request: Request, subsets: list[list[int]]) -> list[Answer]:
        written = answer_from_subsets(self._encoding, request, subsets)
        self._spent[stage] += written.milliseconds
        self.prompt_lengths += [answer.prompt_tokens for answer in written.answers]
        return written.answers

    @contextmanager
    def _timed(self, stage: str) -> Iterator[None]:
        self._monitor.check()
        with exclusive():
            start = time.perf_counter()
            yield
            self._spent[stage] += 1000 * (time.perf_counter() - start)


def fitted_parts(engine: Engine) -> FittedParts | None:
    weights = None
    with suppress(InputError):  # a model with no weights can still retrieve
        weights = engine.trained_scorer()
    return FittedParts.beside(weights) if isinstance(weights, Weights) else None


def embedder_for(engine: Engine) -> str:
    fitted = fitted_parts(engine)
    return fitted.calibration.embedder if fitted else DEFAULT_EMBEDDER


def ask(
    engine: Engine,
    index: PassageIndex,
    request: Request,
    parts: Parts,
    monitor: Monitor | None = None,
) -> SkipAnswer:
    fitted, notes = None, []
    if parts.controller or parts.sparse_attention or parts.fast_path:
        fitted = fitted_parts(engine)
        if fitted is None or not fitted.is_for(index):
            fitted = None
            notes.append(
                "The controller, sparse attention and fast path are off: they are not fitted for "
                "this model and embedder. The command prunescope skip train --passages fits them."
            )
        elif parts.fast_path and fitted.calibration.draft_threshold is None:
            notes.append("The fast path is off: no confidence made this model's drafts reliable.")
    return SkipRun(engine, index, request, parts, monitor or Monitor()).answer(fitted, notes)


@dataclass(frozen=True)
class SubsetAnswers:
    answers: list[Answer]
    milliseconds: float
    """Of the language model alone. The answers are decoded in one batch, which counts once."""


def answer_from_subsets(
    base: Execution, request: Request, subsets: Sequence[Sequence[int]]
) -> SubsetAnswers:
    """Answer from each subset of tokens. Only the request's question, masks and length are used."""
    runs = [_run_on(base, request, kept) for kept in subsets]
    answer_together(runs)
    spent = sum(run.timings.prefill for run in runs) + max(run.timings.decode for run in runs)
    return SubsetAnswers([run.answer() for run in runs], spent)


def _run_on(base: Execution, request: Request, kept: Sequence[int]) -> Execution:
    # The caller knows what each pass is for, so it reports the progress.
    context = replace(base.context.untimed(), monitor=Monitor(stop=base.context.monitor.stop))
    vision, subset = replace(base.full, context=context), base.vision.subset
    encoded = subset.encoded if subset else range(len(base.layout))
    prompt = Prompt.of(vision, request).only(kept, encoded, "keep")
    recipe = resolve(request.recipe.unpruned(), base.model.device)
    visual = len(vision.layout)
    Room(base.family, recipe, request.unpruned()).answer_length(visual, len(prompt.ids) - visual)
    return Execution(recipe, vision, prompt, base.scorer, request, base.model)


def retrieve(
    index: PassageIndex,
    question: str,
    described: Sequence[Description],
    layout: TokenLayout,
    count: int,
    edge_threshold: float,
) -> Retrieval:
    """Find passages for ``described``: the whole picture first, and then any regions."""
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
