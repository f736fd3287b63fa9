"""``prunescope run``: one question about one input, or a saved run made again and compared."""

import argparse
import os
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import chain, islice
from pathlib import Path

from prunescope import assets
from prunescope.app.cli.console import Output, ProgressLine, say
from prunescope.app.cli.options import engine_of, inputs_of, recipe_of, request_of, with_own_prompt
from prunescope.core import limits
from prunescope.core.decoding import GREEDY
from prunescope.core.errors import InputError
from prunescope.core.local_paths import LOCAL_MODEL
from prunescope.core.progress import Monitor
from prunescope.core.recipe import Recipe
from prunescope.engine import Request, check_request
from prunescope.inspector import outputs
from prunescope.media import Media, load
from prunescope.media.album import Album
from prunescope.media.loading import paths_of
from prunescope.media.sampling import recorded_sample
from prunescope.methods.framework.registry import token_methods
from prunescope.records.run import MaskRecord, RunRecord
from prunescope.viewers.figures.scans import ABOUT_RESAMPLED, RESAMPLED_FILE
from prunescope.viewers.reports import wording
from prunescope.viewers.reports.wording import verdict


def execute(flags: argparse.Namespace, output: Output) -> None:
    # Everything that can be checked without the model is checked before it loads.
    recorded = RunRecord.load(flags.replay) if flags.replay else None
    recipe = recipe_of(flags, recorded.to_recipe() if recorded else None)
    if recorded:
        check_method(recorded, recipe)
        flags = fill_from_record(flags, recorded)
        request = request_like(recorded, flags, recipe)
    elif flags.media:
        request = request_of(flags, recipe)
    else:
        raise InputError("Give an input: prunescope run MEDIA -q TEXT.")
    also_read = filter(None, [flags.replay, flags.recipe])
    folder = flags.out and outputs.checked_folder(flags.out, request, also_read)

    with ProgressLine() as progress:
        engine = engine_of(flags, progress)
        request = with_own_prompt(request, flags, engine)
        run = engine.run(request, Monitor(progress))
    result = run.to_json() if flags.json else run.answer
    try:
        if folder:
            outputs.write_run(folder, run, engine, request)
    except InputError:
        with suppress(OSError):
            output(result)  # so that a full disk does not cost the answer too
        raise
    output(result)
    _summarise(run, request.media)
    if folder:
        say(f"Wrote the record and overlays to {folder}")
        if (folder / RESAMPLED_FILE).exists():
            say(f"{ABOUT_RESAMPLED}.")
    if recorded:
        say(compare_with_record(run, recorded))


def _summarise(run: RunRecord, media: Media) -> None:
    for note in [*run.input.notes, *(run.mask.notes if run.mask else [])]:
        say(note)
    if media.parts and (run.input.crop or not (media.kind == "image" or media.document)):
        say(wording.what_is_seen(recorded_sample(media, run.input)))
    say(f"{wording.recipe_name(run)}: {wording.token_counts(run)}")
    say(wording.stage_times(run))
    for label in run.mask.coverage if run.mask else []:
        say(verdict(label))
    if not run.finished:
        say(f"The answer was cut off at {run.max_new_tokens} tokens; see --max-new-tokens.")


def check_method(run: RunRecord, recipe: Recipe) -> None:
    if recipe.method == run.recipe.method and recipe.method not in token_methods():
        raise InputError(
            f"The run was made with {recipe.method!r}, which is not a built-in method. "
            "Give the file that defines it: --plugin FILE.py."
        )


def fill_from_record(flags: argparse.Namespace, run: RunRecord) -> argparse.Namespace:
    """``flags``, with the record's model, mask and question where none was given."""
    beside = flags.replay.resolve().parent
    # A mask tends to lie with its input.
    near = [*(at for path in paths_of(flags.media[:1]) for at in (path, path.parent)), beside]
    recorded = {
        "model": _model_of(run, flags.model),
        "dtype": run.hardware.dtype,
        "question": run.question,
        "series": run.input.series,
        "pages": run.input.pages,
        "event": run.mask.events if run.mask else None,
        "mask": _mask_of(run, flags.media, near),
        "point": run.mask.points if run.mask else None,
    }
    filled = {name: value for name, value in recorded.items() if getattr(flags, name) is None}
    return argparse.Namespace(**vars(flags) | filled)


def request_like(run: RunRecord, flags: argparse.Namespace, recipe: Recipe) -> Request:
    """The record's request, with its earlier turns, and its input unless another is given."""
    media, mask = inputs_of(flags, recipe, partial(_input_of, run))
    request = Request(media, flags.question, recipe)
    if run.messages:
        *earlier, last = run.messages
        if flags.question != run.question:
            shown = (item for item in last.content if isinstance(item, int))
            last = replace(last, content=(*shown, flags.question))
        request = Request.of(media, (*earlier, last), recipe)
    check_request(request := replace(request, mask=mask, decoding=run.decoding or GREEDY))
    return request


