"""Fits the edge threshold, the budget controller and the fast path, in that order."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial
from itertools import product, starmap
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from prunescope.core.progress import Monitor
from prunescope.core.recipe import Recipe
from prunescope.questions import marking
from prunescope.questions.prompts import prompt_of
from prunescope.records.journal import RESULTS_FILE
from prunescope.records.questions import PromptOptions
from prunescope.records.skip import DENSE, Budgets, Parts
from prunescope.records.study import BASELINE, Arm, digest
from prunescope.records.training import Calibration, FittingAnswer, FittingPlan
from prunescope.skip.controller import Controller, FittedParts
from prunescope.skip.index import PassageIndex, index_file
from prunescope.skip.passages import read_passages
from prunescope.skip.pipeline import FIXED_BUDGETS, SkipRun
from prunescope.studies.answers import Asked
from prunescope.studies.study import Study
from prunescope.studies.workers import Workers

_EDGE_THRESHOLDS = (0.0, 0.8, 0.9, 0.95)
_EDGE_TOLERANCE = 0.02  # of accuracy
_SHARES, _PASSAGE_COUNTS = (0.1, 0.2, 0.3), (2, 4)
_STEPS, _PENALTY = 300, 0.01
_LEAST_DRAFTS = 3
# Time, in right answers: what a draft saves if it is taken, and what it costs to write.
_DRAFT_SAVING, _DRAFT_COST = 0.1, 0.02
_MATCH_QUANTILES = (0.2, 0.35, 0.5, 0.65, 0.8)


class DraftOutcome(NamedTuple):
    match: float
    confidence: float
    gain: float
    """The draft's mark, less that of the answer from passages."""


@dataclass(frozen=True, kw_only=True)
class Variant(Arm):
    """A way to answer: by a draft, or with these budgets and this edge threshold."""

    recipe: Recipe = BASELINE.recipe
    budgets: Budgets | None = None
    edge_threshold: float = 0
    is_dense: bool = False

    @cached_property
    def key(self) -> str:
        return digest(self.budgets, self.edge_threshold, self.is_dense)

    @cached_property
    def name(self) -> str:
        if self.is_dense or not self.budgets:
            return "dense" if self.is_dense else "draft"
        share, count = self.budgets.visual_share, self.budgets.passages
        return f"{share:.0%} and {count} passages by one query, edges from {self.edge_threshold}"


_DRAFT, _CONTROL = Variant(), Variant(budgets=FIXED_BUDGETS, is_dense=True)


@dataclass(frozen=True)
class Corpus:
    """Passages by their path, so that each worker opens the index once."""

    path: Path
    embedder: str
    digest: str


@lru_cache(maxsize=1)
def index_of(corpus: Corpus) -> PassageIndex:
    file = index_file(corpus.path, corpus.embedder)
    return PassageIndex(read_passages([corpus.path]), corpus.embedder, file)


def _try(corpus: Corpus, asked: Asked, arms: list[Arm]) -> Iterator[tuple[Arm, FittingAnswer]]:
    for arm in arms:
        assert isinstance(arm, Variant)
        parts = DENSE if arm.is_dense else Parts()
        run = SkipRun(asked.engine, index_of(corpus), asked.request(arm), parts, Monitor())
        said = run.slow_path(arm.budgets, arm.edge_threshold)[0] if arm.budgets else run.draft()
        found = FittingAnswer(
            answer=said.text,
            score=marking.score(said.text, asked.question, asked.options),
            confidence=said.probability,
            prompt_tokens=run.prompt_lengths[-1],
            features=None if arm.budgets else run.features().tolist(),
        )
        yield arm, found


