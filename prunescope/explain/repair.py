"""Finds a small set of cut tokens whose return makes the model write the unpruned answer."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace

from prunescope.core.errors import InputError
from prunescope.core.progress import Monitor, Progress
from prunescope.core.words import changed_words, split_words
from prunescope.engine import Engine, Request
from prunescope.explain.gradients import Gradients
from prunescope.explain.pairs import answered_pair
from prunescope.explain.trials import Trials
from prunescope.explain.why import evidence_of
from prunescope.records.explanations import Repair

MOST_RUNS, MOST_RUNS_WITH_ENCODING = 40, 20
_GENERATIONS = 2
"""Runs that the search leaves for real generations."""


def repair(engine: Engine, request: Request, unpruned: Request, monitor: Monitor) -> Repair:
    own, reference = answered_pair(engine, request, unpruned, monitor)
    said, wanted, selection = own.answer(), reference.answer(), own.select().selection
    if said.text == wanted.text:
        raise InputError("The answer is the unpruned one, so there is nothing to repair.")
    cut = sorted(set(range(len(own.layout))).difference(selection.kept))
    # The stages of each run would report too, and hide how far the search has come.
    trials = Trials(engine.start(request, Monitor(stop=monitor.stop)))
    most_runs, runs = MOST_RUNS_WITH_ENCODING if selection.never_encoded else MOST_RUNS, 0

    def count_run() -> None:
        nonlocal runs
        monitor.report(Progress("Repairing", runs, most_runs, "runs at most"))
        runs += 1

    def misses(tokens: list[int]) -> list[int]:
        count_run()
        return trials.misses(tokens, wanted.ids)

    search = Search(misses, most_runs - _GENERATIONS)
    encoder = own.recipe.encoder.inside
    if not cut or (encoder != reference.recipe.encoder and search.missed(cut)):
        cause = f"the encoder reduction {encoder.spec}" if encoder else "the encoder or rounding"
        raise InputError(
            f"The answer differs even with every token, so {cause} changed it, "
            "and no returned token can undo that."
        )
    gradients, everywhere = Gradients(reference), range(len(wanted.ids))
    search.grow(cut, lambda places: evidence_of(gradients.of(places or everywhere)).tolist())
    minimal, target = search.shrink(), _changed_span(wanted.text, said.text)
    # Returning everything is no finding, unless it is known that every token is needed.
    useful = [tokens for tokens in reversed(search.passed) if minimal or len(tokens) < len(cut)]
    # A teacher-forced pass rounds differently, so only a real generation settles it.
    for attempt, tokens in enumerate(useful[:_GENERATIONS]):
        count_run()
        if (text := trials.answer(tokens).text) == wanted.text:
            found = Repair(True, sorted(tokens), target, text, runs, most_runs)
            return replace(found, minimal=minimal and not attempt)
    return Repair(False, [], target, said.text, runs, most_runs)


@dataclass
class Search:
    """Doubles a set until no place of the answer is missed, and then thins it out."""

    misses: Callable[[list[int]], list[int]]
    """Runs the model with these tokens returned."""
    most_runs: int
    passed: list[list[int]] = field(default_factory=list)
    """Ever smaller sets that missed nothing, each with its likeliest tokens first."""
    _known: dict[frozenset[int], list[int]] = field(default_factory=dict)

    def missed(self, tokens: list[int]) -> list[int]:
        if (key := frozenset(tokens)) not in self._known:
            self._known[key] = self.misses(tokens)
        return self._known[key]

    def grow(self, candidates: list[int], evidence_for: Callable[[list[int]], list[float]]) -> None:
        """Each round adds the tokens with most evidence for the places that are still missed."""
        tokens: list[int] = []
        # With no token the real answer is known to differ, even if a forced pass misses nothing.
        while len(tokens) < len(candidates) and self._has_runs():
            evidence = evidence_for(self.missed(tokens))
            left = sorted(set(candidates).difference(tokens), key=lambda token: -evidence[token])
            tokens = tokens + left[: max(2, len(tokens))]
            if not self.missed(tokens):
                self.passed.append(tokens)
                return

    def shrink(self) -> bool:
        """Leave out ever smaller parts. Returns whether no single token can be left out now."""
        if not self.passed:
            return False
        size = len(self.passed[-1])
        while True:
            size, before = max(1, min(size, len(self.passed[-1])) // 2), len(self.passed)
            for part in _parts(self.passed[-1], size):
                if not (rest := [token for token in self.passed[-1] if token not in part]):
                    continue
                if not (frozenset(rest) in self._known or self._has_runs()):
                    return False
                if not self.missed(rest):
                    self.passed.append(rest)
            if size == 1 and len(self.passed) == before:
                return True

    def _has_runs(self) -> bool:
        return len(self._known) < self.most_runs


def _parts(tokens: list[int], size: int) -> Iterator[set[int]]:
    """From the end, where the least likely tokens are."""
    return (set(tokens[max(0, end - size) : end]) for end in range(len(tokens), 0, -size))


def _changed_span(text: str, other: str) -> str:
    changed = [at for at, differs in enumerate(changed_words(text, other)) if differs]
    return "".join(split_words(text)[changed[0] : changed[-1] + 1]).strip() if changed else text
