import io
import sys
import zipfile
from datetime import date
from math import nan

import numpy as np
import pytest
import xlsxwriter

from thetahat.cli.files import content as file_content
from thetahat.cli.files.reading import read_table
from thetahat.core.errors import DataError

HOURS = [1.055, 1 / 3, 1.25e-20]


def build_workbook(**sheets):
    """A cell given as a pair is a formula and its saved result."""
    buffer = io.BytesIO()
    with xlsxwriter.Workbook(buffer, {"default_date_format": "yyyy-mm-dd", "in_memory": True}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for i, row in rows.items() if isinstance(rows, dict) else enumerate(rows):
                for j, cell in enumerate(row):
                    if isinstance(cell, tuple):
                        sheet.write_formula(i, j, cell[0], None, cell[1])
                    else:
                        sheet.write(i, j, cell)
    return buffer.getvalue()


def replace_xml(data, old, new):
    buffer = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(data)) as source, zipfile.ZipFile(buffer, "w") as target:
        assert any(old in source.read(name) for name in source.namelist())
        for name in source.namelist():
            target.writestr(name, source.read(name).replace(old, new))
    return buffer.getvalue()


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        path = tmp_path / "data.xlsx"
        path.write_bytes(content if isinstance(content, bytes) else build_workbook(Data=content))
        return read_table(str(path), **options)

    return read


def read_numeric_column(table):
    return table.read_numbers(table.find_numeric_column())


@pytest.mark.parametrize("decimal", [None, ","])
@pytest.mark.parametrize(
    "rows",
    [
        [["site", "hours"], *zip("ABC", HOURS, strict=True)],
        [[], [None, "Rig 2"], [], [None, "site", None, " Hours "], [], *([None, "A", None, x] for x in HOURS)],
        [["Rig 2"], ["day", "hours"], *([date(2024, 1, 5), x] for x in HOURS)],
        [["hours", "failed"], *([("=1", x), True] for x in HOURS)],
        [[x] for x in HOURS],
        [HOURS],
    ],
)
def test_irregular_sheets_give_stored_numbers(read, rows, decimal):
    assert read_numeric_column(read(rows, decimal=decimal)).tolist() == HOURS


def test_numbers_stored_as_text(read):
    assert read_numeric_column(read([["x"], [1.055], ["2,5"], [" 3 "], ["1.200"]])).tolist() == [1.055, 2.5, 3, 1200]
    assert read_numeric_column(read([["x"], [1.055], ["1.055"]], decimal=",")).tolist() == [1.055, 1055]


def test_missing_cells(read):
    rows = [["site", "x"], ["A", ("=NA()", "#N/A")], ["B"], ["C", "NA"], ["D", 2], ["E", ('=""', "blank")]]
    data = replace_xml(build_workbook(Data=rows), b"<v>blank</v>", b"<v></v>")
    np.testing.assert_array_equal(read_numeric_column(read(data)), [nan, nan, nan, 2, nan])


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["C", "lost"], "'lost' in column 'x' is not a number"),
        (["C", "1,055"], "'1,055' .*--decimal"),
        (["C", True], "'true'"),
        (["C", date(2024, 1, 5)], "'2024-01-05'"),
        (["C", ("=1/0", "#DIV/0!")], "'#DIV/0!'"),
        ([None, ("=1/0", "#DIV/0!")], "'#DIV/0!'"),
        (["C", "=1+2"], "the formula in column 'x' has no saved result"),
        ([None, ("=1+2", "")], "the formula in column 'x' has no saved result"),
        (["Total", ("=SUM(B4:B5)", 3.5)], "'Total' marks a summary row"),
    ],
)
def test_errors_name_the_sheet_row(read, cells, message):
    rows = [[], [], ["site", "x"], ["A", 1.5], ["B", 2], [], cells]
    with pytest.raises(DataError, match=f"Row 7: {message}"):
        read_numeric_column(read([[None, *row] for row in rows]))


def test_text_formula_without_a_result_is_uncalculated(read):
    data = replace_xml(build_workbook(Data=[["x"], [1], [('="2"', "text")]]), b"<v>text</v>", b"")
    with pytest.raises(DataError, match="Row 3: the formula in column 'x' has no saved result"):
        read_numeric_column(read(data))


def test_text_with_a_point_is_ambiguous_beside_stored_integers(read):
    with pytest.raises(DataError, match="--decimal"):
        read_numeric_column(read([["x"], [464], ["1.656"]]))


def test_a_calculated_zero_is_a_number(read):
    data = replace_xml(build_workbook(Data=[["x"], [1], ["=1-1"]]), b' fullCalcOnLoad="1"', b"")
    assert read_numeric_column(read(data)).tolist() == [1, 0]


def test_invalid_cells_in_unused_columns_are_ignored(read):
    table = read([["id", "x", "site"], [1, "=1+1", "A"], [2, "=2+2", ("=Z!A1", "#REF!")], [3, "=3", "B"]])
    assert table.read_numbers("id").tolist() == [1, 2, 3]
    with pytest.raises(DataError, match="Several columns hold numbers: 'id', 'x'"):
        table.find_numeric_column()
    for read_column in (table.read_keys, table.read_covariate):
        with pytest.raises(DataError, match="Row 3: '#REF!'"):
            read_column("site")


def test_events_keys_and_covariates(read):
    table = read([["failed", "plant", "code", "age"], [True, 10, "007", 1.055], ["no", 9, 7, None], [1, None, "NA", 2]])
    assert table.read_events("failed").tolist() == [1, 0, 1]
    assert table.read_keys("plant").to_list() == [10, 9, None]
    assert table.read_keys("code").to_list() == ["007", "7", "NA"]
    assert table.read_covariate("age").to_list() == [1.055, None, 2]
    assert table.format_location(2) == "row 4"


def test_sheets(read):
    assert read_numeric_column(read(build_workbook(Blank=[], Data=[["x"], [1]]))).tolist() == [1]
    data = build_workbook(Blank=[], May=[["x"], [1]], June=[["x"], [2]])
    assert read_numeric_column(read(data, sheet="june")).tolist() == [2]
    for sheet, message in {None: "hold data: 'May', 'June'.*--sheet", "July": "No sheet", "Blank": "is empty"}.items():
        with pytest.raises(DataError, match=message):
            read(data, sheet=sheet)


@pytest.mark.parametrize(("rows", "message"), [([], "empty"), ([[" "]], "empty"), ([["x"]], "no data below row 1")])
def test_sheets_without_data(read, rows, message):
    with pytest.raises(DataError, match=message):
        read(rows)


def test_standard_input(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(build_workbook(Data=[["x"], [9], [8]]))))
    assert read_numeric_column(read_table("-")).tolist() == [9, 8]


def test_limits(read, monkeypatch):
    with pytest.raises(DataError, match="1,000,000 rows and 10,000 columns"):
        read({0: ["x"], 1: [1], 999_999: [*[None] * 9999, "stray"]})
    monkeypatch.setattr(file_content, "MAX_BYTES", 1000)
    with pytest.raises(DataError, match="exceeds the limit"):
        read([["x"], [1]])


def test_damaged_workbooks(read):
    data = build_workbook(Data=[["x"], [1]])
    for damaged in (data[:-40], data[:200] + bytes(50) + data[250:], replace_xml(data, b"</sheetData>", b"</oops>")):
        with pytest.raises(DataError, match=r"cannot be (decompressed|read as a workbook)"):
            read(damaged)
