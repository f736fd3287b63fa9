import numpy as np
import pytest

import prunescope as ps
from tests.forms import all_forms

FORMS = all_forms()


def named(expect):
    return [name for name, form in FORMS.items() if form.expect == expect]


def test_no_form_is_lost():
    assert len(FORMS) == 103


@pytest.mark.parametrize("name", named("same"))
def test_a_form_equals_its_reference(tmp_path, name):
    form = FORMS[name]
    media, reference = ps.load(form.write(tmp_path)), ps.load(form.reference.write(tmp_path))
    assert media.kind == form.kind
    assert len(media) == len(reference)
    assert media.size == reference.size
    if form.kind == "volume":
        assert media.spacing == pytest.approx(reference.spacing, rel=1e-4)
        assert np.abs(media.voxels.clip(-1000) - reference.voxels).max() <= form.tolerance
        return
    for index in np.random.default_rng(0).permutation(len(media)):
        difference = media.frame(index).astype(int) - reference.frame(index)
        assert np.abs(difference).mean() <= form.tolerance, form.why


@pytest.mark.parametrize("name", named("opens"))
def test_an_awkward_form_opens_and_runs(tiny, tmp_path, name):
    media = ps.load(FORMS[name].write(tmp_path))
    run = tiny.run(media, "?", method="carve", frames=2, max_new_tokens=1)
    assert run.input.kind == FORMS[name].kind
    assert run.input.notes == media.notes


@pytest.mark.parametrize("name", named("refuse"))
def test_a_broken_form_is_refused_with_its_cause(tmp_path, name):
    causes = {
        "absurd": "the limit is",
        "truncated": "cut off",
        "empty": "is empty",
        "audio": "no video",
        "all_nan": "no numbers",
    }
    cause = next((cause for start, cause in causes.items() if name.startswith(start)), "a picture")
    with pytest.raises(ps.InputError, match=f"^[^\n]*'{name}'[^\n]*{cause}[^\n]*$"):
        ps.load(FORMS[name].write(tmp_path))


@pytest.mark.parametrize(
    ("name", "assumed"),
    [
        ("dicom_two_series.zip", "Series 2 of 2, the longest, is shown"),
        ("dicom_localizer.zip", "a scout of 64 × 40"),
        ("dicom_duplicate.zip", "1 repeated slice"),
        ("dicom_gap.zip", "1 slice is missing"),
        ("time_series.nii.gz", "3 time points"),
        ("no_orientation.nii.gz", "no orientation"),
        ("not_hu.nii.gz", "stretched"),
        ("nan_background.nii.gz", "no value"),
        ("grey12_in_16.png", "0 to 4095 were stretched"),
        ("monochrome1.dcm", "stretched"),
    ],
)
def test_what_was_assumed_is_said(tmp_path, name, assumed):
    [note] = ps.load(FORMS[name].write(tmp_path)).notes
    assert assumed in note


@pytest.mark.parametrize(
    "name", ["reference.png", "reference.mp4", "late_start.ts", "itk.mha", "dicom_shuffled.zip"]
)
def test_a_plain_form_needs_no_note(tmp_path, name):
    assert ps.load(FORMS[name].write(tmp_path)).notes == []
