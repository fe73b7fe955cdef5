import io
import random
import subprocess
import sys
from contextlib import suppress
from math import nan
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from thetahat.cli.files import delimited
from thetahat.cli.files.reading import read_table
from thetahat.cli.inline_values import parse_values
from thetahat.core.errors import DataError

HOURS = [17.88, 1028.5, 33]


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        path = tmp_path / "data.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_table(str(path), **options)

    return read


def read_numeric_column(table):
    return table.read_numbers(table.find_numeric_column())


@pytest.mark.parametrize(
    "text",
    [
        "site,hours\nA,17.88\nB,1028.5\nC,33\n",
        "site,hours\r\nA,17.88\r\nB,1028.5\r\nC,33",
        "site,hours\rA,17.88\rB,1028.5\rC,33\r",
        "site\thours\nA\t17.88\nB\t1028.5\nC\t33\n",
        "site;hours\nA;17,88\nB;1.028,5\nC;33\n",
        "site;hours\nA;17,88\nB;1\u00a0028,5\nC;33\n",
        "sep=:\nsite:hours\nA:17.88\nB:1028.5\nC:33\n",
        'site, hours\n"A, a", "17.88"\nB, "1,028.5"\nC, 33\n',
        'site,hours\nA,"17,88"\nB,"1028,5"\nC,33\n',
        "site,hours,\nA,17.88,\nB,1028.5,\nC,33,\n",
        "site,hours\nA,17.88,\nB,1028.5\nC,33,,\n",
        "\n,,,\n,site,,hours\n,A,,17.88\n,,,\n\n,B,,1028.5\n,C,,33\n,,,\n",
        ",hours\n0,17.88\n1,1028.5\n2,33\n",
        "Bearing test\nsite,hours\nA,17.88\nB,1028.5\nC,33\n",
        "Test, rig 2, May\nCount:;3\n\nsite;hours\nA;17,88\nB;1028,5\nC;33\n",
        "Operator,Ann\n\nsite,hours\nA,17.88\nB,1028.5\nC,33\n",
        'site,hours\n"two\nlines",17.88\npipe 5",1028.5\nC,33\n',
        "date,hours\n2024-01-05,17.88\n06.01.2024,1028.5\n1/7/2024,33\n",
        "site,hours\nA;a,17.88\nB;b,1028.5\nC;c,33\n",
        "17.88\n1028.5\n33\n",
        "17,88\n1028,5\n33\n",
        "17.88, 1028.5, 33\n",
        "17.88 1028.5 33",
        "17.88,\n1028.5,\n33,\n",
        "hours\n17,88\n1028,5\n33,0\n",
        "hours\n17.88\n1,028.5\n33\n",
        "life in hours\n1.788E+01\n+1028.5\n 33 \n",
        'Bearing test\n""\nhours\n17.88\n1028.5\n33\n',
        "# Bearing test\nhours\n17.88\n1028.5\n33\n",
        "Bearing test\n\nhours\n17.88\n\n1028.5\n33\n",
    ],
)
def test_irregular_layouts_give_same_values(read, text):
    assert read_numeric_column(read(text)).tolist() == HOURS


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp1252", "utf-16"])
def test_encodings(read, encoding):
    table = read("durée,coût €\r\n1,2\r\n3,4\r\n".encode(encoding))
    assert table.read_numbers("durée").tolist() == [1, 3]
    assert table.read_numbers("coût €").tolist() == [2, 4]


def test_standard_input(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"9\n8\n6\n")))
    assert read_numeric_column(read_table("-")).tolist() == [9, 8, 6]


