"""The flags that say how a question file is read and asked, and what it was found to hold."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from prunescope.core.errors import InputError, require_integer
from prunescope.core.layout import MediaKind
from prunescope.core.progress import Progress
from prunescope.questions import Reading, read_questions
from prunescope.questions.prompts import OPTIONS, preview, prompt_options
from prunescope.records.questions import PromptOptions, Question
from prunescope.records.sweep import Failure
from prunescope.studies.frames import UNNAMED
from prunescope.studies.grid import counts_of
from prunescope.viewers.reports.sweep import failure_lines


@dataclass(frozen=True)
class ReadQuestions:
    questions: list[Question]
    unusable: list[Failure]

    @property
    def kinds(self) -> set[MediaKind]:
        return {question.kind for question in self.questions}

    def check(self, options: PromptOptions) -> None:
        """Refuses options that no question can take."""
        if options.sampling == "mask" and not any(question.mask for question in self.questions):
            raise InputError("--sampling mask needs labels, and no question has a mask.")

    def about(self, options: PromptOptions) -> list[str]:
        """To show before the model loads."""
        lines = failure_lines(self.unusable)
        for title, text in preview(self.questions, options).items():
            first, *rest = text.splitlines()
            lines += [f"{title}: {first}", *(f"  {line}" for line in rest)]
        return lines


@dataclass(frozen=True, kw_only=True)
class QuestionOptions:
    """As they were given."""

    limit: int | None = None
    seed: int = 0
    suffix: str | None = None
    match: str | None = None
    short_tokens: int | None = None
    long_tokens: int | None = None
    media_root: Any = None
    column: Any = None
    where: Any = None
    metric: Any = None

    def read(
        self,
        file: Path,
        note: Callable[[str], None],
        report: Callable[[Progress], None],
        *,
        within: Path | None = None,
        strict: bool = False,
    ) -> ReadQuestions:
        """A row that cannot be used is listed, or if ``strict``, refused.

        With ``within``, a row can name no file outside that folder.
        """
        unusable: list[Failure] = []
        questions = read_questions(
            *(file, self.limit, require_integer("seed", self.seed), note, report),
            reading=Reading(self.media_root, self.column, self.where, self.metric, within),
            failed=None if strict else lambda line, cause: unusable.append(Failure(line, cause)),
        )
        return ReadQuestions(questions, unusable)


def options_among(flags: Mapping[str, Any]) -> PromptOptions:
    """The flags that are prompt options, for work that sweeps none of them."""
    given = {name: flags.get(name) for name in OPTIONS}
    frames = given.pop("frames")
    return prompt_options(UNNAMED if frames is None else max(counts_of(frames, "frames")), **given)
