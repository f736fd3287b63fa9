"""Reads the text of ``--encoder``."""

from dataclasses import replace

from prunescope.core.defaults import ENCODED_SHARE
from prunescope.core.errors import InputError, unknown
from prunescope.core.recipe import parse_budget, plain_name, split_knobs
from prunescope.methods.framework.base import Method, takes_budget
from prunescope.methods.framework.encoder import (
    LOW_PRECISIONS,
    BlockChoice,
    EncoderPlan,
    PatchMerging,
    parse_blocks,
)
from prunescope.methods.framework.registry import make_method, token_methods
from prunescope.methods.mpm import EncoderMpm
from prunescope.methods.tome import ToMe

MERGINGS: dict[str, type[PatchMerging]] = {merging.name: merging for merging in (EncoderMpm, ToMe)}


def make_encoder(spec: str | None) -> EncoderPlan:
    """The plan that text such as ``mpm``, ``focus:40%`` or ``mpm:2,5+int8:0,1`` asks for."""
    plan = EncoderPlan()
    for part in str(spec or "").lower().split("+"):
        name, colon, argument = (piece.strip() for piece in part.partition(":"))
        if name == "skip":
            skipped = {*plan.skipped, *parse_blocks(argument, "skip:4,9")}
            plan = replace(plan, skipped=tuple(sorted(skipped)))
        elif name in LOW_PRECISIONS:
            if plan.precision not in (None, name):
                raise InputError(f"Bad encoder {spec!r}: choose either bf16 or int8.")
            named = parse_blocks(argument, f"{name}:4,5,6") if colon else ()
            everywhere = not named or (plan.precision and not plan.low_blocks)
            blocks = () if everywhere else tuple(sorted({*plan.low_blocks, *named}))
            plan = replace(plan, precision=name, low_blocks=blocks)
        elif name in MERGINGS:
            if plan.merging:
                raise InputError(f"Bad encoder {spec!r}: it can merge in only one way at a time.")
            plan = replace(plan, merging=MERGINGS[name].parse(argument if colon else None))
        elif colon or name not in ("", "none"):
            if name not in (choosers := block_methods()):
                known = [*MERGINGS, "skip", *LOW_PRECISIONS, *choosers, "none"]
                raise unknown("encoder reduction", name, known)
            if plan.before:
                raise InputError(f"Bad encoder {spec!r}: only one method can choose its blocks.")
            plan = replace(plan, before=_block_choice(name, argument))
    return plan


def block_methods() -> dict[str, type[Method]]:
    return {name: method for name, method in token_methods().items() if method.before_encoder}


def _block_choice(name: str, argument: str) -> BlockChoice:
    """``argument`` is any of a budget and knobs, as in ``40%,ablation=random``."""
    parts = [part.strip() for part in argument.split(",") if part.strip()]
    knobs = split_knobs(part for part in parts if "=" in part)
    budgets = [parse_budget(part) for part in parts if "=" not in part]
    method = make_method(name, {plain_name(knob): value for knob, value in knobs})
    if len(budgets) > takes_budget(method):
        allowed = "one budget" if takes_budget(method) else "no budget"
        raise InputError(f"Bad encoder '{name}:{argument}': {name} takes {allowed}.")
    return BlockChoice(method, [*budgets, ENCODED_SHARE][0] if takes_budget(method) else None)