@pytest.mark.parametrize(
    ("text", "decimal", "expected"),
    [
        ("x\n1,055\n2,300\n", ",", [1.055, 2.3]),
        ("x\n1,055\n2,300\n", ".", [1055, 2300]),
        ("1,5\n2,5\n", ",", [1.5, 2.5]),
        ("x;y\n1.055;a\n980;b\n", ",", [1055, 980]),
        ("x\n1.055\n2.300\n", None, [1.055, 2.3]),
        ("x\n1,055\n0,300\n", None, [1.055, 0.3]),
        ("x\n1,055\n1,200,300\n", None, [1055, 1200300]),
        ("x;y\n1,055;2,5\n", None, [1.055]),
        ("x;y\n1.055;2.5\n", None, [1.055]),
        ("x\n−1.5\n2\n", None, [-1.5, 2]),
        ("x,y\n1,055\n2,300\n", None, [1, 2]),
    ],
)
def test_decimal_marks(read, text, decimal, expected):
    name = "x" if text.startswith("x") else "column 1"
    assert read(text, decimal=decimal).read_numbers(name).tolist() == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("x\n980\n1,055\n", r"Line 3: '1,055' .* 1\.055 or 1055.*--decimal"),
        ("x;y\n980;a\n1.055;b\n", r"Line 3: '1\.055' .*--decimal"),
        ("12,1\n15,0\n", "one number or several"),
        ("x\n1.5\n2,5\n3\n", "Line 3: '2,5' .* decimal mark"),
        ("x\n1\n\n2\nlost\n", "Line 5: 'lost' in column 'x' is not a number"),
        ("x\nlost\n1\n2\n", "Line 2: 'lost'"),
        (">100\n1\n2\n", "Line 1: '>100'"),
        ("about 3\n1\n2\n", "Line 1: 'about 3'"),
        ("site,x\nA,lost\nB,1\nC,2\n", "Line 2: 'lost'"),
        ("site,x,note\nA,lost,\nB,1,\nC,2,\n", "Line 2: 'lost'"),
        ("site,x\nA,1\n\nsite,x\nB,2\nC,3\nD,4\n", "Line 4: 'x'"),
        ("site,x\nA,1\nB,2\nTotal,3\n", "Line 4: 'Total' marks a summary row"),
        ("site,x\nA,1\nB,2\nMean:,1.5\n", "Line 4: 'Mean:'"),
        ("site,x\nA,1\nA,2\nSubtotal,3\nB,4\nSubtotal,4\n", "Line 4: 'Subtotal'"),
        ("site,item,x\nA,p,1\nA,Total,1\nB,p,-4\nB,q,2\nB,Total,-2\n", "Line 3: 'Total'"),
        ("site,item,x\nA,Total,3\nA,p,1\nA,q,2\nB,Total,9.01\nB,p,4\nB,q,5\n", "Line 2: 'Total'"),
        ("site,item,x\nA,p,1\nA,q,2\nB,p,4\nB,q,5\nA,Total,3\nB,Total,9\n", "Line 6: 'Total'"),
        ("site,item,x\nA,p,1\nA,q,2\nA,Mean,1.5\nB,p,4\nB,q,5\nB,Mean,4.5\n", "Line 4: 'Mean'"),
        ("site,x\nOld Mill,1\nOld Mill,2\nOld Mill Total,3\n" + "B,1\n" * 9, "Line 4: 'Old Mill Total'"),
        ("site,x\nA,1\nA,2\nTotal,\n" + "B,1\n" * 9, "Line 4: 'Total'"),
        ("x\n1.1\n2\n3\n4\n5\n6\n21.1\n", "Line 8: '21.1' is the total"),
        ("id,x\n1,$12\n2,$13\n", "Several columns hold numbers: 'id', 'x'.*--column"),
        ("a,b\nx,y\n", "No column holds numbers"),
        ("A,1.5\nB,2.5\n", "Line 1: .* a header or data"),
        ("site,x\nA,1\nB,1,055\nC,3\n", "Line 3: .* has 3 cells, but the table has 2"),
        ("site,x,\nA,1,\nB,1,055\nC,3,\n", "Line 3: .* has 3 cells"),
        ("site,x\nA,1\n2\nC,3\n", "Line 3: '2' has 1 cell,"),
        ('site,x\nA,1\n"B,2\nC,3\n', "Line 3 .* quotes"),
        ('x,site\n1,A\n2,"\n3,"\n4,B\n', "Line 3: a quotation mark"),
        ('site,x\nA,1\nB,"123', "Line 3 .* quotes"),
        ('site,x\nA,1\nB,"', "Line 3 .* quotes"),
        ('"site,x\nA,1\nB,2\n', "line 1, where a quotation mark"),
        ("x,x\n1,2\n", "Two columns are named 'x'"),
        ("x,y\n", "no data below line 1"),
        ("", "empty"),
        ("\n  \n", "empty"),
        (bytes(range(256)), "not text"),
        (b"PK\x03\x04\x14\x00", "cannot be decompressed"),
        (b"PAR1\x15\x04", "cannot be read as Parquet"),
        (b"\xd0\xcf\x11\xe0\xa1", "cannot be read as a workbook"),
        (b"\x1f\x8b\x08", "cannot be decompressed"),
    ],
)
def test_errors_name_the_cause(read, content, message):
    with pytest.raises(DataError, match=message):
        read_numeric_column(read(content))


