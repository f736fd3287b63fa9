import io
import pickle
from dataclasses import replace
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pytest
from matplotlib.backends.backend_pdf import PdfPages
from matplotlib.figure import Figure

import prunescope as ps
from prunescope.viewers.figures.overlays import rendered
from tests.samples import COFFEE

QUESTION = r"Is it $5 or $\x?"
SHORT = {"budget": 0.2, "max_new_tokens": 2}
RED = np.full((128, 128, 3), (250, 0, 0), np.uint8)


@pytest.fixture(scope="module")
def both(tiny, examples):
    methods = ["dive", "carve"]
    return [
        tiny.compare(examples["image"], QUESTION, methods, **SHORT),
        tiny.compare(examples["video"], "Who?", methods, frames=3, **SHORT),
    ]


def titles(figure):
    return [axes.get_title() for axes in figure.axes if axes.get_title()]


def captions(figure):
    return [" ".join(axes.texts[-1].get_text().split()) for axes in figure.axes]


def saved(figure, kind):
    figure.savefig(content := io.BytesIO(), format=kind, dpi=30)
    return content.getvalue()


def own_axes(rows, columns, **options):
    return Figure((8, 4), layout="constrained").subplots(rows, columns, **options)


def test_a_row_for_each_input_and_a_column_for_each_method(both, examples):
    figure = ps.figure(both)
    assert titles(figure) == ["Input", "DIVE, 20%", "CARVE (reconstruction), 20%"]
    assert len(figure.axes) == 6
    assert np.array_equal(figure.axes[0].images[0].get_array(), examples["image"].frame(0))
    assert not figure.axes[0].collections
    assert captions(figure)[0].startswith(f"Q: {QUESTION} Unpruned: ")
    assert f"A: {both[0].runs[0].answer}" in captions(figure)[1]
    [legend] = figure.legends
    assert sorted(text.get_text() for text in legend.texts) == ["dropped", "kept", "merged"]


def test_without_text_a_cell_counts_the_tokens_of_its_detail_tiles(both):
    for run, caption in zip(
        both[0].runs, captions(ps.figure(both[0], text=False))[1:], strict=True
    ):
        here = sum(not run.tiles[run.layout[token].tile].overview for token in run.selection.kept)
        assert caption == f"{run.tokens.kept} of {run.tokens.total} kept, {here} here"


@pytest.mark.parametrize("method", ["dive", "carve", "visionzip"])
def test_kept_tokens_are_clear_and_all_others_veiled(tiny, method):
    run = tiny.run(RED, "What?", method=method, tiles=1, **SHORT)
    pixels = np.asarray(rendered(figure := ps.figure(run)))
    for token, place in enumerate(run.layout):
        left, top, right, bottom = place.box
        inside = 0.7 * left + 0.3 * right, 0.3 * top + 0.7 * bottom
        x, y = figure.axes[1].transData.transform(inside).astype(int)
        assert (pixels[-y, x, 0] > 240) == (token in run.selection.kept)


@pytest.mark.parametrize("method", ["pyramiddrop", "sparsevlm"])
def test_each_cut_has_a_column(tiny, method):
    run = tiny.run(COFFEE, "What?", method=method, **SHORT)
    figure, counts = ps.figure(run), run.tokens.per_layer[1:]
    expected = [f"layer {layer}: {count} tokens" for layer, count in enumerate(counts, 1)]
    assert [title.splitlines()[1] for title in titles(figure)[1:]] == expected
    assert [int(caption.split()[0]) for caption in captions(figure)[1:]] == counts


def test_knobs_tell_two_runs_of_one_method_apart(tiny):
    runs = [tiny.run(RED, "What?", method="dive", set={"layer": at}, **SHORT) for at in (1, 2)]
    assert titles(ps.figure([runs]))[1:] == ["DIVE, 20%, layer=1", "DIVE, 20%, layer=2"]


def test_a_clip_shows_its_middle_frame_or_the_chosen_one(both, examples):
    _, middle, last = both[1].unpruned.input.frames
    assert examples["video"].timestamps[middle] == 3
    assert captions(ps.figure(both))[3].startswith("0:03 ")
    for frame in (last, [None, last]):
        shown = ps.figure(both, frame=frame).axes[4].images[0].get_array()
        assert np.array_equal(shown, examples["video"].frame(last))


