"""Compares the hooked model with the stock one. An untested family must pass before it is used."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch import Tensor

from prunescope import assets
from prunescope.core.defaults import cache_folder
from prunescope.core.digests import digest_of
from prunescope.core.errors import InputError, one_line
from prunescope.core.files import make_folder, write_atomically
from prunescope.core.progress import Monitor, Progress, ignore
from prunescope.core.recipe import Recipe
from prunescope.engine.cache import StageCache
from prunescope.engine.context import Clock, Context
from prunescope.engine.decoding import Continuation
from prunescope.engine.execution import Execution, versions
from prunescope.engine.hooks import Prefill, PromptState
from prunescope.engine.model import ModelInfo, load_scorer
from prunescope.engine.preparation import visuals_of
from prunescope.engine.request import Request
from prunescope.media import load
from prunescope.models.family import Family
from prunescope.models.hooks import hooked, replaced

GREEDY = {"do_sample": False, "repetition_penalty": 1.0, "use_cache": True}
INPUTS = {"picture": "coffee.png", "clip": "cockatoo.mp4", "scan": "chest_ct.nii.gz"}

Verdict = tuple[bool, str]


def require_parity(family: Family, report: Callable[[Progress], None] = ignore) -> None:
    """Raises ValueError with the cause. If only clips fail, their frames are given as pictures."""
    if family.is_tested:
        return
    attention = family.model.config._attn_implementation
    identity = digest_of(family.settings, versions(), family.model.dtype, attention)
    memo = cache_folder() / "checked" / identity
    if memo.is_file():
        family.takes_video &= memo.read_bytes() == b"True"
        return
    report(Progress("Checking a family that is new to us against the stock model"))
    with ExitStack() as stack, hooked({}):
        for module in family.model.modules():
            stack.enter_context(replaced(module, "training", False))
        try:
            fault = next(_faults(family), None)
        except InputError as error:
            fault = one_line(error).removeprefix("This model cannot take the input: ")
        except Exception as error:  # a model of an unknown shape can fail anywhere
            fault = f"its parts cannot be run apart ({type(error).__name__}: {one_line(error)})"
    if fault:
        name = family.model.config.model_type
        raise ValueError(f"its family {name!r} fails our check, as {fault}")
    with suppress(InputError):
        make_folder(memo.parent)
        write_atomically(memo, str(family.takes_video).encode())


def _faults(family: Family) -> Iterator[str]:
    model, cache = ModelInfo.of(family), StageCache()

    def start(noun: str, method: str = "none", layer: int | None = None) -> Execution:
        knobs = {} if layer is None else {"layer": layer}
        recipe = Recipe(method=method, budget=0.25, set=knobs, frames=2, max_new_tokens=3)
        media = load(assets.FOLDER / INPUTS[noun])
        request = Request(media, assets.PLAIN_QUESTION, recipe, ignore_eos=True)
        context = Context(cache, Clock(family.device), Monitor())
        return Execution.start(family, model, request, context, partial(load_scorer, None, model))

    unpruned, dropped = start("picture"), start("picture", "random")
    pruned = start("picture", "dive", min(1, family.language.last_cut))
    checks: dict[str, Callable[[], Verdict]] = {
        "a picture differs from stock generate": lambda: equals_stock(unpruned),
        "two pictures differ from stock generate": lambda: equals_stock(start("scan")),
        "dropping differs from a shorter prompt": lambda: equals_shorter(dropped),
        "pruned decoding differs from one uncached pass": lambda: equals_uncached(pruned),
        "a batch differs from its prompts alone": lambda: _equals_alone([unpruned, pruned]),
    }
    for fault, check in checks.items():
        if not (verdict := check())[0]:
            yield f"{fault} ({verdict[1]})"
    if family.takes_video:
        try:
            family.takes_video = equals_stock(start("clip"))[0]
        except Exception:
            family.takes_video = False


def stock_inputs(run: Execution) -> Any:
    inputs = run.family.process(visuals_of(run.family, run.sample), run.prompt.question)
    return inputs.to(run.family.device, run.family.model.dtype)


@torch.no_grad()
def equals_stock(run: Execution) -> Verdict:
    """Whether an unpruned run has the stock model's prompt, logits and answer."""
    inputs, family = stock_inputs(run), run.family
    if not inputs["input_ids"][0].cpu().equal(run.prompt.ids):
        return False, "the prompt differs from the processor's"
    options = GREEDY | {"output_logits": True, "return_dict_in_generate": True}
    stock = family.stock.generate(**inputs, **options, max_new_tokens=run.recipe.max_new_tokens)
    ids = stock.sequences[0, len(run.prompt.ids) :].tolist()
    close, detail = _compare(run, decoded_logits(run, ids), torch.cat(stock.logits))
    same = run.answer().ids[: len(ids)] == ids
    # In half precision, rounding alone can tip a near tie.
    lenient = family.model.dtype != torch.float32
    return close and (same or lenient), f"{detail}; {'the same' if same else 'another'} answer"


