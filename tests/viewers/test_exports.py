import gzip
import re
from dataclasses import replace
from types import SimpleNamespace

import nibabel
import numpy as np
import pytest
from matplotlib.collections import LineCollection
from PIL import Image

import prunescope as ps
from prunescope import assets
from prunescope.media.base import Picture
from prunescope.records.run import Coverage, pruning_of
from prunescope.viewers.canvas import sections
from prunescope.viewers.figures import overlays, plots, scans
from prunescope.viewers.figures.scans import save_role_volume
from prunescope.viewers.markup import ANSWERS
from prunescope.viewers.reports import answers, comparison
from prunescope.viewers.shapes.frames import Outlined
from tests.samples import AFFINE, phantom, write_dicom, write_nifti

# The phantom's marker lies on slices 7 and 8, under this token of a slice.
MARKER_TOKEN = 8 * 2 + 5
MARKER_ONLY = {"method": "manual", "frames": 2, "frame_range": (2, 7), "crop": "none"}


def keep_the_marker(tiny, scan):
    return tiny.run(
        scan, "What?", set={"tokens": str(64 + MARKER_TOKEN)}, max_new_tokens=2, **MARKER_ONLY
    )


@pytest.mark.parametrize("axes", ["RAS", "LPI", "SAR", "PIL"])
def test_the_role_map_lines_up_with_its_source(tiny, tmp_path, axes):
    path = write_nifti(tmp_path / "scan.nii.gz", axes=axes)
    scan = ps.load(path)
    save_role_volume(scan, pruning_of(keep_the_marker(tiny, scan)), tmp_path / "roles.nii.gz")

    source, roles = nibabel.load(path), nibabel.load(tmp_path / "roles.nii.gz")
    assert roles.shape == source.shape
    assert roles.affine == pytest.approx(source.affine)
    assert np.bincount(np.ravel(roles.dataobj)).tolist() == [8 * 768, 2 * 768 - 12, 0, 12]
    under_the_token = np.asarray(source.dataobj)[np.asarray(roles.dataobj) == 3]
    assert sorted(under_the_token) == sorted(phantom()[7, 6:9, 20:24].ravel())
    assert (under_the_token == 1500).sum() == 4


def test_no_patient_tag_reaches_an_export(tiny, tmp_path):
    tags = dict.fromkeys(["PatientName", "PatientID", "SeriesDescription"], "SECRET")
    scan = ps.load(write_dicom(tmp_path / "series", **tags))
    run = keep_the_marker(tiny, scan)
    save_role_volume(scan, pruning_of(run), tmp_path / "roles.nii.gz")
    assert b"SECRET" not in gzip.decompress((tmp_path / "roles.nii.gz").read_bytes())
    assert "SECRET" not in run.to_json()


def test_tokens_stand_at_their_millimetres_inside_the_body(tiny, tmp_path):
    scan = ps.load(write_nifti(tmp_path / "scan.nii", axes="PIL"))
    surface, tokens = scans.tokens_in_body(scan, {"A": keep_the_marker(tiny, scan)}).data
    assert [tokens.x[0], tokens.y[0], tokens.z[0]] == pytest.approx((AFFINE @ [7, 7, 21.5, 1])[:3])
    assert (surface.x.min(), surface.x.max()) == pytest.approx((-15, 33), abs=1)


def test_sections_have_the_head_up_and_the_front_at_left():
    scan = ps.load(phantom(), spacing=(5, 3, 2))
    coronal, sagittal = (
        sections.scan_values(scan, "coronal", 6),
        sections.scan_values(scan, "sagittal", 23),
    )
    assert np.argwhere(coronal == 1500).min(axis=0).tolist() == [1, 22]
    assert np.argwhere(sagittal == 1500).min(axis=0).tolist() == [1, 5]


def test_an_overlay_picture_darkens_exactly_the_dropped_tokens(tiny):
    red = Picture(np.full((80, 120, 3), (255, 0, 0), np.uint8), "red")
    run = tiny.run(red, "What?", method="uniform", budget=23, tiles=1, max_new_tokens=1)
    [(name, picture)] = overlays.overlay_pictures(red, run, None)
    pixels = np.asarray(picture).astype(int)
    (top, left), (bottom, right) = np.percentile(
        np.argwhere(pixels[..., 0] - pixels[..., 1] > 40), [0, 100], axis=0
    )
    centres = (np.arange(8) + 0.5) / 8
    rows, columns = (top + centres * (bottom - top)), (left + centres * (right - left))
    brightness = pixels[rows.astype(int)][:, columns.astype(int), 0].ravel()
    assert name == "overlay.png"
    assert np.flatnonzero(brightness > 200).tolist() == run.selection.kept


@pytest.mark.parametrize("method", ["dive", "mpm"])
def test_the_replay_has_a_frame_for_each_step(tiny, examples, tmp_path, method):
    budget = {"dive": 5, "mpm": 30}[method]
    run = tiny.run(examples["image"], "?", method=method, budget=budget, tiles=1, max_new_tokens=1)
    overlays.save_replay(examples["image"], run, tmp_path / "replay.gif")
    steps = run.selection.order or run.selection.annotations[0].owners
    with Image.open(tmp_path / "replay.gif") as replay:
        assert replay.n_frames == len(steps) > 1