def fit_parts(
    folder: Path,
    plan: FittingPlan,
    corpus: Corpus,
    options: PromptOptions,
    workers: Workers,
    seed: int,
) -> FittedParts:
    job, questions = partial(_try, corpus), plan.questions
    study = Study(folder / RESULTS_FILE, FittingAnswer, job, options, workers, strict=True)

    def answers(variant: Variant) -> list[FittingAnswer]:
        return list(filter(None, study.results(questions, variant)))

    def scores(variant: Variant) -> list[float]:
        """For each question: its mark, or with no label, whether the dense pipeline agrees."""
        rows = zip(questions, answers(variant), study.results(questions, _CONTROL), strict=True)
        return [
            marking.agree(own.answer, dense.answer, question, options)
            if dense and own.score is None
            else own.score or 0
            for question, own, dense in rows
        ]

    study.obtain([q for q in questions if not q.answers], [_CONTROL], "Answering densely")
    sparse = {at: Variant(budgets=FIXED_BUDGETS, edge_threshold=at) for at in _EDGE_THRESHOLDS}
    study.obtain(questions, [_DRAFT, *sparse.values()], "Trying edge thresholds")
    accuracy = {at: fmean(scores(variant)) for at, variant in sparse.items()}
    edge = max(at for at in accuracy if accuracy[at] >= max(accuracy.values()) - _EDGE_TOLERANCE)

    budgets = starmap(Budgets, product(_SHARES, _PASSAGE_COUNTS))
    variants = {one: Variant(budgets=one, edge_threshold=edge) for one in budgets}
    study.obtain(questions, list(variants.values()), "Trying budgets")
    choices = sorted(variants, key=lambda b: fmean(a.prompt_tokens for a in answers(variants[b])))
    drafts = answers(_DRAFT)
    features = torch.tensor([draft.features for draft in drafts])
    outcomes = torch.tensor([scores(variants[choice]) for choice in choices]).T
    controller = fit_controller(features, outcomes, seed)

    index, gains = index_of(corpus), np.subtract(scores(_DRAFT), scores(sparse[edge]), dtype=float)
    vectors = index.embedder.queries([prompt_of(question, options) for question in questions])
    matches = [index.best_match(vector)[1] for vector in vectors]
    drafted = list(map(DraftOutcome, matches, [d.confidence for d in drafts], gains.tolist()))
    match, confidence = draft_thresholds(drafted) or (None, None)

    calibration = Calibration(
        qvs=plan.qvs,
        embedder=plan.embedder,
        embedder_fingerprint=plan.model_fingerprint,
        features=features.shape[1],
        questions=len(drafts),
        choices=[(choice.visual_share, choice.passages) for choice in choices],
        edge_threshold=edge,
        draft_threshold=confidence,
        match_threshold=match,
    )
    return FittedParts(calibration, controller)


def fit_controller(features: Tensor, outcomes: Tensor, seed: int) -> Controller:
    """The penalty spares the biases, so with no signal it falls back on each choice's own rate."""
    torch.manual_seed(seed)
    controller = Controller(features.shape[1], outcomes.shape[1])
    controller.standardise_by(features)
    optimiser = torch.optim.Adam(controller.parameters(), 0.02)
    matrices = [weight for weight in controller.parameters() if weight.ndim == 2]
    for _ in range(_STEPS):
        error = binary_cross_entropy_with_logits(controller(features), outcomes.float())
        optimiser.zero_grad()
        (error + _PENALTY * sum(weight.square().sum() for weight in matrices)).backward()
        optimiser.step()
    return controller.eval().requires_grad_(False)


def draft_thresholds(drafts: Sequence[DraftOutcome]) -> tuple[float, float] | None:
    """The match from which no draft is written, and the confidence from which one is taken.

    They are the pair that gains most in marks and time together. None if no pair gains.
    """

    def worth(thresholds: tuple[float, float]) -> float:
        match, confidence = thresholds
        written = [draft for draft in drafts if draft.match < match]
        taken = [draft.gain for draft in written if draft.confidence >= confidence]
        if len(taken) < _LEAST_DRAFTS:
            return 0
        return sum(taken) + _DRAFT_SAVING * len(taken) - _DRAFT_COST * len(written)

    matches = np.quantile([draft.match for draft in drafts], _MATCH_QUANTILES).tolist()
    best = max(product(matches, sorted(draft.confidence for draft in drafts)), key=worth)
    return best if worth(best) > 0 else None
