"""Crops, slabs, slices through labels and the three windows: what the model is really given."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import prunescope as ps
from prunescope.core.layout import clipped
from prunescope.media.body import body_of
from prunescope.media.sampling import recorded_sample, take_sample
from tests.samples import NODULE, SPACING, STORED, phantom

Y, X = np.ogrid[:128, :128]


def ellipse(y, x, height, width):
    return ((Y - y) / height) ** 2 + ((X - x) / width) ** 2 <= 1


def patient(air=-1000):
    """A chest with a lung, an arm apart from it, and a hollow table beneath."""
    plane = np.full((128, 128), air, np.int16)
    plane[ellipse(60, 56, 25, 40) | ellipse(60, 110, 8, 8)] = 40
    plane[ellipse(60, 45, 18, 18)] = -850
    plane[100, 4:124] = plane[110, 4:124] = plane[100:110, [4, 123]] = 300
    return ps.load(np.stack([plane] * 4), spacing=(5, 2.5, 2.5))


def test_the_body_holds_lung_and_arm_but_not_the_table():
    body = body_of(patient())
    assert body.box == (16 - 2, 35 - 2, 119 + 2, 86 + 2), "5 mm beyond it"
    shares = [
        body.share(2, box) for box in [(40, 55, 50, 65), (108, 58, 112, 62), (0, 98, 128, 112)]
    ]
    assert shares == [1, 1, 0]


def test_a_scan_of_lung_alone_or_of_nothing_is_not_cropped():
    assert body_of(patient(air=-850)).box == (0, 0, 128, 128)
    assert body_of(ps.load(np.full((2, 9, 7), -1000), spacing=SPACING)).box == (0, 0, 7, 9)


@pytest.mark.parametrize("padding", [-1024, -3024])
def test_lung_that_is_open_to_a_small_round_field_of_view_is_inside(padding):
    voxels = ps.load(NODULE.path).voxels[:, 125:415, 111:401].copy()
    y, x = np.ogrid[-145:145, -145:145]
    voxels[:, np.hypot(y, x) > 145] = padding
    body = body_of(ps.load(voxels, spacing=(2.5, 0.7, 0.7)))
    assert body.box == (0, 0, 290, 290)
    assert body.share(7, (190, 227, 220, 257)) == 1


def test_only_a_ct_is_cropped_by_default(examples):
    scan = patient()
    assert take_sample(scan, ps.Recipe()).crop == body_of(scan).box
    assert take_sample(scan, ps.Recipe(crop="none")).crop is None
    assert take_sample(examples["image"], ps.Recipe(crop="body")).crop is None
    other = scan.with_voxels(scan.voxels + 1000)
    other.in_hounsfield = False
    assert take_sample(other, ps.Recipe()).crop is None
    assert take_sample(other, ps.Recipe(crop="body")).crop[3] < 100


@pytest.mark.parametrize("kind", ["image", "video", "volume"])
def test_a_crop_equals_a_smaller_input_whose_boxes_lie_in_the_source(family, examples, kind):
    media, (x0, y0, x1, y1) = examples[kind], (box := (30, 50, 230, 170))
    keywords = {"frames": 2, "frame_range": (0, 1), "method": "dive", "max_new_tokens": 2}
    run = family.run(media, "?", crop=box, **keywords)
    if kind == "volume":
        cut = ps.load(media.voxels[:2, y0:y1, x0:x1], spacing=media.spacing)
    else:
        frames = np.stack([media.frame(at)[y0:y1, x0:x1] for at in range(min(2, len(media)))])
        cut = ps.load(frames, fps=1 / media.timestamps[1] if kind == "video" else None)
    plain = family.run(cut, "?", crop="none", **keywords)
    boxes = np.array([place.box for place in run.layout])
    assert boxes - (x0, y0, x0, y0) == pytest.approx(np.array([at.box for at in plain.layout]))
    assert all(clipped(at.box, (x1, y1)) == at.box and at.box[0] >= x0 for at in run.layout)
    if kind != "video":  # whose prompt also tells the whole clip's length
        assert run.selection.kept == plain.selection.kept
        assert run.answer == plain.answer


@pytest.mark.parametrize("crop", ["1,2,3", "5,5,5,9", "-1,0,4,4", "lung", (0, 0, 2.5, "x"), True])
def test_a_bad_crop_is_refused(crop):
    with pytest.raises(ps.InputError, match=r"^Bad crop .*X0,Y0,X1,Y1"):
        ps.Recipe(crop=crop)


def test_a_crop_past_the_frame_names_its_size():
    assert ps.Recipe(crop=" [0, 0, 129.0, 9] ") == ps.Recipe(crop=np.array([0, 0, 129, 9]))
    with pytest.raises(ps.InputError, match="reaches outside 'array', which is 128 × 128"):
        take_sample(patient(), ps.Recipe(crop="0,0,129,9"))


@given(st.integers(1, 14), st.integers(0, 4), st.integers(5, 9))
def test_slabs_show_every_slice_once_by_its_highest_values(count, first, last):
    scan = ps.load(phantom(), spacing=SPACING)
    recipe = ps.Recipe(sampling="mip", frames=count, frame_range=(first, last), crop="none")
    sample = take_sample(scan, recipe)
    assert [at for a, b in sample.slabs for at in range(a, b + 1)] == [*range(first, last + 1)]
    assert np.ptp([b - a for a, b in sample.slabs]) <= 1
    for frame, (a, b) in zip(map(sample.media.frame, sample.frames), sample.slabs, strict=True):
        assert np.array_equal(frame, np.max([scan.frame(at) for at in range(a, b + 1)], axis=0))


@given(
    st.lists(st.tuples(st.integers(0, 39), st.integers(1, 9)), min_size=1, max_size=8), st.data()
)
def test_every_label_is_on_a_sampled_slice(spans, data):
    scan, labels = ps.load(np.zeros((40, 8, 8)), spacing=SPACING), np.zeros((40, 8, 8), "u1")
    for row, (start, length) in enumerate(spans):
        for at in range(start, min(40, start + length)):
            labels[at, row, : data.draw(st.integers(1, 8))] = row + 1
    mask, count = ps.load_mask(labels, scan), data.draw(st.integers(1, 12))
    sample = take_sample(scan, ps.Recipe(sampling="mask", frames=count), mask=mask)
    assert set(np.unique(labels[list(sample.frames)])) - {0} == set(mask.names)
    assert count <= len(set(sample.frames)) == len(sample.frames) <= max(count, len(spans))
    assert "chosen with the labels" in sample.notes[0]
    assert (f"and not {count}" in sample.notes[0]) == (len(sample.frames) > count)
    again = ps.Recipe(sampling="mask", frames=len(sample.frames))
    assert take_sample(scan, again, mask=mask).frames == sample.frames, "or a replay would differ"


def test_sampling_by_mask_needs_one(tiny):
    with pytest.raises(ps.InputError, match="needs a mask or a point"):
        tiny.run(patient(), "?", sampling="mask")


def test_three_windows_are_red_green_and_blue():
    scan = ps.load(np.array([[[-1024, 0, 40, 215]]]), spacing=SPACING)
    pixels = take_sample(scan, ps.Recipe(window="RGB")).media.frame(0)[0].tolist()
    assert pixels == [[0, 0, 0], [128, 98, 0], [132, 128, 128], [154, 255, 255]]


@pytest.mark.parametrize("sampling", ["even", "mask", "mip"])
def test_a_record_gives_its_sample_and_its_run_again(tiny, tmp_path, sampling):
    scan, point = ps.load(phantom(), spacing=SPACING), (46, 18, 36)
    recipe = ps.Recipe(method="blobs", frames=3, sampling=sampling, window="rgb", max_new_tokens=1)
    tiny.run(scan, "?", recipe=recipe, point=point).save(tmp_path / "run.json")
    run = ps.Run.load(tmp_path / "run.json")
    again = tiny.run(scan, "?", recipe=run.to_recipe(), point=run.mask.points)
    assert again.input == run.input
    assert again.selection == run.selection
    assert again.mask == run.mask
    assert recorded_sample(scan, run.input).key == tiny._engine.start(tiny._latest).sample.key
    assert (run.mask.coverage[0].sampled > 0) == (sampling != "even")


def test_a_record_of_the_first_release_is_repeated_uncropped():
    run = ps.Run.load(STORED / "run-1.json")
    assert run.input.kind == "volume"
    assert run.to_recipe().crop == "none"
    assert take_sample(patient(), run.to_recipe().override(frame_range=(0, 3))).crop is None


def test_a_lesion_on_a_slice_that_downscale_leaves_out_was_never_encoded(tiny):
    scan, keywords = ps.load(phantom(), spacing=SPACING), {"frames": 4, "max_new_tokens": 1}
    run = tiny.run(scan, "?", method="downscale", budget=0.25, point=(30, 30, 0, 4), **keywords)
    [found] = run.mask.coverage
    assert found.never_encoded == found.sampled > 0
