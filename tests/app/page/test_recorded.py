"""The examples' recorded comparisons, against the engine."""

import lzma
from functools import partial

import pytest

import prunescope as ps
from prunescope import assets
from prunescope.app.page.inspect import inputs
from prunescope.app.page.server import recordings
from prunescope.app.page.server.models import ModelHost
from prunescope.app.page.server.session import Session
from prunescope.app.page.server.settings import OPENING_METHODS
from prunescope.core.defaults import DEFAULT_MODEL
from prunescope.media.sampling import recorded_sample
from prunescope.methods.framework.knobs import knob_values
from prunescope.methods.framework.registry import make_method
from scripts import record_examples

EXAMPLES = {example.title: example for example in assets.EXAMPLES}


def kept_at(side, percent):
    if not side.keep_at:  # it takes no budget
        return side.run.selection.kept
    if side.ranking:
        return sorted(side.ranking.order[: side.keep_at[percent - 1]])
    return side.selections[percent - 1].kept


@pytest.mark.parametrize("title", EXAMPLES)
def test_each_example_opens_on_a_recording_of_todays_input_and_methods(title):
    session = Session(host := ModelHost([DEFAULT_MODEL]))
    inputs.open_example(session, title)
    assert session.state.shown.finished
    assert host.activity is None
    given = session.state.input
    for name, side in recordings.recording_of(EXAMPLES[title]).sides.items():
        run, method = (
            side.run,
            make_method(OPENING_METHODS["page" if given.media.pages else given.media.kind][name]),
        )
        assert run.input.fingerprint == given.media.fingerprint
        assert run.question == EXAMPLES[title].question
        assert (run.mask and run.mask.fingerprint) == (given.mask and given.mask.fingerprint)
        assert run.recipe.title == method.title
        assert run.recipe.knobs == knob_values(method)
        assert side.summary == method.summary
        assert kept_at(side, 20) == run.selection.kept


@pytest.mark.slow
@pytest.mark.parametrize("title", ["Clip", "CT with labels"])
def test_the_script_records_what_the_engine_gives(tiny, tiny_model, title):
    made = record_examples.record(ModelHost([tiny_model], "cpu", "float32"), EXAMPLES[title])
    recording = recordings.FORMAT.validate_json(lzma.decompress(record_examples.as_bytes(made)))
    media = ps.load(EXAMPLES[title].path)
    mask = EXAMPLES[title].mask and assets.FOLDER / EXAMPLES[title].mask
    for side in recording.sides.values():
        again = partial(tiny.run, media, side.run.question, recipe=side.run.to_recipe(), mask=mask)
        assert again().answer == side.run.answer
        other = again(budget=0.37, max_new_tokens=1)
        assert kept_at(side, 37) == other.selection.kept


@pytest.mark.slow
@pytest.mark.real_weights
def test_the_first_screen_is_what_the_default_model_gives():
    recording = recordings.recording_of(example := assets.EXAMPLES[0])
    recipes = [side.run.to_recipe() for side in recording.sides.values()]
    both = ps.Inspector(DEFAULT_MODEL, device="cpu").compare(
        example.path, example.question, recipes
    )
    assert both.unpruned.answer == recording.unpruned.answer
    for run, side in zip(both.runs, recording.sides.values(), strict=True):
        assert run.answer == side.run.answer
        assert run.selection.owner == side.run.selection.owner


@pytest.mark.parametrize("title", ["CT with labels", "Nodule"])
def test_a_labelled_example_opens_through_its_labels_and_says_so(title):
    example = EXAMPLES[title]
    run = recordings.recording_of(example).unpruned
    assert all(label.sampled for label in run.mask.coverage)
    assert "chosen with the labels" in recorded_sample(ps.load(example.path), run.input).notes[0]


def test_an_example_opens_on_its_recording_after_the_slider_has_moved():
    session = Session(ModelHost([DEFAULT_MODEL]))
    session.edit({"percent": 55})
    inputs.open_example(session, "Cat")
    assert session.state.shown.a.answer.recorded
    assert "The budget is back at 20%" in session.state.message.text


def test_every_example_has_a_thumbnail():
    wanted = {one.thumbnail for one in (*assets.EXAMPLES, *assets.KNOWLEDGE_EXAMPLES)}
    assert {file.name for file in assets.THUMBNAILS.iterdir()} == wanted
