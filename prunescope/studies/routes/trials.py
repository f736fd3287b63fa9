"""The model's work in a timed search: each route's KL and time, beside the stock encoder's."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from prunescope.core.errors import InputError
from prunescope.core.recipe import Recipe
from prunescope.engine import Engine
from prunescope.methods.framework.encoder import EncoderPlan
from prunescope.questions import by_input, marking
from prunescope.questions.prompts import naming, open_input
from prunescope.records.journal import Journal
from prunescope.records.questions import PromptOptions, Question
from prunescope.records.run import Hardware
from prunescope.records.timed_routes import STOCK, TRIALS_FILE, Trial
from prunescope.studies.digests import code_digest
from prunescope.studies.measuring import BASELINE, Task
from prunescope.studies.requests import request_of
from prunescope.studies.routes.damage import recipe_of
from prunescope.studies.workers import Workers


class Trials:
    """Those in a folder. None is run twice, so a search that resumes makes the same choices."""

    def __init__(self, folder: Path, options: PromptOptions, workers: Workers) -> None:
        self.workers, self._options = workers, options
        self._journal = Journal(folder / TRIALS_FILE, Trial)
        here, stored = workers.describe().hardware, self._journal.entries.values()
        # On a cluster, it is enough that some of them come from hardware like this worker's.
        if stored and all(trial.hardware != here for trial in stored):
            raise InputError(
                f"The routes in {str(folder)!r} were timed on "
                f"{_named(next(iter(stored)).hardware)}, and this is {_named(here)}. "
                "Resume it there, or choose another --out."
            )

    def obtain(
        self, routes: Sequence[EncoderPlan], questions: Sequence[Question], split: str
    ) -> None:
        recipes = [recipe_of(route.spec) for route in dict.fromkeys(routes)]
        settings = {recipe: _setting(recipe) for recipe in recipes}
        work, count = self._journal.missing(
            by_input(questions), lambda _: recipes, lambda q, recipe: (q.id, settings[recipe])
        )
        # The routes take turns to go first, so that none is always timed on a cold start.
        tasks = [
            Task(self._options, [(question, _rotated(left, turn)) for question, left in some])
            for turn, some in enumerate(work)
        ]
        found = self.workers.run(partial(_run, sealed=split == "sealed"), tasks)
        title = f"Scoring {sum(map(bool, set(routes)))} routes on the {split} split"
        self._journal.extend(found, title, count, self.workers.report)

    def of(self, route: EncoderPlan, questions: Sequence[Question]) -> list[Trial]:
        setting = _setting(recipe_of(route.spec))
        return [self._journal.entries[question.id, setting] for question in questions]


def _run(engine: Engine, task: Task, *, sealed: bool) -> Iterator[Trial]:
    """Before the sealed split, routes that begin alike share blocks. Each is charged in full."""
    engine = engine.with_empty_cache(keep_blocks=not sealed).with_cpu_time()
    media = open_input(task.work[0][0])
    for question, recipes in task.work:
        start = partial(request_of, media, question, task.options)
        with naming(question):
            stock = engine.start(start(BASELINE))
            stock.answer()
            for recipe in recipes:
                own = engine.start(start(recipe))
                answer = own.answer().text if sealed else None
                trial = Trial(
                    question=question.id,
                    setting=_setting(recipe),
                    kl=own.divergence_from(stock).mean_kl,
                    encode_ms=(own.timings.encode, stock.timings.encode),
                    first_token_ms=(own.timings.first_token, stock.timings.first_token),
                    hardware=engine.model.hardware,
                )
                if answer is not None:
                    score = marking.score(answer, question, task.options)
                    trial = replace(trial, answer=answer, score=score)
                yield trial


def _setting(recipe: Recipe) -> str:
    return " ".join(filter(None, [recipe.encoder or STOCK, code_digest(recipe)]))


def _rotated(recipes: list[Recipe], turn: int) -> list[Recipe]:
    return recipes[turn % len(recipes) :] + recipes[: turn % len(recipes)]


def _named(hardware: Hardware) -> str:
    return f"{hardware.name} ({hardware.dtype}, threads: {hardware.threads})"
