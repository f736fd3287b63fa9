"""Fits the edge threshold, the budget controller and the fast path, in that order."""

from collections.abc import Sequence
from itertools import product
from statistics import fmean
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from prunescope.records.skip import Budgets
from prunescope.records.training import Calibration, FittingPlan
from prunescope.skip.controller import Controller, FittedParts
from prunescope.skip.pipeline import FIXED_BUDGETS
from prunescope.skip.training.trials import DRAFT, SlowPath, Trials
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


def fit_parts(trials: Trials, workers: Workers, plan: FittingPlan, seed: int) -> FittedParts:
    sparse = [SlowPath(FIXED_BUDGETS, threshold) for threshold in _EDGE_THRESHOLDS]
    trials.obtain(workers, [DRAFT, *sparse], "Trying edge thresholds")
    accuracy = {variant.edge_threshold: fmean(trials.scores(variant)) for variant in sparse}
    edge = max(at for at in accuracy if accuracy[at] >= max(accuracy.values()) - _EDGE_TOLERANCE)

    variants = [SlowPath(Budgets(*pair), edge) for pair in product(_SHARES, _PASSAGE_COUNTS)]
    trials.obtain(workers, variants, "Trying budgets")
    variants.sort(key=lambda variant: fmean(trial.prompt_tokens for trial in trials.of(variant)))
    drafts = trials.of(DRAFT)
    features = torch.tensor([draft.features for draft in drafts])
    outcomes = torch.tensor([trials.scores(variant) for variant in variants]).T
    controller = fit_controller(features, outcomes, seed)

    gains = np.subtract(trials.scores(DRAFT), trials.scores(SlowPath(FIXED_BUDGETS, edge)))
    confidences = [draft.confidence for draft in drafts]
    drafted = list(map(DraftOutcome, trials.matches(), confidences, gains.tolist()))
    match, confidence = draft_thresholds(drafted) or (None, None)

    calibration = Calibration(
        qvs=plan.qvs,
        embedder=plan.embedder,
        embedder_fingerprint=plan.model_fingerprint,
        features=features.shape[1],
        questions=len(drafts),
        choices=[(variant.budgets.visual_share, variant.budgets.passages) for variant in variants],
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