def test_a_scan_shows_the_slice_with_the_lesion(tiny):
    scan = ps.load(np.zeros((9, 32, 32), np.int16), spacing=(2, 1, 1))
    (labels := np.zeros((9, 32, 32), np.uint8))[8, 4:9, 4:9] = 1
    run = tiny.run(scan, "What?", mask=labels, frames=3, crop="none", **SHORT)
    assert captions(ps.figure(run, text=False))[0] == "slice 8"


def test_loaded_runs_draw_as_they_did(tiny, tmp_path):
    (run := tiny.run(RED, "What?", **SHORT)).save(tmp_path / "run.json")
    loaded = ps.Run.load(tmp_path / "run.json")
    with pytest.raises(ps.InputError, match="Cannot find"):
        ps.figure(loaded)
    assert rendered(ps.figure([[loaded]], [RED])) == rendered(ps.figure(run))


def test_it_draws_into_given_axes(both):
    axes = own_axes(2, 3)
    assert ps.figure(both, axes=axes) is axes[0, 0].figure
    assert all(one.images for one in axes.flat)
    assert ps.figure(both[0], axes=list(own_axes(1, 3))).legends


@pytest.mark.parametrize("axes", [own_axes(3, 2), own_axes(1, 1), [[1, 2, 3]] * 2, [[1], [2, 3]]])
def test_wrong_axes_are_told_the_shape(both, axes):
    with pytest.raises(ps.InputError, match=r"plt\.subplots\(2, 3\)"):
        ps.figure(both, axes=axes)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda both: ps.figure([]), "at least one"),
        (lambda both: ps.figure("photo.jpg"), "not this str"),
        (lambda both: ps.figure([both[0], None]), "not this NoneType"),
        (lambda both: ps.figure([[]]), "not this list"),
        (lambda both: ps.figure([both[0], both[1].runs[0]]), "row 2 has DIVE, 20%.$"),
        (lambda both: ps.figure([[one.runs[0] for one in both]]), "share their input"),
        (lambda both: ps.figure(both, frame=1), "did not see frame 1 .* Choose from: 0, "),
        (lambda both: ps.figure(both, frame=[0]), "each row: 2, not 1"),
        (lambda both: ps.figure(both, axes=own_axes(2, 3, sharey=True)), "without sharex"),
    ],
)
def test_bad_input_gets_one_line(both, call, message):
    with pytest.raises(ps.InputError, match=message) as caught:
        call(both)
    assert "\n" not in str(caught.value)


@pytest.mark.parametrize(
    "draw",
    [
        ps.figure,
        lambda one: one.figure(),
        lambda one: one.runs[0].figure(),
        lambda one: ps.figure(one, axes=own_axes(1, 3)),
        lambda one: pickle.loads(pickle.dumps(ps.figure(one))),
    ],
    ids=["grid", "comparison", "run", "own axes", "pickled"],
)
def test_pdf_and_svg_hold_real_text(both, draw):
    before = matplotlib.rcParams.copy()
    pdf = saved(figure := draw(both[0]), "pdf")
    assert b"/Type3" not in pdf
    assert b"/FontFile2" in pdf
    assert QUESTION in "".join(ElementTree.fromstring(saved(figure, "svg")).itertext())
    assert matplotlib.rcParams.copy() == before


def test_control_characters_do_not_break_an_svg(both):
    run = ps.Run._of(replace(both[0].runs[0], answer="a\x00\x1bb"), ps.load(COFFEE), None)
    assert "A: a  b" in "".join(ElementTree.fromstring(saved(ps.figure(run), "svg")).itertext())


def test_pdf_pages_keep_to_one_type_of_font(both, monkeypatch):
    types = []
    monkeypatch.setattr(
        Figure, "savefig", lambda *_, **__: types.append(matplotlib.rcParams["pdf.fonttype"])
    )
    with PdfPages(io.BytesIO()) as pages:
        pages.savefig(ps.figure(both[0]))
    assert types == [matplotlib.rcParams["pdf.fonttype"]]
