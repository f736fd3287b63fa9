import pytest

from prunescope import InputError
from prunescope.studies.lesions.cases import find_cases, read_points


@pytest.fixture
def table(tmp_path):
    def table(row):
        (tmp_path / "points.csv").write_text(f"scan;x;y;z;diameter\n{row}", "utf-8")
        return tmp_path / "points.csv"

    return table


@pytest.mark.parametrize(
    "cells",
    [
        "1.125;-7.5;-1190;10",
        "1,125;-7,5;-1.190;10 mm",
        "1.125;(7.5);-1,190;NaN",
        "1.125;7.5-;-1,190.0;n/a",
        "1,125;\u22127,5;-1\xa0190;",
        "\uff11\uff0e125;-7.5E+00;-1 190",
    ],
)
def test_numbers_are_read_as_spreadsheets_write_them(table, cells):
    assert read_points(table(f"a;{cells}"), print) == {"a": [(1.125, -7.5, -1190, 10)]}


@pytest.mark.parametrize(
    ("cells", "cause"), [("1;2;-1,190", "could be -1190 or -1.190"), ("1;2;3 4", "Bad point")]
)
def test_a_doubtful_number_is_refused(table, cells, cause):
    with pytest.raises(InputError, match=f"line 2: .*{cause}"):
        read_points(table(f"a;{cells}"), print)


def test_a_scan_is_found_however_its_accents_are_stored(table, tmp_path):
    (tmp_path / "Rene\u0301.nii").touch()
    [case] = find_cases([], None, table("René;1;2;3;4"), [], print)
    assert case.points == [(1, 2, 3, 4)]


@pytest.mark.parametrize(
    "units", [",mm,mm,mm", ",unit,unit,unit", "name,[mm],[mm],[mm]", "-,(mm),in mm,millimetres"]
)
def test_a_row_of_units_is_passed_over(tmp_path, units):
    (file := tmp_path / "points.csv").write_text(f"scan,x,y,z\n{units}\na,1,2,3\n")
    assert read_points(file, print) == {"a": [(1, 2, 3, 10)]}


def test_other_units_are_refused(tmp_path):
    (file := tmp_path / "points.csv").write_text("scan,x,y,z\n,cm,cm,cm\na,1,2,3\n")
    with pytest.raises(InputError, match="are in cm"):
        read_points(file, print)


def test_a_column_may_say_that_a_point_is_in_ras(tmp_path):
    (file := tmp_path / "points.csv").write_text("scan,x,y,z,system\na,1,2,3,ras\na,1,2,3,\n")
    assert read_points(file, print) == {"a": [(-1, -2, 3, 10), (1, 2, 3, 10)]}
