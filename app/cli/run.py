"""``prunescope run``: one question about one input."""

import argparse
from contextlib import suppress

from prunescope.app.cli import replay
from prunescope.app.cli.console import Output, ProgressLine, say
from prunescope.app.cli.options import engine_of, recipe_of, request_of
from prunescope.core.errors import InputError
from prunescope.core.progress import Monitor
from prunescope.inspector import outputs
from prunescope.media import Media
from prunescope.media.sampling import recorded_sample
from prunescope.records.run import RunRecord
from prunescope.viewers.figures.role_volume import ABOUT_RESAMPLED, RESAMPLED_FILE
from prunescope.viewers.reports import wording
from prunescope.viewers.reports.verdicts import verdict


def execute(flags: argparse.Namespace, output: Output) -> None:
    # Everything that can be checked without the model is checked before it loads.
    recorded = RunRecord.load(flags.replay) if flags.replay else None
    recipe = recipe_of(flags, recorded.to_recipe() if recorded else None)
    if recorded:
        replay.check_method(recorded, recipe)
        flags = replay.fill_from_record(flags, recorded)
        request = replay.request_like(recorded, flags, recipe)
    elif flags.media and flags.question is not None:
        request = request_of(flags, recipe)
    else:
        raise InputError("Give an input and a question: prunescope run MEDIA -q TEXT.")
    also_read = filter(None, [flags.replay, flags.recipe])
    folder = flags.out and outputs.checked_folder(flags.out, request, also_read)

    with ProgressLine() as progress:
        engine = engine_of(flags, progress)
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
        say(replay.compare_with_record(run, recorded))


def _summarise(run: RunRecord, media: Media) -> None:
    for note in [*run.input.notes, *(run.mask.notes if run.mask else [])]:
        say(note)
    if media.parts and (media.kind != "image" or run.input.crop):
        say(wording.what_is_seen(recorded_sample(media, run.input)))
    say(f"{wording.recipe_name(run)}: {wording.token_counts(run)}")
    say(wording.stage_times(run))
    for label in run.mask.coverage if run.mask else []:
        say(verdict(label))
    if not run.finished:
        say(f"The answer was cut off at {run.max_new_tokens} tokens; see --max-new-tokens.")
