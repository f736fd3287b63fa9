"""A damaged copy of a good file loads or raises InputError. It never hangs or kills the process."""

import tempfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import prunescope as ps
from tests.forms import all_forms
from tests.forms.dicom_files import compressed, ct_slice, dicom_bytes
from tests.forms.pictures import image_bytes, picture
from tests.forms.scans import phantom
from tests.forms.writing import write

pytestmark = pytest.mark.filterwarnings("ignore")
ps.load  # noqa: B018 - importing the readers teaches Pillow to write HEIC

FILES = {
    name: form.content
    for name, form in all_forms().items()
    if form.expect != "refuse" and isinstance(form.content, bytes)
}
FILES["photo.heic"] = image_bytes(picture(96, 144), "HEIF")
for codec in ("RLE", "JPEG", "JPEG2000"):
    FILES[f"{codec}.dcm"] = dicom_bytes(compressed(ct_slice(phantom(), 9), codec))

names = st.sampled_from(sorted(FILES))


def outcome(content):
    """The middle frame and all voxels, or None for a refusal."""
    with tempfile.TemporaryDirectory() as folder:
        try:
            media = ps.load(write(Path(folder) / "upload", content))
            frame = media.frame(len(media) // 2)
        except ps.InputError as error:
            message = str(error)
        else:
            assert frame.shape == (*media.size[::-1], 3)
            assert frame.dtype == np.uint8
            return media, frame
    assert "\n" not in message
    assert folder not in message
    return None


@settings(max_examples=150)
@given(names, st.integers(0, 999))
def test_a_cut_off_copy_is_refused_or_holds_only_true_pixels(name, thousandths):
    whole = FILES[name]
    cut = outcome(whole[: len(whole) * thousandths // 1000])
    if cut and all_forms().get(name, all_forms()["plain.nii"]).kind != "video":
        media, frame = outcome(whole)
        assert np.array_equal(cut[1], frame)
        assert cut[0].fingerprint == media.fingerprint


@settings(max_examples=250)
@given(names, st.integers(0, 2**32 - 1), st.sampled_from([100, 600, 10**6]), st.integers(1, 12))
@pytest.mark.slow
def test_a_corrupted_copy_loads_or_is_refused(name, seed, within, count):
    content, random = np.frombuffer(FILES[name], np.uint8).copy(), np.random.default_rng(seed)
    content[random.integers(min(within, len(content)), size=count)] = random.integers(
        256, size=count
    )
    outcome(content.tobytes())
