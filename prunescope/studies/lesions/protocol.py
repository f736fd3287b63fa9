"""What is done to every scan of a lesion study."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

from prunescope.core.progress import ignore
from prunescope.core.recipe import Recipe
from prunescope.questions.prompts import frames_for
from prunescope.records.questions import PromptOptions, Question
from prunescope.records.study import Arm, Entry, digest
from prunescope.studies.answers import Job
from prunescope.studies.study import Study, planning
from prunescope.studies.workers import Workers

_E = TypeVar("_E", bound=Entry)
_NO_PROMPT = PromptOptions(frames=1)  # a lesion study's own settings are part of what it asks


@dataclass(frozen=True)
class LesionProtocol:
    arms: list[Arm]
    shared: Recipe
    """The slices, window and crop."""
    question: str
    encoders: list[Recipe]
    """As the user named them."""
    folder: Path

    def with_frames(self, workers: Workers, note: Callable[[str], None]) -> "LesionProtocol":
        """If it names no count of slices, this loads the model for its default."""
        frames = self.shared.frames or frames_for(workers.describe(), note)
        return replace(self, shared=self.shared.override(frames=frames))

    def asking(self, path: str, *content: object) -> Question:
        """The question about a scan, filed by all that its results depend on."""
        name = digest(self.shared, *content)
        return Question(name, 0, path, self.question, kind="volume", fingerprint=name)

    @contextmanager
    def study(
        self, workers: Workers, name: str, questions: list[Question], kind: type[_E], job: Job[_E]
    ) -> Iterator[Study[_E]]:
        """With a result for every arm on each of ``questions``, unless it failed."""
        plan, results = self.folder / "lesions-plan.json", self.folder / f"results-{name}.jsonl"
        with planning(
            workers, plan, "lesion study", [], questions, _NO_PROMPT, ignore, encoders=self.encoders
        ):
            study = Study(results, kind, job, _NO_PROMPT, workers)
            study.obtain(questions, self.arms, "Running")
            yield study
