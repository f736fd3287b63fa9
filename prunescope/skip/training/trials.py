"""The recorded sweep that SKIP's other parts are fitted on: every question in every variant."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from prunescope.core.progress import Monitor
from prunescope.engine import Answer, Engine
from prunescope.questions import by_input, marking
from prunescope.questions.prompts import naming, open_input, prompt_of
from prunescope.records.journal import RESULTS_FILE, Journal
from prunescope.records.questions import PromptOptions, Question
from prunescope.records.skip import DENSE, Budgets, Parts
from prunescope.records.training import Trial
from prunescope.skip.index import PassageIndex, index_file
from prunescope.skip.passages import read_passages
from prunescope.skip.pipeline import FIXED_BUDGETS, SkipRun
from prunescope.studies.measuring import BASELINE
from prunescope.studies.requests import request_of
from prunescope.studies.workers import Workers

DRAFT, CONTROL = "draft", "dense"


@dataclass(frozen=True)
class SlowPath:
    """Retrieval with these budgets and this edge threshold."""

    budgets: Budgets
    edge_threshold: float

    def __str__(self) -> str:
        """Its id in the stored trials."""
        share, count = self.budgets.visual_share, self.budgets.passages
        return f"{share:.0%} and {count} passages by one query, edges from {self.edge_threshold}"


Variant = SlowPath | str


@dataclass(frozen=True)
class Corpus:
    """Passages by their path, so that each worker opens the index once."""

    path: Path
    embedder: str
    digest: str


@dataclass(frozen=True)
class _Task:
    corpus: Corpus
    options: PromptOptions
    work: list[tuple[Question, list[Variant]]]


class Trials:
    def __init__(
        self, folder: Path, questions: Sequence[Question], options: PromptOptions, corpus: Corpus
    ) -> None:
        self.questions, self._options, self._corpus = questions, options, corpus
        self._journal = Journal(folder / RESULTS_FILE, Trial)

    def obtain(self, workers: Workers, variants: Sequence[Variant], title: str) -> None:
        def wanted(question: Question) -> Sequence[Variant]:
            return variants if question.answers else [CONTROL, *variants]

        work, count = self._journal.missing(
            by_input(self.questions), wanted, lambda question, variant: (question.id, str(variant))
        )
        tasks = [_Task(self._corpus, self._options, some) for some in work]
        self._journal.extend(workers.run(_try, tasks), title, count, workers.report)

    def of(self, variant: Variant) -> list[Trial]:
        return [self._journal.entries[question.id, str(variant)] for question in self.questions]

    def scores(self, variant: Variant) -> list[float]:
        """For each question: its mark, or with no label, whether the dense pipeline agrees."""
        return list(map(self._score, self.questions, self.of(variant)))

    def matches(self) -> list[float]:
        """For each question: its cosine to the nearest passage."""
        index = index_of(self._corpus)
        prompts = [prompt_of(question, self._options) for question in self.questions]
        return [index.best_match(vector)[1] for vector in index.embedder.queries(prompts)]

    def _score(self, question: Question, own: Trial) -> float:
        if own.score is not None:
            return own.score
        dense = self._journal.entries[question.id, CONTROL]
        return float(marking.agree(own.answer, dense.answer, question, self._options))


@lru_cache(maxsize=1)
def index_of(corpus: Corpus) -> PassageIndex:
    file = index_file(corpus.path, corpus.embedder)
    return PassageIndex(read_passages([corpus.path]), corpus.embedder, file)


def _try(engine: Engine, task: _Task) -> Iterator[Trial]:
    index, media = index_of(task.corpus), open_input(task.work[0][0])
    for question, variants in task.work:
        request = request_of(media, question, task.options, BASELINE)
        for variant in variants:
            with naming(question):
                parts = DENSE if variant == CONTROL else Parts()
                run = SkipRun(engine, index, request, parts, Monitor())
                answer = _answer(run, variant)
            yield Trial(
                question=question.id,
                setting=str(variant),
                answer=answer.text,
                score=marking.score(answer.text, question, task.options),
                confidence=answer.probability,
                prompt_tokens=run.prompt_lengths[-1],
                features=run.features().tolist() if variant == DRAFT else None,
            )
    engine.clear_cache()


def _answer(run: SkipRun, variant: Variant) -> Answer:
    if isinstance(variant, SlowPath):
        return run.slow_path(variant.budgets, variant.edge_threshold)[0]
    return run.draft() if variant == DRAFT else run.slow_path(FIXED_BUDGETS, 0)[0]