def test_unreadable_paths(tmp_path):
    with pytest.raises(DataError, match="directory"):
        read_table(str(tmp_path))
    with pytest.raises(DataError, match=r"absent\.csv: No such file"):
        read_table(str(tmp_path / "absent.csv"))


def test_a_category_named_total_is_data(read):
    assert read_numeric_column(read("knee,years\ntotal,4\npartial,7\ntotal,9\n")).tolist() == [4, 7, 9]


def test_missing_cells(read):
    np.testing.assert_array_equal(read_numeric_column(read("site,x\nA,\nB,NA\nC,2\nD,n/a\n")), [nan, nan, 2, nan])
    np.testing.assert_array_equal(read_numeric_column(read('x\n""\n1\n""\n')), [nan, 1, nan])


def test_names(read):
    table = read(" Life  Hours ,x,X \n1,2,3\n")
    assert table.read_numbers("life hours ").tolist() == [1]
    assert table.read_numbers("X").tolist() == [3]
    with pytest.raises(DataError, match="The columns are 'Life  Hours', 'x', 'X'"):
        table.read_numbers("age")


def test_columns_without_a_header(read):
    assert read_numeric_column(read("120 300 450\n")).tolist() == [120, 300, 450]
    assert read("  1.5   1\n 12.5   0\n").read_numbers("column 1").tolist() == [1.5, 12.5]


def test_events(read):
    table = read("x,failed\n1,YES\n2,no\n3,True\n4,FALSE\n5,1\n6,0.0\n7,2\n8,\n")
    np.testing.assert_array_equal(table.read_events("failed"), [1, 0, 1, 0, 1, 0, 2, nan])
    with pytest.raises(DataError, match=r"Line 3: 'Maybe' .* yes or no"):
        read("x,failed\n1,yes\n2,Maybe\n").read_events("failed")


def test_t_and_f_are_events_only_together(read):
    assert read("x,failed\n1,T\n2,F\n3,t\n").read_events("failed").tolist() == [1, 0, 1]
    with pytest.raises(DataError, match="failed=LABEL"):
        read("x,failed\n1,F\n2,F\n").read_events("failed")


def test_lines(read):
    table = read('sep=,\nTitle\n\nx,note\n1,"a\nb"\n\n2,c\n')
    assert [table.format_location(0), table.format_location(1)] == ["line 5", "line 8"]
    table = read("Title\nx,note\n1,a\n,\n2,c\n")
    assert [table.format_location(0), table.format_location(1)] == ["line 3", "line 5"]


def test_long_files_are_fully_validated_without_python_loop(read, monkeypatch):
    monkeypatch.delattr(delimited, "parse_body_rows")
    start = "site,x\n" + '"A, a",7\n' * 5000
    assert read_numeric_column(read(start + "B,7.5\n")).sum() == 35007.5
    with pytest.raises(DataError, match="Line 5002: '1,055'"):
        read_numeric_column(read(start + 'B,"1,055"\n'))


def test_random_bytes_raise_only_data_errors(read):
    pieces = [*',,;\t "\n\n\n\r.-#:é', "1", "25", "1,055", "x", "Total", "NA", "inf", "sep=", "yes"]
    generator = random.Random(0)
    accepted_count = 0
    for _ in range(300):
        with suppress(DataError):
            read_numeric_column(read("".join(generator.choices(pieces, k=generator.randint(1, 14)))))
            accepted_count += 1
    assert 0 < accepted_count < 300


