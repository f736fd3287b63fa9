"""Trains QVS with no labels, on each token's effect on the full model's own answer.

It regresses on those effects, and is then tuned through a Gumbel top-K gate.
"""

import copy
import io
import random
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import Tensor
from torch.nn.functional import kl_div, logsigmoid, mse_loss

from prunescope.core.errors import InputError
from prunescope.core.files import make_folder, write_atomically
from prunescope.core.progress import Progress, tracked
from prunescope.core.selection import Selection
from prunescope.engine import Engine, Execution
from prunescope.engine.hooks import Prefill, Survivors
from prunescope.methods.qvs import QvsScorer, place_facts
from prunescope.models.family import Family
from prunescope.models.inputs import PromptInputs
from prunescope.questions import by_input
from prunescope.questions.prompts import naming, open_input, request_of
from prunescope.records.questions import PromptOptions, Question
from prunescope.records.study import BASELINE
from prunescope.studies.workers import Workers

FOLDER = "examples"
_PLAIN_PARTS = ("question", "places", "reference", "effects")

_SHARES = (0.08, 0.11, 0.16)
_SHARPNESS = 4  # of scores against the Gumbel noise
_CANDIDATES = 2  # times K. Only these enter the model, which makes a step several times cheaper
_SAVED_EVERY = 40


@dataclass(frozen=True)
class TrainingExample:
    prompt: PromptInputs
    """Followed by all but the last of the answer's T tokens."""
    question: Tensor
    places: Tensor
    reference: Tensor
    """T x V: the full model's log-probabilities along its answer."""
    effects: Tensor
    """N: the gradient of that answer's log-probability to each token's keep-gate."""

    def to_bytes(self) -> bytes:
        prompt = self.prompt
        tensors = {name: getattr(self, name) for name in _PLAIN_PARTS} | dict(prompt.grids)
        tensors |= {"ids": prompt.ids, "visual": prompt.visual, "tokens": prompt.tokens}
        tensors |= {"injections": torch.stack(prompt.injections)} if prompt.injections else {}
        return save({name: tensor.cpu().contiguous() for name, tensor in tensors.items()})

    @staticmethod
    def load(path: Path, device: torch.device) -> "TrainingExample":
        try:
            parts = load_file(path, str(device))
        except SafetensorError as error:
            raise InputError(f"{str(path)!r} is damaged. Delete it to have it redone.") from error
        plain = [parts.pop(name) for name in _PLAIN_PARTS]
        rows = parts.pop("ids").cpu(), parts.pop("visual").cpu()
        prompt = PromptInputs(*rows, parts.pop("tokens"), tuple(parts.pop("injections", ())), parts)
        return TrainingExample(prompt, *plain)


def make_example(run: Execution) -> TrainingExample:
    """What QVS learns from one unpruned run."""
    family, ids = run.family, run.answer().ids
    # A copy, as the cache's tensors were made in inference mode and can take no part in a graph.
    prompt = copy.deepcopy(run.prompt.inputs.followed_by(ids[:-1]))
    log_gate = torch.zeros(len(prompt.visual), device=family.device, requires_grad=True)
    every = list(range(len(log_gate)))
    log_probs = gated_logits(family, prompt, every, log_gate, len(ids)).log_softmax(dim=1)
    [effects] = torch.autograd.grad(log_probs[range(len(ids)), ids].sum(), log_gate)
    if not effects.isfinite().all():
        raise InputError("The model's gradients overflowed. Try the dtype float32.")
    question = family.embed_text(run.prompt.question)
    return TrainingExample(
        prompt, question, place_facts(run.layout), log_probs.detach().half(), effects
    )


def obtain_examples(
    folder: Path, questions: Sequence[Question], options: PromptOptions, workers: Workers
) -> list[Path]:
    """A file for each question. Only those that are missing are made."""
    make_folder(folder / FOLDER)
    paths = {q.id: folder / FOLDER / f"prompt-{at}.safetensors" for at, q in enumerate(questions)}
    missing = [question for question in questions if not paths[question.id].exists()]
    made = workers.run(_make, [(options, group) for group in by_input(missing)])
    for id, content in tracked(made, "Caching features", len(missing), "questions", workers.report):
        write_atomically(paths[id], content)
    return list(paths.values())


def _make(
    engine: Engine, task: tuple[PromptOptions, list[Question]]
) -> Iterator[tuple[str, bytes]]:
    options, questions = task
    media = open_input(questions[0])
    for question in questions:
        with naming(question):
            run = engine.start(request_of(media, question, options, BASELINE.recipe))
            yield question.id, make_example(run).to_bytes()
    engine.clear_cache()


def gated_logits(
    family: Family, prompt: PromptInputs, kept: list[int], log_gate: Tensor, count: int
) -> Tensor:
    """The logits of the last ``count`` rows, with a gradient to the gate of each ``kept`` token.

    A gate scales all attention to its token, so that 1 keeps it and 0 is as good as dropping it.
    """
    rows = torch.arange(len(prompt.ids))
    survivors = Survivors(rows, prompt.visual).after(
        Selection.keeping(kept, len(prompt.visual)), "keep"
    )
    bias = log_gate.new_zeros(len(rows)).index_put((survivors.visual,), log_gate)
    with Prefill(family.language, [replace(survivors, bias=bias)]).running():
        logits: Tensor = family.forward(prompt, use_cache=False, logits_to_keep=count).logits
    return logits[0, -count:].float()


@dataclass(frozen=True)
class Phase:
    title: str
    steps: int
    """Each on one example."""
    batch: int
    rate: float
    loss: Callable[[Tensor, TrainingExample], Tensor]


def phases(family: Family, steps: int) -> list[Phase]:
    def divergence(scores: Tensor, example: TrainingExample) -> Tensor:
        return gated_divergence(family, scores, example)

    return [
        Phase("Fitting QVS to the effects", 4 * steps, 4, 2e-3, effect_error),
        Phase("Tuning QVS through the gate", steps, 8, 5e-4, divergence),
    ]


def effect_error(scores: Tensor, example: TrainingExample) -> Tensor:
    """Against the size of each effect, standardised: a sure answer has tiny gradients."""
    size = example.effects.abs()
    target = (size + 0.1 * size.mean() + 1e-30).log()
    return mse_loss(scores, (target - target.mean()) / (target.std(correction=0) + 1e-6))


def gated_divergence(family: Family, scores: Tensor, example: TrainingExample) -> Tensor:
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
    """Train QVS. Each step is seeded by its number, so a resumed run ends as an unbroken one."""
    torch.manual_seed(seed)
    scorer = QvsScorer(TrainingExample.load(examples[0], device).question.shape[1]).to(device)
    optimisers = [torch.optim.AdamW(scorer.parameters(), weight_decay=0.1) for _ in schedule]
    parts: list[QvsScorer | torch.optim.AdamW] = [scorer, *optimisers]
    done, first = _restore(checkpoint, parts), 0
    for phase, optimiser in zip(schedule, optimisers, strict=True):
        left = range(max(done - first, 0), phase.steps)
        for step in tracked(left, phase.title, len(left), "steps", report):
            torch.manual_seed(random.Random(f"{seed} {first + step}").getrandbits(63))
            example = TrainingExample.load(_drawn(examples, seed, first + step), device)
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