def compare_with_record(run: RunRecord, recorded: RunRecord) -> str:
    # Only the recorded knobs, as a later release may add others.
    knobs = {name: run.recipe.knobs.get(name) for name in recorded.recipe.knobs}
    matches = {
        "model": recorded.model_fingerprint in (None, run.model_fingerprint),
        "input": run.input.fingerprint == recorded.input.fingerprint,
        "question": run.question == recorded.question,
        "recipe": replace(run.to_recipe(), set={}) == replace(recorded.to_recipe(), set={})
        and knobs == recorded.recipe.knobs,
        "dtype": run.hardware.dtype == recorded.hardware.dtype,
        "trained weights": run.recipe.weights == recorded.recipe.weights,
        "selection": (run.selection.owner, run.patch_merges)
        == (recorded.selection.owner, recorded.patch_merges),
        "answer": run.answer == recorded.answer,
        "mask": not _mask_change(run.mask, recorded.mask),
    }
    if all(matches.values()):
        return "The replay matches the record."
    differing = ", ".join(part for part, same in matches.items() if not same)
    made_on = f"{recorded.hardware.name} in {recorded.hardware.dtype}"
    verdict = f"The replay differs from the record, made on {made_on}, in: {differing}."
    return f"{verdict} {_mask_change(run.mask, recorded.mask)}".strip()


def _mask_of(run: RunRecord, given: list[Path], near: list[Path]) -> list[Path] | None:
    if not (run.mask and run.mask.paths):
        return None
    if set(run.mask.paths) <= set(run.input.paths):  # a study's own labels
        return given or _find(run.input.paths, near)
    return _find(run.mask.paths, near)


def _model_of(run: RunRecord, given: str | None) -> str | None:
    if run.model != LOCAL_MODEL:
        return run.model
    if not (given or os.environ.get("PRUNESCOPE_MODEL")):
        raise InputError("The run was made with a model in a folder. Give that with --model.")
    return given


def _mask_change(mask: MaskRecord | None, recorded: MaskRecord | None) -> str:
    if recorded is None:
        return ""
    name = f"The mask {Path(recorded.paths[0]).name!r}" if recorded.paths else "The mask"
    if mask is None:
        return f"{name} is gone: give it with --mask."
    if recorded.fingerprint not in (None, mask.fingerprint):
        return f"{name} has changed."
    # The names come from a second file, which may have been with the mask only once.
    now, then = _label_names(mask), _label_names(recorded)
    if any(now[label] != then[label] for label in now.keys() & then.keys()):
        return f"{name} has other names for its labels."
    return ""


def _label_names(mask: MaskRecord) -> dict[int, str]:
    return {c.label: c.name for c in mask.coverage if c.name != f"label {c.label}"}


def _input_of(run: RunRecord, flags: argparse.Namespace) -> Media:
    near, parts = [flags.replay.resolve().parent], run.input.parts
    if parts is None or run.input.pages:
        if not (paths := flags.media or _find(run.input.paths, near)):
            raise InputError(_not_found(run))
        media = load(paths, series=flags.series, pages=flags.pages)
        return media.as_fingerprinted(run.input.fingerprint)
    if flags.media and len(flags.media) != len(parts):
        raise InputError(
            f"The run was made on {len(parts)} pictures and clips, not {len(flags.media)}. "
            "Give a file for each, in order, or none."
        )
    sources = flags.media or [_find(part.paths, near) for part in parts]
    for part, source in zip(parts, sources, strict=True):
        if not source:
            raise InputError(
                f"Cannot find {part.name!r}, which the run was made on. Give all its {len(parts)} "
                "pictures and clips, in order: prunescope run MEDIA ... --replay FILE."
            )
    pairs = zip(parts, sources, strict=True)
    return Album([load(one, series=part.series, pages=part.pages) for part, one in pairs])


def _find(paths: list[str], near: list[Path]) -> list[Path]:
    """The files where they were, or in one of ``near``, the working folder or the examples."""
    names = [Path(path).name for path in paths]

    def places() -> Iterator[list[Path]]:
        if all(Path(path).is_absolute() for path in paths):
            yield list(map(Path, paths))
        if len(set(names)) == len(names):  # or they were never in one folder
            for folder in (*near, Path.cwd(), assets.FOLDER):
                yield [folder / name for name in names]
        for folder in near:  # an uploaded study may have had folders of its own
            yield _inside(folder, names)

    return next((found for found in places() if found and all(map(Path.exists, found))), [])


def _inside(folder: Path, names: list[str]) -> list[Path]:
    """Those files, a few levels under ``folder``, if no other there has one of their names."""
    deeper = chain.from_iterable(folder.glob("*/" * depth + "*") for depth in range(4))
    wanted = Counter(names)
    found = [path for path in islice(deeper, limits.FILES.value) if path.name in wanted]
    return found if Counter(path.name for path in found) == wanted else []


def _not_found(run: RunRecord) -> str:
    names = [Path(path).name for path in run.input.paths]
    advice = "Give it as well"
    if len(set(names)) < len(names):
        advice = "Give the folder that holds its files"
    elif names:
        advice = "Put the record beside it, or give it as well"
    name = names[0] if len(names) == 1 else run.input.name
    mask = " --mask MASK" if run.mask else ""
    return (
        f"Cannot find {name!r}, which the run was made on. "
        f"{advice}: prunescope run MEDIA{mask} --replay FILE."
    )
