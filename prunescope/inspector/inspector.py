"""The class through which Python does what the commands do."""

import sys
import tempfile
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import fields
from os import PathLike
from pathlib import Path
from typing import Any, Unpack, cast

import torch
from tqdm.auto import tqdm

from prunescope import assets
from prunescope.core import defaults
from prunescope.core.decoding import decoding_options
from prunescope.core.errors import InputError, is_unset, require_count, require_integer, unknown
from prunescope.core.files import FilePath, as_path
from prunescope.core.hardware import choose_device, choose_dtype
from prunescope.core.local_paths import shared_model
from prunescope.core.progress import Monitor, Progress, ignore
from prunescope.core.recipe import KEYWORDS, Budget, Recipe, RecipeKeywords, knob_pairs
from prunescope.engine import Engine, Request, default_question
from prunescope.explain.repair import repair
from prunescope.explain.why import explain
from prunescope.inspector import outputs
from prunescope.inspector.diagnostics import BENCH_RECIPE, Check, run_bench, run_check
from prunescope.inspector.lesions import LesionOptions, run_lesions
from prunescope.inspector.messages import read_messages
from prunescope.inspector.options import as_recipe, compared_recipes, split_knobs_off
from prunescope.inspector.results import Comparison, Evaluation, Explanation, Repair, Report, Run
from prunescope.inspector.routes import RouteOptions, run_routes
from prunescope.inspector.sweeps import SweepOptions, run_sweep
from prunescope.inspector.tuning import TunedRecipe, TuneOptions, run_tuning
from prunescope.media import Media
from prunescope.media.document import Pages
from prunescope.media.loading import Source
from prunescope.media.masks import Mask, load_with_mask, with_events, with_points
from prunescope.media.masks.marks import Points, Stretches
from prunescope.methods.framework.base import Reader
from prunescope.methods.framework.signals import Signal
from prunescope.records.bench import Bench
from prunescope.records.cohort import Cohort
from prunescope.records.lesions import LesionReport
from prunescope.records.routes import Routes
from prunescope.records.timed_routes import TimedRoutes
from prunescope.skip.weights import WeightSource
from prunescope.studies.grid import listed
from prunescope.studies.workers import ModelSpec, Workers

OnProgress = Callable[[Progress], None] | None

_QUIET_SECONDS = 1.0


