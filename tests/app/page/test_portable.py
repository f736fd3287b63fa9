"""A record that the page exports, replayed on its owner's machine once the session is over."""

import shutil
from pathlib import Path

import pytest
from gradio.utils import get_upload_folder

from prunescope import Inspector
from prunescope.app.page.server.bridge import private_storage
from prunescope.app.page.server.uploads import Upload, portable, upload_names
from tests.app.cli.test_replay import MATCHES
from tests.forms.writing import write
from tests.samples import CHEST, CHEST_LABELS, COFFEE, phantom, write_dicom, write_nifti


@pytest.fixture
def export(tiny_model, tmp_path, monkeypatch):
    monkeypatch.setenv("GRADIO_TEMP_DIR", str(tmp_path / "server"))
    monkeypatch.chdir(tmp_path)

    def upload(files):
        folder = Path(get_upload_folder())
        return Upload(
            [
                {"path": write(folder / str(id(f)) / "x", f.read_bytes()), "orig_name": f.name}
                for f in files
            ]
        )

    def export(files, mask=()):
        with private_storage():
            scan, labels = upload(files), upload(mask)
            keywords = {"budget": 0.5, "frames": 2, "max_new_tokens": 2}
            run = Inspector(tiny_model).run(scan.files, "?", mask=labels.files or None, **keywords)
            (folder := tmp_path / "downloads").mkdir()
            portable(run).save(record := folder / "a-dive.json")
        assert str(tmp_path / "server") not in record.read_text()
        return record

    return export


@pytest.fixture
def verdict(prunescope):
    return lambda *words: prunescope("run", "--replay", *words)[2].splitlines()[-1]


@pytest.fixture
def own(tmp_path):
    """A scan, and its mask with the labels' names."""
    (folder := tmp_path / "own").mkdir()
    mask = write_nifti(folder / "-病灶.nii", (phantom() > 1000).astype("u1"))
    return write_nifti(folder / "my scan.nii"), mask, write(folder / "names.json", b'{"1": "tip"}')


def test_only_uploads_lose_their_paths(tmp_path, monkeypatch):
    monkeypatch.setenv("GRADIO_TEMP_DIR", str(tmp_path))
    others = [str(COFFEE), str(tmp_path / "sweep" / "session-1" / "0" / "x.png")]
    with private_storage():
        arrived = write(Path(get_upload_folder(), "hash", "x"), b"x")
        upload = Upload([{"path": arrived, "orig_name": "it's mine.png"}])
        upload.remove()
        assert upload_names([str(upload.files[0]), *others]) == ["it's mine.png", *others]


def test_a_scan_and_mask_are_found_or_asked_for(export, verdict, own, monkeypatch):
    scan, mask, names = own
    record = export([scan], [mask, names])
    assert "Cannot find 'my scan.nii'" in verdict(record)
    assert "MEDIA --mask MASK --replay" in verdict(record)
    assert verdict(record, scan) == MATCHES
    assert verdict(shutil.copy(record, scan.parent)) == MATCHES
    monkeypatch.chdir(scan.parent)
    assert verdict(record) == MATCHES
    moved = mask.rename(record.parent.parent / "renamed.nii")
    assert verdict(record).endswith("give it with --mask.")
    assert verdict(record, scan, "--mask", moved) == MATCHES


def test_a_file_beside_the_record_wins_over_a_namesake_in_the_working_folder(export, verdict, own):
    record = export([scan := own[0]])
    write_nifti(scan.name, phantom()[::-1])
    shutil.copy(scan, record.parent)
    assert verdict(record) == MATCHES


def test_a_mask_that_was_uploaded_without_the_names_beside_it_matches(export, verdict):
    assert verdict(export([CHEST], [CHEST_LABELS])) == MATCHES


def test_a_dicom_series_is_found_by_its_files_names(export, verdict, tmp_path):
    record = export(sorted(write_dicom(folder := tmp_path / "series").iterdir()))
    assert verdict(shutil.copy(record, folder)) == MATCHES


def test_files_that_shared_a_name_ask_for_their_folder(export, verdict, tmp_path):
    write_dicom(tmp_path / "study" / "a")
    write_dicom(tmp_path / "study" / "b", phantom()[:8], SeriesInstanceUID="2.25.8")
    found = (tmp_path / "study").glob("*/*")
    record = export([file.rename(file.with_name(file.name[7:])) for file in sorted(found)])
    assert "Give the folder" in verdict(shutil.copy(record, tmp_path / "study" / "a"))
    assert verdict(record, tmp_path / "study") == MATCHES
