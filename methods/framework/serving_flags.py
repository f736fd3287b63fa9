"""A recipe as the flags of a serving engine that ships its method."""

from prunescope.core.recipe import Recipe, ServingFlags, tokens_asked
from prunescope.methods.framework.knobs import configure, knob_values
from prunescope.methods.framework.registry import token_methods


def serving_flags(recipe: Recipe | None, total: int | None = None) -> ServingFlags | None:
    """The flags for an engine that ships the method, if the budget is a known share under 1.

    Given the ``total`` of tokens, the rate makes the engine keep the very count that we ask for.
    """
    method = token_methods().get(recipe.method or "") if recipe else None
    if not (recipe and recipe.budget and method and (serving := method.serving)):
        return None
    if total:
        keep = tokens_asked(recipe.budget, total)
        # Half a token aside, as the engines round in floating point: 0.9 keeps 127 of 1,280.
        aimed = keep - 0.5 if serving.rounds_up else keep + 0.5
        share, rate = keep / total, round(1 - aimed / total, len(str(total)) + 1)
    else:
        share, rate = recipe.budget, round(1 - recipe.budget, 6)
    if share >= 1:
        return None
    knobs = knob_values(configure(method, recipe.set))
    percent = min(99, round(100 * (1 - share)))
    lines = [f"It supports {serving.families}.", serving.note]
    for name, own in serving.knobs.items():
        if knobs[name] != own:
            lines.append(f"This recipe picks otherwise: set {name}={str(own).lower()} to match it.")
    lines.append("The flags set only the method and its budget. We have not run them.")
    flags = serving.flags.format(rate=f"{rate:f}".rstrip("0"), percent=percent, **knobs)
    return ServingFlags(serving.engine, flags, " ".join(lines))