class Inspector:
    """A model to put under the microscope. Its runs share every stage that they have in common."""

    def __init__(
        self,
        model: FilePath | torch.nn.Module | None = None,
        *,
        processor: object = None,
        device: str | torch.device | None = None,
        dtype: str | torch.dtype | None = None,
        weights: FilePath | None = None,
        on_progress: OnProgress = None,
    ) -> None:
        """``model`` is a hub id, a folder, or a loaded transformers model with its ``processor``.

        A loaded model is left as it is. For the others, ``device`` and ``dtype`` follow the
        hardware. ``weights`` is a folder that `prunescope skip train` wrote.
        """
        self._scorers = WeightSource.at(weights)
        self._latest: Request | None = None
        with monitoring(on_progress) as monitor:
            if model is None or isinstance(model, str | PathLike):
                if processor is not None:
                    raise InputError("processor= goes with a loaded model, not an id or a folder.")
                name = defaults.model_name(model)
                self._engine = Engine.open(name, device, dtype, self._scorers, monitor.report)
            else:
                self._engine = Engine.around(model, processor, self._scorers)
                _check_placement(self._engine, device, dtype)
        self._names_dtype = dtype is not None or processor is not None

    def run(
        self,
        media: Media | Source,
        question: str | None = None,
        *,
        recipe: Recipe | FilePath | None = None,
        series: int | None = None,
        pages: Pages | None = None,
        mask: Mask | Source | None = None,
        point: Points | None = None,
        event: Stretches | None = None,
        out: FilePath | None = None,
        on_progress: OnProgress = None,
        on_text: Callable[[str], None] | None = None,
        stop: threading.Event | None = None,
        **keywords: Unpack[RecipeKeywords],
    ) -> Run:
        """Answer ``question`` about ``media``, which is anything that `load` takes.

        With no question, it is the model's own prompt, a page's transcription, or what is shown.
        The other keywords are those of `Recipe`, and override ``recipe``: method, budget,
        budget_counts, encoder, fast, set, positions, frames, frame_range, time_range, tiles,
        window, crop, sampling and max_new_tokens. ``point`` is (x, y, z) or (x, y, z, diameter) in
        a scan's patient coordinates, and ``event`` a stretch of a clip such as "4:10-4:18"; or
        each a list of those. ``out`` is a folder for the record and overlays. ``on_text`` gets the
        answer so far after each token. Setting ``stop`` raises `CancelledError` here.
        """
        with monitoring(on_progress, on_text, stop) as monitor:
            chosen = as_recipe(recipe).override(**keywords)
            request = self._request(media, question, chosen, series, pages, mask, point, event)
            return self._answer(request, out, monitor)

    def chat(
        self,
        messages: Sequence[Mapping[str, Any]],
        *,
        recipe: Recipe | FilePath | None = None,
        temperature: float | None = None,
        top_p: float | None = None,
        top_k: int | None = None,
        repetition_penalty: float | None = None,
        seed: int | None = None,
        stop_strings: str | Sequence[str] | None = None,
        out: FilePath | None = None,
        on_progress: OnProgress = None,
        on_text: Callable[[str], None] | None = None,
        stop: threading.Event | None = None,
        **keywords: Unpack[RecipeKeywords],
    ) -> Run:
        """Answer the last of OpenAI-style ``messages``. One budget spans all their pictures.

        A part is text, ``{"type": "image_url", "image_url": {"url": ...}}`` with a data URL or a
        path, or ``{"type": "image", "image": ...}`` with anything that `load` takes; and likewise
        for ``video``. The answer is greedy unless ``temperature`` is above 0, and ends before any
        of ``stop_strings``. The other arguments are those of `run`.
        """
        with monitoring(on_progress, on_text, stop) as monitor:
            chosen = as_recipe(recipe).override(**keywords)
            sampling = temperature, top_p, top_k, repetition_penalty, seed
            decoding = decoding_options(*sampling, stop_strings)
            self._latest = request = Request.of(*read_messages(messages), chosen, decoding)
            return self._answer(request, out, monitor)

    def compare(
        self,
        media: Media | Source,
        question: str | None = None,
        methods: Iterable[str | Recipe] | str = defaults.SWEEP_METHODS,
        *,
        precision: str | None = None,
        recipe: Recipe | FilePath | None = None,
        series: int | None = None,
        pages: Pages | None = None,
        mask: Mask | Source | None = None,
        point: Points | None = None,
        event: Stretches | None = None,
        out: FilePath | None = None,
        on_progress: OnProgress = None,
        stop: threading.Event | None = None,
        **keywords: Unpack[RecipeKeywords],
    ) -> Comparison:
        """Run each of ``methods``, which are names or recipes, and the unpruned model.

        The other arguments are those of `run`. A knob in ``set`` goes to every method that has
        it, or to one method if it is named like ``"dive.layer"``. ``precision`` is ``"bf16"`` or
        ``"int8"``, for the encoder of every run, the unpruned one too.
        """
        with monitoring(on_progress, None, stop) as monitor:
            recipes = compared_recipes(methods, recipe, dict(keywords))
            request = self._request(
                media, question, recipes[0].unpruned(), series, pages, mask, point, event
            )
            folder = None if out is None else outputs.checked_folder(out, request)
            return outputs.run_comparison(
                self._current(), request, recipes, precision, folder, monitor
            )

    def signals(
        self,
        media: Media | Source,
        question: str,
        names: Iterable[str] | str,
        *,
        layer: int = 0,
        recipe: Recipe | FilePath | None = None,
        series: int | None = None,
        pages: Pages | None = None,
        on_progress: OnProgress = None,
        stop: threading.Event | None = None,
        **keywords: Unpack[RecipeKeywords],
    ) -> dict[str, torch.Tensor]:
        """The signals that a method would get if it cut before ``layer``, by their ``names``.

        The other arguments are those of `run`, and say how the input is sampled and encoded.
        """
        wanted = cast(tuple[Signal, ...], tuple(listed(names, "signal")))  # which Reader checks
        reader = Reader(wanted, require_integer("layer", layer))
        with monitoring(on_progress, None, stop) as monitor:
            chosen = as_recipe(recipe).override(**keywords)
            chosen = chosen.unpruned().override(encoder=chosen.encoder)
            request = self._request(media, question, chosen, series, pages)
            found = self._current().start(request, monitor, method=reader).signals(reader.reads)
        # Copies made outside of inference mode, so that a scorer can be trained on them.
        return {name: tensor.clone() for name, tensor in found.tensors.items()}

    def evaluate(
        self,
        questions: object,
        methods: Iterable[str] | str | None = None,
        budgets: Iterable[Budget | str] | Budget | str | None = None,
        *,
        recipe: Recipe | FilePath | None = None,
        out: FilePath | None = None,
        on_progress: OnProgress = None,
        stop: threading.Event | None = None,
        **keywords: Any,
    ) -> Evaluation:
        """Sweep ``methods`` and ``budgets`` over benchmarks. The same call resumes in ``out``.

        ``questions`` is a file, a document, a list of rows, a pandas frame or a Hugging Face
        dataset; or a list of those, or a dictionary of them by name. ``metric`` may be a function.

        The other keywords are those of `Recipe`, and the flags of `prunescope eval`: limit, seed,
        timed, against, no_controls, suffix, match, short_tokens, long_tokens, media_root, column,
        where, metric, subtitles, pages and text_layer. ``encoder``, ``frames``, ``tiles`` and the
        values in ``set`` may be lists to sweep.
        """
        names = [field.name for field in fields(SweepOptions)]
        for name in keywords.keys() - {*names, *KEYWORDS}:
            raise unknown("keyword", name, dict.fromkeys([*names, *KEYWORDS]))
        given = {name: keywords.pop(name) for name in names if keywords.get(name) is not None}
        options = SweepOptions(methods=methods, budgets=budgets, **given)
        base, knobs = split_knobs_off(recipe, {k: v for k, v in keywords.items() if k not in names})
        with self._working(out, on_progress, stop) as (workers, folder):
            return run_sweep(workers, questions, folder, base, knobs, options, _noting(on_progress))

    def tune(
        self,
        questions: object,
        max_loss: float,
        *,
        out: FilePath | None = None,
        on_progress: OnProgress = None,
        stop: threading.Event | None = None,
        **keywords: Any,
    ) -> TunedRecipe:
        """Find the fastest recipe that loses at most ``max_loss`` points on a question file.

        The other keywords are the flags of `prunescope tune`. The same call resumes in ``out``.
        """
        options = TuneOptions.of(keywords | {"max_loss": max_loss})
        with self._working(out, on_progress, stop) as (workers, folder):
            return TunedRecipe(
                run_tuning(workers, questions, folder, options, _noting(on_progress))
            )

    def routes(
        self,
        questions: object,
        *,
        out: FilePath | None = None,
        on_progress: OnProgress = None,
        stop: threading.Event | None = None,
        **keywords: Any,
    ) -> Report[Routes | TimedRoutes]:
        """Search for the route that does least damage, with ``skip`` blocks or at a ``speedup``.

        The keywords are the flags of `prunescope routes`. The same call resumes in ``out``.
        """
        options = RouteOptions.of(keywords)
        with self._working(out, on_progress, stop) as (workers, folder):
            return run_routes(workers, questions, folder, options, _noting(on_progress))

    def lesions(
        self,
        scans: Iterable[FilePath] | FilePath = (),
        *,
        out: FilePath | None = None,
        on_progress: OnProgress = None,
        stop: threading.Event | None = None,
        **keywords: Any,
    ) -> Report[Cohort | LesionReport]:
        """Count how often each method keeps the lesions of ``masks`` or ``points``, or nodules.

        The keywords are the flags of `prunescope lesions`. ``masks=True`` takes those beside or in
        each scan. The same call resumes in ``out``.
        """
        knobs, options = knob_pairs(keywords.pop("set", None)), LesionOptions.of(keywords)
        with self._working(out, on_progress, stop) as (workers, folder):
            kept = None if out is None else folder
            return run_lesions(workers, scans, kept, options, knobs, _noting(on_progress))

    def bench(
        self,
        media: Media | Source | None = None,
        question: str = assets.PLAIN_QUESTION,
        *,
        repeats: int = 3,
        recipe: Recipe | FilePath | None = None,
        series: int | None = None,
        pages: Pages | None = None,
        on_progress: OnProgress = None,
        stop: threading.Event | None = None,
        **keywords: Unpack[RecipeKeywords],
    ) -> Report[Bench]:
        """Time a recipe with nothing cached, beside stock `generate`, by default on an example."""
        chosen = BENCH_RECIPE.override(**as_recipe(recipe).to_dict()).override(**keywords)
        given = assets.EXAMPLES[0].path if media is None else media
        request = self._request(given, question, chosen, series, pages)
        with monitoring(on_progress, None, stop, long=True) as monitor:
            return run_bench(self._current(), request, require_count("repeats", repeats), monitor)

    def check(
        self, *, on_progress: OnProgress = None, stop: threading.Event | None = None
    ) -> Report[Check]:
        """Test that this model runs here as it does in stock transformers, and is drawn right."""
        with monitoring(on_progress, None, stop) as monitor:
            return run_check(self._current(), monitor)

    @contextmanager
    def _working(
        self, out: FilePath | None, on_progress: OnProgress, stop: threading.Event | None
    ) -> Iterator[tuple[Workers, Path]]:
        """This model as workers for long work, and the folder to do it in."""
        engine = self._current()
        dtype = engine.model.hardware.dtype if self._names_dtype else None
        spec = ModelSpec(engine.model.name, dtype=dtype, scorers=self._scorers)
        with (
            monitoring(on_progress, None, stop, long=True) as monitor,
            tempfile.TemporaryDirectory() as scratch,
        ):
            # So that ``stop`` acts between a run's steps. The bar shows only the whole work.
            own = engine.with_empty_cache().with_monitor(Monitor(stop=monitor.stop))
            workers = Workers(spec, monitor.report, own)
            yield workers, as_path("out", scratch if out is None else out)

    def why(
        self,
        run: Run,
        media: Media | Source | None = None,
        *,
        on_progress: OnProgress = None,
        stop: threading.Event | None = None,
    ) -> Explanation:
        """Which tokens each word of the unpruned answer rests on, and how many ``run`` cut.

        ``media`` is as for `Run.figure`, and the other arguments are those of `run`.
        """
        with monitoring(on_progress, None, stop) as monitor:
            request, drawn = self._repeated(run, media, monitor)
            found = explain(self._engine, request, request.unpruned(), monitor)
        return Explanation(**vars(found), _drawn=drawn)

    def repair(
        self,
        run: Run,
        media: Media | Source | None = None,
        *,
        on_progress: OnProgress = None,
        stop: threading.Event | None = None,
    ) -> Repair:
        """Search for a few tokens that ``run`` cut, whose return gives the unpruned answer.

        The arguments are those of `why`.
        """
        with monitoring(on_progress, None, stop) as monitor:
            request, drawn = self._repeated(run, media, monitor)
            found = repair(self._engine, request, request.unpruned(), monitor)
        return Repair(**vars(found), _drawn=drawn)

    def __repr__(self) -> str:
        model = self._engine.model
        return f"<Inspector of {model.name}, in {model.hardware.dtype} on {model.device}>"

    def _current(self) -> Engine:
        self._engine = self._engine.refreshed()
        self._engine.forget_plugins()
        return self._engine

    def _answer(self, request: Request, out: FilePath | None, monitor: Monitor) -> Run:
        folder = None if out is None else outputs.checked_folder(out, request)
        record = (engine := self._current()).run(request, monitor)
        if folder:
            outputs.write_run(folder, record, engine, request)
        return Run._of(record, request.media, request.mask)

    def _repeated(
        self, run: Run, media: Media | Source | None, monitor: Monitor
    ) -> tuple[Request, tuple[Media, Mask | None, Run]]:
        """The request that gives ``run`` again, and what its figures are drawn from."""
        if not isinstance(run, Run):
            raise InputError(f"Give a Run, as Inspector.run returns, not {run!r:.60}.")
        self._engine = engine = self._engine.refreshed()
        if run.model not in (engine.model.name, shared_model(engine.model.name)):
            raise InputError(f"That run was made by {run.model!r}, not {engine.model.name!r}.")
        shown, mask = run._inputs(media)
        if run.decoding:
            raise InputError("Only a greedy answer, with no stop strings, can be explained.")
        request = Request(shown, run.question, run.to_recipe(), mask, messages=run.messages or ())
        again = engine.start(request, monitor)
        if (again.answer().text, again.select().selection.kept) != (run.answer, run.selection.kept):
            raise InputError(
                "That run comes out differently here, as it can in another dtype or with other "
                "weights. Run it again, and give the new run."
            )
        return request, (shown, mask, run)

    def _request(
        self,
        media: Media | Source,
        question: str | None,
        recipe: Recipe,
        series: int | None,
        pages: Pages | None,
        mask: Mask | Source | None = None,
        point: Points | None = None,
        event: Stretches | None = None,
    ) -> Request:
        opened, labels = load_with_mask(media, mask, series, pages)
        labels = with_events(with_points(labels, point, opened), event, opened)
        if question is None:
            question = self._engine.model.own_prompt or default_question(opened)
        # Held, so that drawing the latest run does not read its files again.
        self._latest = Request(opened, question, recipe, labels)
        return self._latest


