"""The training of SKIP for a model: QVS, and with passages, its other parts."""

import hashlib
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from prunescope.assets import QVS_FILE
from prunescope.questions.prompts import fitted_options
from prunescope.records.journal import RESULTS_FILE, lock_folder
from prunescope.records.questions import Question
from prunescope.records.training import (
    Calibration,
    FittingPlan,
    TrainedFor,
    TrainingPlan,
    write_tensors,
)
from prunescope.skip.embedder import open_embedder
from prunescope.skip.index import PassageIndex, index_file
from prunescope.skip.passages import Passage
from prunescope.skip.training import qvs
from prunescope.skip.training.fitting import Corpus, fit_parts
from prunescope.skip.training.qvs import phases, train_scorer
from prunescope.skip.weights import WeightSource
from prunescope.studies.splits import flat, split
from prunescope.studies.workers import Workers

_CHECKPOINT = "checkpoint.pt"
_WORK = f"{qvs.FOLDER}/*", QVS_FILE, _CHECKPOINT


def hold_out(questions: Sequence[Question], seed: int) -> tuple[list[Question], list[Question]]:
    """The training split, and a development split of 30%."""
    parts = split(questions, seed, ("training", "development"), (0, 1, 0, 0, 1, 0, 0, 0, 1, 0))
    return flat(parts["training"]), flat(parts["development"])


class Training:
    """Trains SKIP's parts in steps, each of which resumes from what ``folder`` holds."""

    def __init__(
        self, plan: TrainingPlan, folder: Path, workers: Workers, note: Callable[[str], None]
    ) -> None:
        self._plan, self._folder, self._workers, self._note = plan, folder, workers, note

    def run(
        self, passages: list[Passage], path: Path | None, embedder: str, development: list[Question]
    ) -> Calibration | None:
        """Train every part, or QVS alone if there is no ``path`` of passages."""
        file, folder = self._folder / "training.json", self._folder
        # Whichever of these is left is resumed from, though the others be deleted.
        work = next((pattern for pattern in _WORK if any(folder.glob(pattern))), _WORK[0])
        self._workers.keep_encodings_in(folder)
        model, asked = self._workers.describe(), [*self._plan.questions, *development]
        options = fitted_options(self._plan.prompt_options, asked, model, self._note)
        self._plan = replace(
            self._plan, model_fingerprint=model.fingerprint, prompt_options=options
        )
        with lock_folder(file, self._plan, "training run", [QVS_FILE], work):
            # First, so that a mistyped embedder is not found only after QVS has trained.
            corpus = self._index(passages, path, embedder) if path else None
            if not (self._folder / QVS_FILE).exists():
                self._train_qvs(model.fingerprint)
            return self._fit(corpus, development) if corpus else None

    def _index(self, passages: list[Passage], path: Path, embedder: str) -> Corpus:
        with self._timed("Indexing"):
            PassageIndex(passages, embedder, index_file(path, embedder), self._workers.report)
        digest = hashlib.sha256(repr(passages).encode()).hexdigest()[:16]
        return Corpus(path.expanduser().resolve(), embedder, digest)

    def _train_qvs(self, fingerprint: str) -> None:
        plan, folder, workers = self._plan, self._folder, self._workers
        with self._timed("Caching features"):
            files = qvs.obtain_examples(folder, plan.questions, plan.prompt_options, workers)
        with self._timed("Training QVS"):
            model, checkpoint = workers.engine.model, folder / _CHECKPOINT
            schedule = phases(workers.engine.family, plan.steps)
            scorer = train_scorer(
                files, schedule, plan.seed, model.device, checkpoint, workers.report
            )
        width = scorer.token.in_features
        about = TrainedFor(model=plan.model, fingerprint=fingerprint, width=width)
        write_tensors(folder / QVS_FILE, about, scorer.state_dict())

    def _fit(self, corpus: Corpus, questions: list[Question]) -> Calibration:
        source, folder = WeightSource.at(self._folder), self._folder / "development"
        plan = FittingPlan(
            qvs=str(source.digest),
            embedder=corpus.embedder,
            model_fingerprint=open_embedder(corpus.embedder).fingerprint,
            passages=corpus.digest,
            questions=questions,
        )
        self._workers.use(replace(self._workers.spec, scorers=source))
        with (
            lock_folder(folder / "fitting.json", plan, "development sweep", [RESULTS_FILE]),
            self._timed("Fitting the other parts"),
        ):
            options, seed = self._plan.prompt_options, self._plan.seed
            fitted = fit_parts(folder, plan, corpus, options, self._workers, seed)
            fitted.save(self._folder)
        return fitted.calibration

    @contextmanager
    def _timed(self, task: str) -> Iterator[None]:
        start = time.monotonic()
        yield
        self._note(f"{task} took {time.monotonic() - start:.0f} s.")