def test_nothing_unused_is_imported():
    code = (
        "import sys; from thetahat.cli.files.reading import read_table; read_table('-').read_numbers('x'); "
        "assert not {'pandas', 'pyarrow', 'bs4', 'fastexcel'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], input="\ufeffx,é\r\n1,2\r\n\r\n3,4\r\n".encode(), check=True)


LONG_ROW_COUNT = 60_000  # Rows enough for a file to be mapped into memory and scanned in several blocks.


@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_a_clean_file_is_parsed_once_and_never_as_text(read, monkeypatch, end):
    schemas, read_csv = [], pl.read_csv

    def spy(source, **options):
        schemas.append(list(options["schema"].values()))
        assert isinstance(source, Path)
        return read_csv(source, **options)

    monkeypatch.setattr(pl, "read_csv", spy)
    monkeypatch.delattr(delimited, "parse_body_rows")
    table = read(
        ("\ufeffTitle\n\nsite,x\n" + '"é, a",1.05\n' * LONG_ROW_COUNT + "\nB,\n,\nC,7.5\n\n").replace("\n", end)
    )
    np.testing.assert_array_equal(read_numeric_column(table)[-3:], [1.05, nan, 7.5])
    assert table.format_location(LONG_ROW_COUNT + 1) == f"line {LONG_ROW_COUNT + 7}"
    assert schemas == [[pl.String, pl.Float64]]


@pytest.mark.parametrize(
    ("tail", "message"),
    [
        (b"B,lost\n", "'lost' in column 'x'"),
        (b"B,1,055\n", ".* has 3 cells"),
        (b"B\nC,\n\n", "'B' has 1 cell"),
        (b"B\rC,1\n", "'B' has 1 cell"),
        (b"Total,5\n", "'Total' marks a summary"),
        (b"\xe9,\xe9\n", "'é' in column 'x'"),
        (f",{LONG_ROW_COUNT * 7.5}\n".encode(), "'450000' is the total"),
    ],
)
def test_errors_after_sampled_rows_are_detected(read, tail, message):
    with pytest.raises(DataError, match=f"Line {LONG_ROW_COUNT + 2}: {message}"):
        read_numeric_column(read(b"site,x\n" + b"A,7.5\n" * LONG_ROW_COUNT + tail))


def test_decimal_point_after_sampled_decimal_commas(read):
    assert read_numeric_column(read("site;x\n" + "A;7,5\n" * LONG_ROW_COUNT + "B;1.055\n"))[-2:].tolist() == [7.5, 1055]


@pytest.mark.parametrize("text", ["Bearing test\nLife\n1\n2\n", "Operator,Ann\nsite,Life\nA,1\nB,2\n"])
def test_column_name_distinguishes_header_from_title(read, text):
    assert read(text, column="life").read_numbers("life").tolist() == [1, 2]
    with pytest.raises(DataError, match="Line 2: 'Life'"):
        read_numeric_column(read(text))


def test_column_names_and_row_locations(read):
    table = read("Title\n\n Site ,,Hours\nA,,1\n")
    assert (table.names, table.read_keys("SITE").name, table.format_location(0)) == (
        ["Site", "Hours"],
        "Site",
        "line 4",
    )
    assert parse_values("4 5 6").format_location(2) == "value 3"
    with pytest.raises(DataError, match="Value 2: 'five'"):
        parse_values("4 five").read_numbers("values")
    with pytest.raises(DataError, match="not a workbook"):
        read("x\n1\n", sheet="Data")


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        (["007", "7"], ["007", "7"]),
        (["1.10", "1.1"], ["1.10", "1.1"]),
        (["1e3", "1000", "+1000"], ["1e3", "1000", "+1000"]),
        (["NA", "None", "", " a "], ["NA", "None", None, "a"]),
        (["10", "", "-2", "9007199254740993"], [10, None, -2, 9007199254740993]),
        (["7"] * 2000 + ["07"], ["7"] * 2000 + ["07"]),
    ],
)
def test_keys_preserve_distinct_labels(read, labels, expected):
    keys = read("x,Plant\n" + "".join(f"1,{label}\n\n" for label in labels)).read_keys("plant")
    assert (keys.name, keys.to_list()) == ("Plant", expected)


def test_covariates(read):
    table = read("age;arm;dose\n1,5;None;1\nNA;NA;2\n1.002,5;3;lost\n;Mild;4\n;Mild;5\n")
    assert table.read_covariate("AGE").equals(pl.Series("age", [1.5, None, 1002.5, None, None]), check_names=True)
    assert table.read_covariate("arm").to_list() == ["None", None, "3", "Mild", "Mild"]
    with pytest.raises(DataError, match="Line 4: 'lost' in column 'dose' is not a number like most"):
        table.read_covariate("dose")
    assert read("x,y\n1,NaN\n2,3\n").read_covariate("y").to_list() == [None, 3]
