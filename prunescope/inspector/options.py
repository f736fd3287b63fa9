"""Turns the keywords of Python's calls and the commands' flags into recipes and questions."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import partial
from itertools import groupby
from os import PathLike
from pathlib import Path
from typing import Any, Self

from prunescope.core.errors import InputError, is_unset, require_flag, require_integer, unknown
from prunescope.core.layout import MediaKind
from prunescope.core.progress import Progress
from prunescope.core.recipe import Recipe, knob_pairs
from prunescope.methods.framework.recipe import resolve
from prunescope.questions import Reading, read_questions
from prunescope.questions.benchmarks import Benchmark
from prunescope.questions.marking import MetricFunction, by_function
from prunescope.questions.prompts import OPTIONS, UNNAMED, preview, prompt_options
from prunescope.records.questions import PromptOptions, Question
from prunescope.records.study import Failure
from prunescope.studies.grid import Knobs, counts_of, knobs_by_method, listed, method_named
from prunescope.viewers.reports.sweep import failure_lines


def as_recipe(given: object) -> Recipe:
    """The keyword ``recipe``: a Recipe, the path of a saved one, or None."""
    if isinstance(given, str | PathLike):
        return Recipe.load(given)
    if given is None or isinstance(given, Recipe):
        return given or Recipe()
    raise InputError(
        f"recipe must be a Recipe or the path of one, not {type(given).__name__}. "
        "A run's own is run.to_recipe()."
    )


def split_knobs_off(recipe: object, keywords: dict[str, Any]) -> tuple[Recipe, Knobs]:
    """The recipe under ``keywords``, and the knobs that are not for its own method alone."""
    base, knobs = as_recipe(recipe), knob_pairs(keywords.get("set"))
    if base.method is None:
        base, knobs = replace(base, set={}), list({**base.set, **dict(knobs)}.items())
    return base.override(**keywords | {"set": None}), knobs


def compared_recipes(methods: object, recipe: object, keywords: dict[str, Any]) -> list[Recipe]:
    """One for each of ``methods``, which are names or recipes. ``keywords`` override them all."""
    if keywords.get("method") is not None:
        raise InputError('compare takes a list, as in methods=["dive", "carve"], and not method=.')
    base, knobs = split_knobs_off(recipe, keywords)
    recipes = [
        _compared(item, base, keywords | {"set": None}) for item in listed(methods, "method")
    ]
    if len({one.unpruned() for one in recipes}) > 1:
        raise InputError(
            "Compared recipes share one unpruned run, so their frames, tiles, window, crop, "
            "sampling and max_new_tokens must agree. The method downscale compares a smaller "
            "input."
        )
    chosen = [resolve(one).method for one in recipes]
    own = knobs_by_method(chosen, knobs)
    return [
        one.override(set=dict(own[method.name]))
        for one, method in zip(recipes, chosen, strict=True)
    ]


def _compared(item: object, base: Recipe, keywords: dict[str, Any]) -> Recipe:
    if not isinstance(item, Recipe):
        return base.override(method=method_named(item).name)
    # The method is named again, or a shared budget would turn an unpruned recipe into DIVE.
    keywords = {**keywords, "method": item.method}
    return base.override(**item.to_dict()).override(**keywords)


@dataclass(frozen=True)
class ReadQuestions:
    questions: list[Question]
    unusable: list[Failure]
    name: str = field(default="", kw_only=True)
    """Of the benchmark, if there is only one."""

    @property
    def kinds(self) -> set[MediaKind]:
        return {question.kind for question in self.questions}

    def check(self, options: PromptOptions) -> None:
        """Refuses options that no question can take."""
        if options.sampling == "mask" and not any(question.mask for question in self.questions):
            raise InputError("--sampling mask needs labels, and no question has a mask.")

    def about(self, options: PromptOptions) -> list[str]:
        """Lines on the questions, to show before the model loads."""
        lines = failure_lines(self.unusable)
        for name, questions in groupby(self.questions, lambda question: question.benchmark):
            lines += [f"Benchmark: {name}"] * bool(name)
            for title, text in preview(list(questions), options).items():
                first, *rest = text.splitlines()
                lines += [f"{title}: {first}", *(f"  {line}" for line in rest)]
        return lines


@dataclass(frozen=True, kw_only=True)
class Options:
    """A command's flags, as they were given."""

    @classmethod
    def of(cls, keywords: Mapping[str, Any]) -> Self:
        """Options from a Python call's keywords, where None is as good as leaving one out."""
        names = [field.name for field in fields(cls)]
        for name in keywords.keys() - set(names):
            raise unknown("keyword", name, names)
        return cls(**{name: value for name, value in keywords.items() if value is not None})


@dataclass(frozen=True, kw_only=True)
class QuestionOptions(Options):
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
    subtitles: Any = None
    pages: Any = None
    text_layer: bool = False

    @property
    def metric_function(self) -> MetricFunction | None:
        return self.metric if callable(self.metric) else None

    def read(
        self,
        benchmarks: Sequence[Benchmark],
        note: Callable[[str], None],
        report: Callable[[Progress], None],
        *,
        within: Path | None = None,
        strict: bool = False,
    ) -> ReadQuestions:
        """A row that cannot be used is listed, or if ``strict``, refused.

        With ``within``, a row can name no file outside that folder.
        """
        questions, unusable = list[Question](), list[Failure]()
        function, seed = self.metric_function, require_integer("seed", self.seed)

        def fail(name: str, line: int, cause: str) -> None:
            unusable.append(Failure(line, cause, benchmark=name or None))

        for benchmark in benchmarks:
            name = benchmark.name * (len(benchmarks) > 1)
            root = benchmark.root if is_unset(self.media_root) else self.media_root
            reading = Reading(
                media_root=root,
                column=self.column,
                where=self.where,
                metric=None if function else self.metric,
                within=within,
                subtitles=self.subtitles,
                pages=self.pages,
                text_layer=require_flag("text_layer", self.text_layer),
            )
            failed = None if strict else partial(fail, name)
            read = read_questions(
                benchmark.file, self.limit, seed, note, report, reading=reading, failed=failed
            )
            questions += [
                replace(q, id=f"{name}/{q.id}", benchmark=name) if name else q for q in read
            ]
        if function:  # once now, so that a slip in it does not show only after all the answers
            expected = questions[0].answers or ("yes",)
            by_function(function, expected[0], expected, questions[0])
        return ReadQuestions(questions, unusable, name=benchmarks[0].name)


@dataclass(frozen=True, kw_only=True)
class SamplingOptions(QuestionOptions):
    """How inputs are sampled, for work that sweeps no frames or tiles."""

    frames: object = None
    tiles: object = None
    window: Any = None
    crop: Any = None
    sampling: Any = None

    def prompt_options(self) -> PromptOptions:
        given = {name: getattr(self, name, None) for name in OPTIONS}
        for name in (name for name in ("frames", "tiles") if given[name] is not None):
            given[name], *others = counts_of(given[name], name)
            if others:
                raise InputError(f"Give one count of {name}. Only a sweep takes several.")
        return prompt_options(given.pop("frames") or UNNAMED, **given)