def _check_placement(
    engine: Engine, device: str | torch.device | None, dtype: str | torch.dtype | None
) -> None:
    """A loaded model is never moved or cast, so ``device`` and ``dtype`` can only agree with it."""
    own = engine.model
    wanted = own.device if device in (None, "auto") else choose_device(device)
    cast = (
        dtype not in (None, "auto")
        and str(choose_dtype(wanted, dtype)) != f"torch.{own.hardware.dtype}"
    )
    if cast or wanted.type != own.device.type or wanted.index not in (None, own.device.index or 0):
        raise InputError(
            f"The loaded model is in {own.hardware.dtype} on {own.device}, and is used as it is. "
            "Call model.to(...) first, and leave out device= and dtype=."
        )


def _noting(on_progress: OnProgress) -> Callable[[str], None]:
    """A caller who listens gets the notes as progress, and nothing is printed."""
    return lambda text: on_progress(Progress(text)) if on_progress else print(text, file=sys.stderr)


@contextmanager
def monitoring(
    on_progress: Callable[[Progress], None] | None,
    on_text: Callable[[str], None] | None = None,
    stop: threading.Event | None = None,
    *,
    long: bool = False,
) -> Iterator[Monitor]:
    """A monitor for a call. Its default bar shows at once if ``long``, else after a second."""
    for name, callback in (("on_progress", on_progress), ("on_text", on_text)):
        if callback is not None and not callable(callback):
            raise InputError(f"{name} must be a function or None, not {callback!r:.60}.")
    if not (is_unset(stop) or hasattr(stop, "is_set")):
        raise InputError(f"stop must be a threading.Event or None, not {stop!r:.60}.")
    style = {"bar_format": "{desc} |{bar:20}| {elapsed}", "leave": False, "miniters": 0}
    delay = 0 if long else _QUIET_SECONDS
    with tqdm(total=1.0, delay=delay, disable=on_progress is not None, **style) as bar:

        def show(progress: Progress) -> None:
            bar.set_description_str(str(progress), refresh=False)
            bar.update(min(1, progress.done / max(1, progress.total)) - bar.n)

        yield Monitor(on_progress or show, on_text or ignore, stop or threading.Event())
