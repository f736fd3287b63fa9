"""What `run --out` leaves behind, whatever goes wrong."""

import errno
import io
import json
import os
import shutil
import sys
from pathlib import Path

import pytest
from PIL import Image

import prunescope as ps
from tests.samples import CHEST, COFFEE

SHORT = ["--tiles=1", "--frames=2", "--max-new-tokens=2"]


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.suffix != ".local"}


def full_disk(*_, **__):
    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


def test_the_record_is_saved_though_the_reader_has_gone(prunescope, tmp_path, monkeypatch):
    reader, writer = os.pipe()
    os.close(reader)
    with io.TextIOWrapper(os.fdopen(writer, "wb")) as pipe, monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", pipe)
        status, _, _ = prunescope("run", COFFEE, "-q?", *SHORT, "--json", "--out", tmp_path)
    assert status == 0
    assert sorted(contents(tmp_path)) == ["overlay.png", "run.json", "view.html"]


@pytest.mark.parametrize("failing", [(Path, "write_bytes"), (Image.Image, "save")])
def test_a_full_disk_costs_neither_the_earlier_record_nor_the_answer(
    prunescope, tmp_path, monkeypatch, failing
):
    prunescope("run", CHEST, "-q", "First?", *SHORT, "--out", tmp_path)
    before = contents(tmp_path)
    monkeypatch.setattr(*failing, full_disk)
    status, out, err = prunescope("run", COFFEE, "-q?", *SHORT, "--json", "--out", tmp_path)
    assert status == 2
    assert json.loads(out)["question"] == "?"
    assert contents(tmp_path) == before
    assert err.splitlines()[-1] == (
        f"prunescope: Cannot write to {str(tmp_path)!r}: No space left on device."
    )


def test_a_save_that_fails_halfway_leaves_the_earlier_file(tiny, tmp_path, monkeypatch):
    run, write = tiny.run(COFFEE, "?", tiles=1, max_new_tokens=1), Path.write_bytes
    run.save(tmp_path / "run.json")
    before = contents(tmp_path)
    monkeypatch.setattr(Path, "write_bytes", lambda path, data: full_disk(write(path, data[:9])))
    for stored in (run, ps.Recipe()):
        with pytest.raises(ps.InputError, match="No space left"):
            stored.save(tmp_path / "run.json")
    assert contents(tmp_path) == before


def test_a_folder_holds_one_results_files_and_keeps_the_users(prunescope, tiny, tmp_path):
    (tmp_path / "notes.png").write_text("mine")
    tiny.compare(COFFEE, "?", tiles=1, max_new_tokens=1, out=tmp_path)
    prunescope("run", CHEST, "-q?", *SHORT, "--encoder=mpm", "--budget=9", "--out", tmp_path)
    assert len(contents(tmp_path)) == 8
    prunescope("run", COFFEE, "-q?", *SHORT, "--out", tmp_path)
    assert sorted(contents(tmp_path)) == ["notes.png", "overlay.png", "run.json", "view.html"]


def test_out_never_replaces_what_the_run_reads(prunescope, tmp_path):
    prunescope("run", CHEST, "-q?", *SHORT, "--budget=9", "--out", tmp_path)
    shutil.copy(COFFEE, tmp_path / "overlay.png")
    before = contents(tmp_path)
    for words in (
        [tmp_path / "overlay.png", "-q?"],
        [CHEST, "-q?", "--mask", tmp_path / "roles.nii.gz"],
        ["--replay", tmp_path / "run.json"],
    ):
        status, _, err = prunescope("run", *words, *SHORT, "--out", tmp_path)
        assert status == 2
        assert "which this run reads" in err
        assert contents(tmp_path) == before
