"""The SKIP re-creation against dense retrieval, no retrieval, and each of its parts switched over.

Its arguments are those of `prunescope skip train`, on the test split of `knowledge_questions`.
"""

import json
import sys
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from statistics import fmean

import numpy as np
from numpy.typing import NDArray

from benchmarks.measuring import with_interval
from prunescope.app.cli.arguments import make_parser
from prunescope.app.cli.options import options_of, workers_of
from prunescope.core.recipe import Recipe
from prunescope.engine import Engine
from prunescope.inspector.question_files import SamplingOptions
from prunescope.questions import by_input, marking
from prunescope.questions.benchmarks import benchmarks_of
from prunescope.questions.prompts import fitted_options, open_input, request_of
from prunescope.records.journal import RESULTS_FILE, Journal
from prunescope.records.questions import PromptOptions, Question
from prunescope.records.skip import DENSE, Parts, SkipAnswer
from prunescope.records.study import Interval
from prunescope.skip.pipeline import ask
from prunescope.skip.training.fitting import Corpus, index_of
from prunescope.studies.statistics import DIFFERENCE, SHARE, UNBOUNDED, Floats, Mean

_VARIANTS = {
    "Dense retrieval": DENSE,
    "No retrieval": replace(DENSE, retrieval=False),
    "SKIP": Parts(),
    "with focus": Parts(focus=True),
    "with regions": Parts(regions=True),
    "without QVS": Parts(qvs=False),
    "without sparse attention": Parts(sparse_attention=False),
    "without the controller": Parts(controller=False),
    "without the fast path": Parts(fast_path=False),
}
_CONTROL = "Dense retrieval"
_KINDS = {
    "Facts": ("invented", "category", "parts"),
    "Invented": ("invented",),
    "Picture alone": ("naming", "visual"),
}
_OUTCOMES = ("Right", "Draft taken", "Not retrieved", "Left out", "Read, not used")


@dataclass(frozen=True)
class Outcome:
    question: str
    setting: str
    found: SkipAnswer


def _answer(
    engine: Engine, task: tuple[Corpus, PromptOptions, list[Question]]
) -> Iterator[Outcome]:
    corpus, options, questions = task
    media, index = open_input(questions[0]), index_of(corpus)
    for question in questions:
        request = request_of(media, question, options, Recipe())
        for name, parts in _VARIANTS.items():
            yield Outcome(question.id, name, ask(engine, index, request, parts))
    engine.clear_cache()


def main() -> None:
    flags = make_parser().parse_args(["skip", "train", *sys.argv[1:]])
    rows = map(json.loads, flags.questions.read_text().splitlines())
    wanted = {row["id"]: row["passage"] for row in rows if "passage" in row}
    flags.out.mkdir(parents=True, exist_ok=True)
    journal = Journal(flags.out / RESULTS_FILE, Outcome, lambda one: (one.question, one.setting))
    corpus = Corpus(flags.passages.resolve(), flags.embedder, "")
    with workers_of(flags) as workers:
        given, files = options_of(SamplingOptions, flags), benchmarks_of(flags.questions, flags.out)
        questions = given.read(files, print, workers.report, strict=True).questions
        options = fitted_options(given.prompt_options(), questions, workers.describe(), print)
        left = [q for q in questions if any((q.id, n) not in journal.entries for n in _VARIANTS)]
        outcomes = workers.run(_answer, [(corpus, options, group) for group in by_input(left)])
        journal.extend(outcomes, "Answering", len(left) * len(_VARIANTS), workers.report)
    found = {name: [journal.entries[q.id, name].found for q in questions] for name in _VARIANTS}
    scores = {
        name: np.array(
            [marking.score(a.answer, q, options) or 0 for a, q in zip(own, questions, strict=True)]
        )
        for name, own in found.items()
    }
    _print_accuracy(questions, scores)
    _print_cost(questions, found)
    _print_errors(questions, found, scores, wanted)


def _print_accuracy(questions: list[Question], scores: dict[str, Floats]) -> None:
    inputs = [question.fingerprint for question in questions]
    kinds = {name: np.isin([q.capability for q in questions], own) for name, own in _KINDS.items()}

    def shown(
        values: Floats, among: NDArray[np.bool_] | bool = True, bounds: Interval = SHARE
    ) -> str:
        return with_interval(Mean(np.where(among, values, np.nan), inputs, bounds), 0, 100)

    counted = (f"{name} ({among.sum()})" for name, among in kinds.items())
    _print_row("\nAccuracy", f"All ({len(questions)})", *counted, "Facts, minus dense")
    for name, own in scores.items():
        by_kind = (shown(own, among) for among in kinds.values())
        _print_row(
            name, shown(own), *by_kind, shown(own - scores[_CONTROL], kinds["Facts"], DIFFERENCE)
        )


def _print_cost(questions: list[Question], found: dict[str, list[SkipAnswer]]) -> None:
    inputs = [question.fingerprint for question in questions]
    totals = {
        name: np.array([sum(own.timings_ms.values()) for own in answers])
        for name, answers in found.items()
    }
    columns = "Passages", "Prompt", "All prompts", "Fast path, %", "Encoding, s", "The rest, s"
    _print_row("\nCost", *columns, "Speed-up")
    for name, answers in found.items():
        encoding = fmean(own.timings_ms["encode"] for own in answers)
        _print_row(
            name,
            f"{fmean(len(own.passages) for own in answers):.1f}",
            f"{fmean(own.tokens.prompt for own in answers):.0f}",
            f"{fmean(own.tokens.all_passes for own in answers):.0f}",
            f"{100 * fmean(own.fast_path for own in answers):.0f}",
            f"{encoding / 1000:.1f}",
            f"{(totals[name].mean() - encoding) / 1000:.1f}",
            with_interval(
                Mean(totals[_CONTROL] / totals[name], inputs, UNBOUNDED, totals[name]), 2
            ),
        )


def _print_errors(
    questions: list[Question],
    found: dict[str, list[SkipAnswer]],
    scores: dict[str, Floats],
    wanted: dict[str, str],
) -> None:
    _print_row("\nQuestions on facts", *_OUTCOMES)
    for name, answers in found.items():
        counts = Counter(
            _outcome(own, score, wanted[question.id])
            for question, own, score in zip(questions, answers, scores[name], strict=True)
            if question.capability in _KINDS["Facts"]
        )
        _print_row(name, *(str(counts[outcome]) for outcome in _OUTCOMES))


def _outcome(found: SkipAnswer, score: float, passage: str) -> str:
    """Where the fact was lost, if it was."""
    if score:
        return "Right"
    if found.fast_path:
        return "Draft taken"
    if passage in (own.id for own in found.passages):
        return "Read, not used"
    return "Left out" if passage in (own.id for own in found.left_out) else "Not retrieved"


def _print_row(*cells: str) -> None:
    print(*cells, sep=" | ")


if __name__ == "__main__":
    main()
