"""Too much is refused from the header, and no input reaches outside itself."""

import stat
import tracemalloc
import zipfile

import pytest

import prunescope as ps
from tests.forms import all_forms
from tests.forms.writing import write, zip_bytes
from tests.samples import COFFEE

MHD = "NDims = 3\nDimSize = {}\nElementType = MET_UCHAR\n{}\n"
NHDR = "NRRD0004\ntype: uchar\ndimension: 3\nsizes: {}\nencoding: raw\n{}\n"


@pytest.mark.parametrize(
    ("variable", "names"),
    [
        ("PRUNESCOPE_MAX_PIXELS", "reference.png reference.mp4 animated.gif monochrome1.dcm"),
        ("PRUNESCOPE_MAX_VOXELS", "plain.nii itk.mha itk.nrrd dicom_disc enhanced_multiframe.dcm"),
        ("PRUNESCOPE_MAX_FILES", "dicom_disc dicom_plain.zip"),
        ("PRUNESCOPE_MAX_UNPACKED_BYTES", "dicom_plain.zip"),
    ],
)
def test_each_limit_can_be_set_and_is_named(tmp_path, monkeypatch, variable, names):
    monkeypatch.setenv(variable, "1.5e1")
    for name in names.split():
        with pytest.raises(ps.InputError, match=f"the limit is 15, set by {variable}"):
            ps.load(all_forms()[name].write(tmp_path))


def test_a_long_question_and_a_bad_limit_are_refused(tiny, monkeypatch):
    with pytest.raises(ps.InputError, match="The question has 1,000,000 characters"):
        tiny.run(COFFEE, "a" * 1_000_000)
    monkeypatch.setenv("PRUNESCOPE_MAX_PIXELS", "lots")
    with pytest.raises(ps.InputError, match="PRUNESCOPE_MAX_PIXELS must be a number"):
        ps.load(COFFEE)


@pytest.mark.parametrize("template", [MHD, NHDR])
def test_a_huge_header_allocates_nothing(tmp_path, template):
    field = "ElementDataFile = s.raw" if template is MHD else "data file: s.raw"
    write(tmp_path, {"s": template.format("9000 9000 9000", field).encode(), "s.raw": b"0"})
    tracemalloc.start()
    with pytest.raises(ps.InputError, match="729,000,000,000 voxels"):
        ps.load(tmp_path / "s")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20e6


def test_an_input_that_would_not_fit_in_memory_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr("psutil.virtual_memory", lambda: type("Memory", (), {"available": 99}))
    with pytest.raises(ps.InputError, match="GB of memory"):
        ps.load(all_forms()["plain.nii"].write(tmp_path))


@pytest.mark.parametrize(
    ("template", "fields"),
    [
        (MHD, "ElementDataFile = ../outside.raw"),
        (MHD, "ElementDataFile = {outside}"),
        (MHD, "ElementDataFile = LIST\n../outside.raw"),
        (MHD, "ElementDataFile = %c./outside.raw 46 46 1"),
        (MHD, "Comment =\nElementDataFile = LOCAL\nElementDataFile = ../outside.raw"),
        (NHDR, "data file: ../outside.raw"),
        (NHDR, "DataFile: {outside}"),
        (NHDR, "data file: LIST\n../outside.raw"),
        (NHDR, "# comment\rdata file: ../outside.raw"),
    ],
)
def test_a_header_cannot_name_a_file_outside_its_folder(tmp_path, template, fields):
    outside = write(tmp_path / "outside.raw", b"private!")
    header = template.format("4 2 1", fields.format(outside=outside))
    with pytest.raises(ps.InputError, match="one data file"):
        ps.load(write(tmp_path / "upload" / "s", header.encode()))


def test_an_archive_cannot_write_or_link_outside_itself(tmp_path):
    picture = all_forms()["reference.png"].content
    with pytest.raises(ps.InputError, match="outside itself"):
        ps.load(write(tmp_path / "up.zip", zip_bytes({"../up.png": picture})))
    ps.load(write(tmp_path / "root.zip", zip_bytes({str(tmp_path / "root.png"): picture})))
    assert not (tmp_path / "root.png").exists()

    link = zipfile.ZipInfo("link.png")
    link.external_attr = stat.S_IFLNK << 16
    with zipfile.ZipFile(tmp_path / "link.zip", "w") as archive:
        archive.writestr(link, str(write(tmp_path / "outside.png", picture)))
    with pytest.raises(ps.InputError, match="Nothing in"):
        ps.load(tmp_path / "link.zip")


def test_a_playlist_is_not_followed(tmp_path):
    clip = all_forms()["reference.mp4"].write(tmp_path)
    with pytest.raises(ps.InputError, match="is not a picture"):
        ps.load(write(tmp_path / "list.mp4", f"ffconcat version 1.0\nfile {clip.name}\n".encode()))