@torch.no_grad()
def equals_uncached(run: Execution) -> Verdict:
    """Decoding from the shortened cache, against one pass over the prompt and the answer."""
    ids = run.answer().ids
    inputs = run.prompt.inputs.followed_by(ids[:-1])

    def cut(state: PromptState) -> PromptState:
        for at in (at for at, layer in enumerate(run.cuts) if layer == state.layer):
            state = state.cut(run.selection_at(at), run.recipe.positions)
        return state

    survivors = run.prompt.survivors(torch.arange(len(inputs.ids)))
    with Prefill(run.family.language, [survivors], cut).running():
        expected = run.family.forward(inputs, use_cache=False, logits_to_keep=len(ids)).logits[0]
    return _compare(run, decoded_logits(run, ids), expected[-len(ids) :])


@torch.no_grad()
def equals_shorter(run: Execution) -> Verdict:
    """Dropping before the first layer, against the stock model on a prompt without those tokens."""
    family, ids, kept = run.family, run.answer().ids, run.selection().kept
    inputs = run.prompt.inputs.followed_by(ids[:-1])
    survivors = run.prompt.survivors(torch.arange(len(inputs.ids)))
    with (whole := Prefill(family.language, [survivors])).running():
        family.forward(inputs, use_cache=False, logits_to_keep=1)
    left = survivors.after(run.selection(), "keep")
    shorter = replace(
        inputs,
        ids=inputs.ids[left.rows],
        visual=torch.searchsorted(left.rows, left.visual),
        tokens=inputs.tokens[kept],
        injections=tuple(rows[kept] for rows in inputs.injections),
    )
    positions = whole.positions[..., left.rows].to(family.device)
    stock = family.forward(shorter, position_ids=positions, use_cache=True, logits_to_keep=len(ids))
    return _compare(run, decoded_logits(run, ids), stock.logits[0, -len(ids) :])


@torch.no_grad()
def decoded_logits(run: Execution, ids: list[int]) -> Tensor:
    """The logits from which each of ``ids`` would be chosen, fed a token at a time."""
    prefilled = run.prefilled()
    continuation = Continuation(run.family, [prefilled.past])
    later = (continuation.feed([[token]])[0] for token in ids[:-1])
    return torch.cat([prefilled.first_logits[None], *later])


@torch.no_grad()
def _equals_alone(runs: list[Execution]) -> Verdict:
    ids = runs[0].answer().ids[:2]
    batch = Continuation(runs[0].family, [run.prefilled().past for run in runs])
    alone = torch.stack([decoded_logits(run, ids)[1] for run in runs])
    return _compare(runs[0], batch.feed([ids[:1]] * len(runs))[:, 0], alone)


def _compare(run: Execution, logits: Tensor, expected: Tensor) -> Verdict:
    rounding = torch.finfo(run.family.model.dtype).eps * float(expected.abs().max())
    gap, allowed = float((logits - expected).abs().max()), max(1e-3, 8 * rounding)
    return gap <= allowed, f"logits within {gap:.1e}, where {allowed:.1e} is allowed"
