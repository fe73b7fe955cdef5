import io
import re
import sys
from datetime import date, timedelta
from decimal import Decimal
from math import nan

import numpy as np
import polars as pl
import pytest

from thetahat.cli.files.reading import read_table
from thetahat.core.errors import DataError


@pytest.fixture
def read(tmp_path):
    def read(columns, **options):
        path = tmp_path / "data [1].parquet"
        pl.DataFrame(columns).write_parquet(path)
        return read_table(str(path), **options)

    return read


def test_stored_numbers_ignore_decimal_option(read):
    others = {"day": [date(2024, 1, 5)] * 3, "parts": [[1], [2], []], "__index_level_0__": [4, 5, 6]}
    table = read({"Hours": [1.055, None, 1 / 3], "failed": [True, False, None], **others}, decimal=",")
    np.testing.assert_array_equal(table.read_numbers(table.find_numeric_column()), [1.055, nan, 1 / 3])
    np.testing.assert_array_equal(table.read_events("failed"), [1, 0, nan])
    assert table.format_location(2) == "row 3"


@pytest.mark.parametrize("cells", [[Decimal("1.5"), None], ["1,5", "NA"], pl.Series([1.5, nan], dtype=pl.Float32)])
def test_other_types_of_number(read, cells):
    table = read({"x": cells})
    np.testing.assert_array_equal(table.read_numbers("x"), [1.5, nan])
    assert table.read_covariate("x").equals(pl.Series([1.5, None]), check_dtypes=True)


@pytest.mark.parametrize("cell", ["lost", True, date(2024, 1, 5), timedelta(hours=3), [1.0], b"\xff"])
def test_non_numeric_cells_are_rejected(read, cell):
    with pytest.raises(DataError, match=r"Row 2: .* in column 'x' is not a number"):
        read({"x": [None, cell]}).read_numbers("x")


@pytest.mark.parametrize("kind", [pl.String, pl.Categorical])
def test_totals_are_rejected(read, kind):
    with pytest.raises(DataError, match="Row 3: 'Total'"):
        read({"site": pl.Series(["A", "B", "Total"], dtype=kind), "x": [1, 2, 3]}).read_numbers("x")


def test_keys_and_categories_keep_their_types(read):
    arm = pl.Series(["1", "2"], dtype=pl.Categorical)
    table = read({"code": ["7", ""], "day": [date(2024, 1, 5), None], "dose": [0.5, nan], "arm": arm})
    assert [table.read_keys(name).to_list() for name in table.names[:3]] == [
        ["7", None],
        [date(2024, 1, 5), None],
        [0.5, None],
    ]
    assert table.read_covariate("arm").to_list() == ["1", "2"]


def test_standard_input(monkeypatch):
    pl.DataFrame({"x": [9, 8]}).write_parquet(buffer := io.BytesIO())
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(buffer.getvalue())))
    assert read_table("-").read_numbers("x").tolist() == [9, 8]


def test_hive_keys_become_columns(tmp_path):
    for x, plant in enumerate(["007", "7", "__HIVE_DEFAULT_PARTITION__", "a%2Fb"]):
        (directory := tmp_path / f"year=2024/plant={plant}").mkdir(parents=True)
        pl.DataFrame({"x": [x or 0.5]}).write_parquet(directory / "0.parquet")
    (tmp_path / "_delta_log").mkdir()
    pl.DataFrame({"log": [1]}).write_parquet(tmp_path / "_delta_log/0.parquet")
    (tmp_path / "README.txt").write_text("Lives of bearings")
    table = read_table(str(tmp_path))
    assert table.read_numbers("x").tolist() == [0.5, 1, 2, 3]
    assert table.read_keys("plant").to_list() == ["007", "7", None, "a/b"]
    assert table.read_keys("year").to_list() == table.read_covariate("year").to_list() == [2024] * 4


def test_inconsistent_directory_is_rejected(tmp_path):
    pl.DataFrame({"x": [1]}).write_parquet(tmp_path / "a.parquet")
    pl.DataFrame({"y": [1]}).write_parquet(tmp_path / "b.parquet")
    with pytest.raises(DataError, match="different columns"):
        read_table(str(tmp_path))
    (tmp_path / "b.parquet").write_bytes(b"cut short")
    with pytest.raises(DataError, match=r"b\.parquet cannot be read"):
        read_table(str(tmp_path))


def test_corrupt_byte_raises_only_data_errors(tmp_path):
    pl.DataFrame({"x": [1.5, 2.5, None, 4] * 5}).write_parquet(path := tmp_path / "x.parquet")
    original = path.read_bytes()
    for index in range(5, len(original)):
        path.write_bytes(original[:index] + bytes([original[index] ^ 255]) + original[index + 1 :])
        try:
            read_table(str(path))
        except DataError as error:
            assert re.fullmatch(r"(?!.*(unwrap|assertion)).*(may be damaged|has no rows)\.", str(error))


def test_no_rows(read):
    with pytest.raises(DataError, match="no rows"):
        read({"x": pl.Series(dtype=pl.Float64)})
