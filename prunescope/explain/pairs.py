"""Starts a pruned run beside the unpruned one, for the tools that compare them token by token."""

from prunescope.core.errors import InputError
from prunescope.core.progress import Monitor
from prunescope.engine import Engine, Execution, Request


def answered_pair(
    engine: Engine, request: Request, unpruned: Request, monitor: Monitor
) -> tuple[Execution, Execution]:
    """Both with their answers, which come from the cache if they are still there."""
    own, reference = (engine.start(one, monitor) for one in (request, unpruned))
    if own.recipe.shrinks:
        raise InputError(
            f"{own.recipe.method.name} gives the model a smaller input, so no token of the full "
            "input is kept or dropped. Use a method that chooses tokens."
        )
    asked = [
        (one.media.fingerprint, one.question, run.layout, run.recipe.max_new_tokens)
        for one, run in ((request, own), (unpruned, reference))
    ]
    if asked[0] != asked[1] or len(reference.select().selection.kept) < len(reference.layout):
        raise InputError(
            "The unpruned run must keep every token, and have the same input, question, frames, "
            "tiles and answer length."
        )
    for execution in (own, reference):
        execution.answer()
    return own, reference
