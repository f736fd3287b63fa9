import csv
import json
from math import comb

import numpy as np
import pytest

import prunescope as ps
from prunescope.records.cohort import Cohort
from prunescope.studies.lesions.cases import find_cases, open_case
from tests.samples import phantom, write_dicom, write_nifti


def touch(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    return [str(root / name) for name in names]


def pairs(root, scans, masks):
    cases = find_cases(
        [str(root / s) for s in scans], [str(root / m) for m in masks], None, [], print
    )
    return {case.name: [path.removeprefix(f"{root}/") for path in case.mask] for case in cases}


@pytest.mark.parametrize(
    ("layout", "masks"),
    [
        ({"a_1.nii.gz": "a_1_mask.nii.gz", "a_10.nrrd": "a_10.seg.nrrd"}, []),
        ({"volume-1.nii": "segmentation-1.nii", "volume-2.nii": "segmentation-2.nii"}, []),
        ({"x/ct.nii": "x/seg.nii", "y/ct.nii": "y/seg.nii"}, []),
        ({"im/a_0000.nii.gz": "gt/a.nii.gz", "im/b_0000.nii.gz": "gt/b.nii.gz"}, ["gt"]),
        ({"im/A.mha": "gt/a.nii", "im/b.mha": "gt/b_label.nii"}, ["gt/b_label.nii", "gt/a.nii"]),
        ({"im/img01.nii": "gt/label01.nii", "im/img02.nii": "gt/label02.nii"}, ["gt"]),
        ({"one.nii": "drawn.nii"}, ["drawn.nii"]),
    ],
)
def test_scans_find_their_masks_by_name(tmp_path, layout, masks):
    touch(tmp_path, *layout, *layout.values())
    assert [*pairs(tmp_path, layout, masks).values()] == [[mask] for mask in layout.values()]


def test_masks_among_the_scans_are_not_scans_and_two_are_ambiguous(tmp_path):
    names = ["a.nii", "a_mask.nii", "b.nii"]
    touch(tmp_path, *names, "a_mask.json")
    assert pairs(tmp_path, names, []) == {"a.nii": ["a_mask.nii"], "b.nii": ["b.nii"]}
    touch(tmp_path, "a_seg.nii")
    with pytest.raises(ps.InputError, match=r"Both 'a_mask\.nii' and 'a_seg\.nii' could be"):
        pairs(tmp_path, names, [])


def test_given_masks_are_never_ignored_for_a_studys_own(tmp_path):
    scans = [str(write_dicom(tmp_path / name)) for name in "ab"]
    masks, notes = touch(tmp_path, "gt/a.nii", "gt/c.nii"), []
    for given in (masks, [str(tmp_path / "gt")]):
        cases = find_cases(scans, given, None, [], notes.append)
        assert [case.mask for case in cases] == [masks[:1], []]
    assert notes == ["Masks that are named like no scan: 1, such as 'c.nii'."] * 2
    with pytest.raises(ps.InputError, match="No mask is named like 'b' among those given"):
        open_case(cases[1])
    for studies, given in ((scans, []), (scans, scans), (scans[:1], scans[:1])):
        cases = find_cases(studies, given, None, [], pytest.fail)
        assert [case.mask for case in cases] == [[study] for study in studies]


@pytest.mark.parametrize(
    "text",
    [
        "seriesuid,coordX,coordY,coordZ,diameter_mm\n1.2.30,-1.5,2,3,4\n1.2.3,5,6,7,8\n9.9,0,0,0,1",
        "Scan;X;Y;Z;Size (mm)\r\n1.2.30.mhd;-1,5;2;3;4\r\n1.2.3;5;6;7;8\r\n9.9;0;0;0;1\r\n",
    ],
)
def test_a_table_of_points_finds_its_scans(tmp_path, text):
    scans, notes = touch(tmp_path, "1.2.3.mhd", "1.2.30.mhd", "1.2.30.raw"), []
    (table := tmp_path / "points.csv").write_text(text)
    for given in (scans[:2], []):
        found = {
            case.name: case.points for case in find_cases(given, None, table, [], notes.append)
        }
        assert found == {"1.2.30.mhd": [(-1.5, 2, 3, 4)], "1.2.3.mhd": [(5, 6, 7, 8)]}
    assert notes == ["Scans in the table that were not given: 1, such as '9.9'."] * 2


def test_a_bad_row_names_its_line(tmp_path):
    (table := tmp_path / "points.csv").write_text("scan,x,y,z\na,1,2,3\na,1,left,3\n")
    with pytest.raises(ps.InputError, match=r"'points\.csv', line 3: Bad point"):
        find_cases([], None, table, [], print)


def test_recall_and_chance_over_masks(prunescope, tiny, tmp_path):
    for number in range(6):
        labels = np.zeros(phantom().shape, "u1")
        labels[4:6, 4:16, 4 + number : 16 + 2 * number] = labels[2, 5, 5] = 1
        write_nifti(tmp_path / f"=s{number}.nii")
        if number < 5:
            write_nifti(tmp_path / f"=s{number}_mask.nii", labels)
    flags = ["--methods=dive,none", "--budgets=25%", "--frames=3", "--sizes=10", "--crop=none"]
    scans = sorted(tmp_path.iterdir())
    status, table, _ = prunescope("lesions", *scans, "--masks", *flags, "--out", tmp_path / "out")
    cohort = Cohort.load(tmp_path / "out" / "cohort.json")
    assert status == 0
    assert list(cohort.failed) == ["=s5.nii"]
    assert "Left out '=s5.nii': No mask is named like" in table

    rows = {(row.setting, row.size): row for row in cohort.rows}
    small, large = rows["dive at 25%", "under 10 mm"], rows["dive at 25%", "10 mm and over"]
    assert small.lesions == 5
    assert small.sampled == 0
    assert small.recall == 0
    assert small.chance == 0
    assert small.interval == small.any_interval == pytest.approx((0, 0.52), abs=0.01)
    assert large.sampled == 1
    assert large.voxels_sampled == 0.5
    assert large.voxels_kept == pytest.approx(large.recall / 2)
    run = tiny.run(scans[0], "Is there a nodule?", budget=0.25, frames=3, crop="none")
    kept = np.zeros((24, 32), bool)
    for place in (run.layout[token] for token in run.selection.kept):
        x0, y0, x1, y1 = map(int, place.box)
        kept[y0:y1, x0:x1] |= place.frame == 5
    shares = [kept[4:16, 4 + number : 16 + 2 * number].mean() for number in range(5)]
    assert (large.recall, large.chance) == pytest.approx((np.mean(shares), 0.25))
    assert large.interval[0] < large.recall < large.interval[1]
    fate = cohort.cases[0].lesions[1].fates["dive at 25%"]
    assert fate.chance_of_any == pytest.approx(1 - comb(192 - 15, 48) / comb(192, 48))
    assert rows["none", "all"].recall == 0.5
    assert rows["none", "all"].kl == pytest.approx(0, abs=1e-6)
    with (tmp_path / "out" / "cohort.csv").open(encoding="utf-8-sig") as file:
        lines = list(csv.DictReader(file))
    assert len(lines) == 20
    assert lines[0]["scan"] == "'=s0.nii"
    assert lines[0]["fate"] == "never sampled"


def test_points_keep_their_own_size_and_one_outside_costs_only_its_scan(prunescope, tmp_path):
    write_dicom(tmp_path / "a")
    write_dicom(tmp_path / "b")
    (table := tmp_path / "t.csv").write_text("scan,x,y,z,diameter\na,6,-12,25,7\nb,0,0,900,7\n")
    flags = ["--methods=none", "--frames=2", "--sampling=mask", "--out", tmp_path]
    status, text, _ = prunescope("lesions", "--points", table, *flags)
    [row] = json.loads((tmp_path / "cohort.json").read_text())["rows"]
    assert status == 0
    assert row["size"] == "6 to 12 mm"
    assert row["recall"] == 1
    assert row["interval"] is None
    assert "Left out 'b': The point LPS 0,0,900 lies outside" in text
    assert "chosen with the labels" in text


def test_a_cohort_of_other_scans_keeps_the_one_that_it_replaces(prunescope, tmp_path):
    for name in "ab":
        write_nifti(tmp_path / f"{name}.nii")
        write_nifti(tmp_path / f"{name}_mask.nii", (phantom() > 0).astype("u1"))
    for name in "aab":
        flags = "--masks", "--methods=none", "--frames=1", "--out", tmp_path / "out"
        assert prunescope("lesions", tmp_path / f"{name}.nii", *flags)[0] == 0
    [earlier] = tmp_path.glob("out/earlier/*/cohort.json")
    assert Cohort.load(earlier).cases[0].case.path == str(tmp_path / "a.nii")