def test_text_in_a_figure_is_not_read_as_a_formula(tiny, examples):
    run = tiny.run(examples["image"], r"Is it $\nonsense{$ or $5?", method="carve", encoder="mpm")
    sides = {"A": (run, run), "B": (run, run)}
    figure = overlays.comparison_figure(examples["image"], sides, None, dpi=300)
    assert overlays.rendered(figure).width > 3000


def test_differing_words_are_marked_and_escaped():
    marked = answers.answer_html("A <b>red</b> cup.", SimpleNamespace(answer="A <b>blue</b> cup!"))
    tags = "<small>&lt;b&gt;</small>", "<small>&lt;/b&gt;</small>"
    assert marked == "A {}<mark>red</mark>{} cup<mark>.</mark>".format(*tags)


def test_label_names_are_escaped():
    table = comparison.coverage_table({"A": [Coverage(1, "<img src=x>", 1, 2, 3, 4)]})
    assert "<th>&lt;img src=x&gt;</th><td>60%</td><td>partly never sampled</td>" in table


def test_speed_ups_and_bars_use_the_time_that_stages_first_took(tiny, examples):
    run = tiny.run(examples["image"], "What?", max_new_tokens=2)
    timings = type(run.timings_ms)
    pruned = replace(run, timings_ms=timings(0, 800, 100, 100, 1000), reused=["encode"])
    unpruned = replace(run, timings_ms=timings(0, 800, 0, 1200, 1000), reused=[])
    verdict = ANSWERS.verdict(pruned, unpruned, None, recorded=False)
    for text in ("First token 1.00 s", "speed-up <b>2.00×</b>", "<b>1.50×</b> end to end"):
        assert text in verdict
    assert re.findall(r"</i>(\w+ \d+%)", verdict) == [
        "encode 40%",
        "select 5%",
        "prefill 5%",
        "saved 50%",
    ]
    bars = [bar for bar in plots.stage_bars({"A": pruned, "U": unpruned}).data if bar.hovertext]
    assert bars[1].x == (0.8, 0.8)
    assert bars[1].marker.pattern.shape == ("/", "")
    assert bars[2].x == (0.1, 0)


def test_the_role_map_tells_never_encoded_from_dropped(tiny, tmp_path):
    scan = ps.load(write_nifti(tmp_path / "scan.nii.gz"))
    run = tiny.run(scan, "?", encoder="pixelprune:tolerance=0.3", budget=5, frames=2, crop="none")
    save_role_volume(scan, pruning_of(run), tmp_path / "roles.nii.gz")
    counts = np.bincount(np.ravel(nibabel.load(tmp_path / "roles.nii.gz").dataobj)) / 12
    encoded = run.tokens.encoded
    assert 5 < encoded < 128
    assert counts[1:].tolist() == [encoded - 5, 0, 5, 0, 0, 128 - encoded]


@pytest.mark.slow
@pytest.mark.parametrize("method", ["dive", "mpm", "none"])
def test_a_figure_draws_never_encoded_apart_from_dropped(tiny, examples, tmp_path, method):
    media = examples["image"]
    run = tiny.run(media, "?", method=method, encoder="focus+mpm", budget=9, max_new_tokens=1)
    legend = [
        text.get_text()
        for a in run.figure().axes
        if a.get_legend()
        for text in a.get_legend().texts
    ]
    assert "never encoded" in legend
    assert ("dropped" in legend) == (method == "dive")
    pixels = np.asarray(next(overlays.overlay_pictures(media, run, None))[1]).astype(int)
    plain = tiny.run(media, "?", method="dive", budget=9, max_new_tokens=1)
    others = np.asarray(next(overlays.overlay_pictures(media, plain, None))[1]).astype(int)
    assert (
        (pixels[..., 2] - pixels[..., 1] > 15).mean()
        > 0.2
        > 10 * (others[..., 2] - others[..., 1] > 15).mean()
    )
    if method != "none":
        overlays.save_replay(media, run, tmp_path / "replay.gif")
        assert Image.open(tmp_path / "replay.gif").n_frames > 1


def test_a_figure_outlines_the_labels_that_the_page_does(tiny):
    scan = ps.load(assets.FOLDER / "chest_ct.nii.gz")
    mask = ps.load_mask(assets.FOLDER / "chest_ct_labels.nii.gz", scan)
    run = tiny.run(scan, "What?", frames=1, mask=mask, sampling="even", max_new_tokens=1)
    [frame] = run.input.frames
    present = [label for label in mask.names if mask.areas[frame, label]]

    def outlines(*chosen):
        figure = overlays.comparison_figure(scan, {"A": (run, run)}, mask, 50, Outlined(*chosen))
        return sum(
            isinstance(one, LineCollection) for axes in figure.axes for one in axes.collections
        )

    assert outlines(present[0]) == 1
    assert outlines(present[0], "all") == len(present) > 5
    assert outlines(present[0], "none") == 0
