"""What QVS learns from: a prompt, the full model's own answer, and each token's effect on it."""

import copy
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import Tensor

from prunescope.core.errors import InputError
from prunescope.core.files import make_folder, write_atomically
from prunescope.core.progress import tracked
from prunescope.core.selection import Selection
from prunescope.engine import Engine, Execution
from prunescope.engine.hooks import Prefill, Survivors
from prunescope.methods.qvs import place_facts
from prunescope.models.family import Family
from prunescope.models.inputs import PromptInputs
from prunescope.questions import by_input
from prunescope.questions.prompts import naming, open_input, request_of
from prunescope.records.questions import PromptOptions, Question
from prunescope.records.study import BASELINE
from prunescope.studies.workers import Workers

FOLDER = "examples"
_PLAIN_PARTS = ("question", "places", "reference", "effects")


@dataclass(frozen=True)
class Example:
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
    def load(path: Path, device: torch.device) -> "Example":
        try:
            parts = load_file(path, str(device))
        except SafetensorError as error:
            raise InputError(f"{str(path)!r} is damaged. Delete it to have it redone.") from error
        plain = [parts.pop(name) for name in _PLAIN_PARTS]
        rows = parts.pop("ids").cpu(), parts.pop("visual").cpu()
        prompt = PromptInputs(*rows, parts.pop("tokens"), tuple(parts.pop("injections", ())), parts)
        return Example(prompt, *plain)


def make_example(run: Execution) -> Example:
    """``run`` is the unpruned one."""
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
    return Example(prompt, question, place_facts(run.layout), log_probs.detach().half(), effects)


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
