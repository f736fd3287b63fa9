"""The one comparison of runs with the unpruned model, for the page, commands and studies."""

from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass
from typing import TypeVar

from prunescope.core.errors import unknown
from prunescope.core.progress import Monitor, ignore
from prunescope.core.recipe import Recipe
from prunescope.engine import Engine, Execution, answer_together, batch_size
from prunescope.methods.framework.encoder import LOW_PRECISIONS
from prunescope.methods.framework.recipe import resolve
from prunescope.records.run import Divergence, RunRecord

_FEW = 3  # so many answers take hardly longer in a batch than one alone
_K = TypeVar("_K", bound=Hashable)


@dataclass(frozen=True)
class Side:
    """A finished run, beside the unpruned one that it is measured against."""

    run: Execution
    record: RunRecord
    baseline: Execution
    unpruned: RunRecord
    divergence: Divergence

    def rival(self, engine: Engine, monitor: Monitor) -> tuple[RunRecord, Divergence] | None:
        """The run on a smaller input that encodes about as much as a cut before the encoder."""
        if (request := self.run.rival()) is None:
            return None
        (rival := engine.start(request, monitor)).answer(uses_drafts=True)
        return rival.record(), rival.divergence_from(self.baseline)


def in_precision(recipe: Recipe, precision: str | None) -> Recipe:
    """The recipe in the low precision that all runs share, unless it names its own."""
    if precision not in (None, *LOW_PRECISIONS):
        raise unknown("precision", precision, LOW_PRECISIONS)
    if not precision or recipe.fast or resolve(recipe).encoder.precision:
        return recipe
    return recipe.override(encoder="+".join(filter(None, [recipe.encoder, precision])))


def compare(
    pairs: Iterable[tuple[_K, Execution, Execution]],
    *,
    soonest: bool = False,
    before: Callable[[Execution], None] = ignore,
    after: Callable[[Execution, RunRecord], None] = lambda run, record: None,
) -> Iterator[tuple[_K, Side]]:
    """Finish each named run and its baseline, which several may share. Answers come in batches.

    With ``soonest``, the runs with least left to encode do not wait for the others. ``before`` and
    ``after`` are called around each answer.
    """
    left = {name: (run, baseline) for name, run, baseline in pairs}
    records: dict[Execution, RunRecord] = {}
    for batch in _batches(left.values(), soonest):
        for run in batch:
            before(run)
        answer_together(batch, uses_drafts=True)
        for run in batch:  # first, as taking a divergence adds to a run's timings
            records[run] = run.record()
            after(run, records[run])
        for name in [name for name, pair in left.items() if records.keys() >= {*pair}]:
            run, baseline = left.pop(name)  # which frees its tensors
            record = records[run] if run is baseline else records.pop(run)
            divergence = run.divergence_from(baseline)
            yield name, Side(run, record, baseline, records[baseline], divergence)


def _batches(
    pairs: Iterable[tuple[Execution, Execution]], soonest: bool
) -> Iterator[list[Execution]]:
    waiting = list(dict.fromkeys(one for run, baseline in pairs for one in (baseline, run)))
    if len(waiting) > _FEW and not soonest:  # the baseline goes first, to be the others' draft
        yield [waiting.pop(0)]
    while waiting:
        batch = (_soonest(waiting) if soonest else waiting)[: batch_size(waiting)]
        waiting = [run for run in waiting if run not in batch]
        yield batch


def _soonest(runs: list[Execution]) -> list[Execution]:
    """The run with least left to encode, and those that its encoding serves too."""
    missing = {run: run.vision.missing() for run in runs}
    # Of two runs with as many patches, one with a reduced encoder is the sooner.
    first = min(runs, key=lambda run: (sum(missing[run].values()), not run.vision.plan))
    return [run for run in runs if missing[run].keys() <= missing[first].keys()]
