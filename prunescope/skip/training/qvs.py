"""Trains QVS with no labels: regress on tokens' effects, then tune through a Gumbel top-K gate."""

import io
import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor
from torch.nn.functional import kl_div, logsigmoid, mse_loss

from prunescope.core.errors import InputError
from prunescope.core.files import write_atomically
from prunescope.core.progress import Progress, tracked
from prunescope.methods.qvs import QvsScorer
from prunescope.models.family import Family
from prunescope.skip.training.examples import Example, gated_logits

_SHARES = (0.08, 0.11, 0.16)
_SHARPNESS = 4  # of scores against the Gumbel noise
_CANDIDATES = 2  # times K. Only these enter the model, which makes a step several times cheaper
_SAVED_EVERY = 40


@dataclass(frozen=True)
class Phase:
    title: str
    steps: int
    """Each on one example."""
    batch: int
    rate: float
    loss: Callable[[Tensor, Example], Tensor]


def phases(family: Family, steps: int) -> list[Phase]:
    def divergence(scores: Tensor, example: Example) -> Tensor:
        return gated_divergence(family, scores, example)

    return [
        Phase("Fitting QVS to the effects", 4 * steps, 4, 2e-3, effect_error),
        Phase("Tuning QVS through the gate", steps, 8, 5e-4, divergence),
    ]


def effect_error(scores: Tensor, example: Example) -> Tensor:
    """Against the size of each effect, standardised: a sure answer has tiny gradients."""
    size = example.effects.abs()
    target = (size + 0.1 * size.mean() + 1e-30).log()
    return mse_loss(scores, (target - target.mean()) / (target.std(correction=0) + 1e-6))


def gated_divergence(family: Family, scores: Tensor, example: Example) -> Tensor:
    """KL from the full model, with a relaxed top K of the scores under Gumbel noise."""
    keep = max(1, round(_SHARES[int(torch.randint(len(_SHARES), ()))] * len(scores)))
    noisy = _SHARPNESS * scores - torch.empty(len(scores)).exponential_().log().to(scores)
    best, candidates = noisy.topk(min(len(scores), _CANDIDATES * keep))
    kept = candidates.sort().values
    log_gate = logsigmoid(noisy[kept] - best[keep - 1 : keep + 1].mean())
    logits = gated_logits(family, example.prompt, kept.tolist(), log_gate, len(example.reference))
    log_probs = logits.log_softmax(dim=1)
    return kl_div(log_probs, example.reference.float(), reduction="sum", log_target=True)


def train_scorer(
    examples: Sequence[Path],
    schedule: Sequence[Phase],
    seed: int,
    device: torch.device,
    checkpoint: Path,
    report: Callable[[Progress], None],
) -> QvsScorer:
    """Every step is seeded by its number, so a resumed run ends where an unbroken one does."""
    torch.manual_seed(seed)
    scorer = QvsScorer(Example.load(examples[0], device).question.shape[1]).to(device)
    optimisers = [torch.optim.AdamW(scorer.parameters(), weight_decay=0.1) for _ in schedule]
    parts: list[QvsScorer | torch.optim.AdamW] = [scorer, *optimisers]
    done, first = _restore(checkpoint, parts), 0
    for phase, optimiser in zip(schedule, optimisers, strict=True):
        left = range(max(done - first, 0), phase.steps)
        for step in tracked(left, phase.title, len(left), "steps", report):
            torch.manual_seed(random.Random(f"{seed} {first + step}").getrandbits(63))
            example = Example.load(_drawn(examples, seed, first + step), device)
            scores = scorer(example.prompt.tokens, example.question, example.places)
            phase.loss(scores, example).backward()
            if (step + 1) % phase.batch == 0 or step + 1 == phase.steps:
                optimiser.param_groups[0]["lr"] = phase.rate * (1 - step / phase.steps)
                if torch.nn.utils.clip_grad_norm_(scorer.parameters(), 1).isfinite():
                    optimiser.step()
                optimiser.zero_grad()
                if (step + 1) % _SAVED_EVERY == 0 or step + 1 == phase.steps:
                    _save(checkpoint, first + step + 1, parts)
        first += phase.steps
    return scorer.eval()


def _drawn(examples: Sequence[Path], seed: int, step: int) -> Path:
    epoch, at = divmod(step, len(examples))
    return random.Random(f"{seed} {epoch}").sample(examples, len(examples))[at]


def _save(path: Path, done: int, parts: Sequence[QvsScorer | torch.optim.AdamW]) -> None:
    torch.save((done, [part.state_dict() for part in parts]), content := io.BytesIO())
    write_atomically(path, content.getvalue())


def _restore(path: Path, parts: Sequence[QvsScorer | torch.optim.AdamW]) -> int:
    if not path.exists():
        return 0
    try:
        done, states = torch.load(path, "cpu", weights_only=True)
        for part, state in zip(parts, states, strict=True):
            part.load_state_dict(state)
    except Exception as error:  # a damaged archive can fail anywhere in the unpickler
        raise InputError(f"{str(path)!r} is damaged. Delete it to train afresh.") from error
    return int(done)
