"""Turns the flags that several commands share into recipes, requests and engines."""

import argparse
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import fields, replace
from pathlib import Path
from typing import TypeVar

from prunescope.app.cli.console import ProgressLine
from prunescope.core.defaults import model_name
from prunescope.core.progress import Progress
from prunescope.core.recipe import KEYWORDS, Recipe, split_knobs
from prunescope.engine import Engine, Request, check_request, default_question
from prunescope.inspector.options import Options
from prunescope.media import Media
from prunescope.media.loading import Source
from prunescope.media.masks import Mask, load_with_mask, with_events, with_points
from prunescope.media.masks.marks import parse_events, parse_points
from prunescope.methods.framework.recipe import resolve
from prunescope.skip.weights import WeightSource
from prunescope.studies.workers import ModelSpec, RayWorkers, Workers

_Options = TypeVar("_Options", bound=Options)


def recipe_of(flags: argparse.Namespace, base: Recipe | None = None) -> Recipe:
    """``base``, overridden by any ``--recipe``, overridden by the other flags."""
    recipe, given = base or Recipe(), {name: getattr(flags, name, None) for name in KEYWORDS}
    if path := getattr(flags, "recipe", None):
        recipe = recipe.override(**Recipe.load(path).to_dict())
    given["set"] = dict(split_knobs(given["set"] or []))
    return recipe.override(**given)


def request_of(flags: argparse.Namespace, recipe: Recipe) -> Request:
    """Checked as far as it can be before the model loads."""
    media, mask = inputs_of(flags, recipe, lambda flags: flags.media)
    question = default_question(media) if flags.question is None else flags.question
    check_request(request := Request(media, question, recipe, mask))
    return request


def with_own_prompt(request: Request, flags: argparse.Namespace, engine: Engine) -> Request:
    """The request with the model's own prompt, if it has one and no question was given."""
    own = engine.model.own_prompt
    return replace(request, question=own) if own and flags.question is None else request


def inputs_of(
    flags: argparse.Namespace,
    recipe: Recipe,
    open_input: Callable[[argparse.Namespace], Media | Source],
) -> tuple[Media, Mask | None]:
    """A slip in the recipe or a point is refused before the wait for a large input."""
    resolve(recipe)
    points, events = parse_points(flags.point), parse_events(flags.event)
    media, mask = load_with_mask(open_input(flags), flags.mask or None, flags.series, flags.pages)
    return media, with_events(with_points(mask, points, media), events, media)


def engine_of(flags: argparse.Namespace, report: Callable[[Progress], None]) -> Engine:
    scorers = WeightSource.at(flags.weights)
    return Engine.open(model_name(flags.model), flags.device, flags.dtype, scorers, report)


@contextmanager
def workers_of(flags: argparse.Namespace) -> Iterator[Workers]:
    """The workers that the flags ask for. They load nothing until there is work."""
    plugins = tuple(str(Path(plugin).expanduser().resolve()) for plugin in flags.plugin)
    scorers = WeightSource.at(flags.weights)
    spec = ModelSpec(model_name(flags.model), flags.device, flags.dtype, plugins, scorers)
    with ProgressLine() as progress:
        workers = RayWorkers(spec, flags.ray, progress) if flags.ray else Workers(spec, progress)
        with closing(workers):
            yield workers


def options_of(kind: type[_Options], flags: argparse.Namespace) -> _Options:
    """A field that the command has no flag for keeps its default."""
    return kind(**{f.name: getattr(flags, f.name) for f in fields(kind) if f.name in flags})
