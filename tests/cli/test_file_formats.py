"""Compressed files, workbook formats, table layouts, decimal marks and summary rows."""

import bz2
import gzip
import io
import lzma
import struct
import unicodedata
import zipfile
from math import nan
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow
import pytest

from thetahat.cli.files import content as file_content
from thetahat.cli.files.reading import read_table
from thetahat.cli.inline_values import parse_values
from thetahat.core.errors import DataError

HOURS = [464, 1656, 820, 1204]
CSV = b"hours,failed\n464,1\n1656,1\n820,0\n1204,1\n"


@pytest.fixture
def read_content(tmp_path):
    def read_content(content, **options):
        path = tmp_path / "data"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_table(str(path), **options)

    return read_content


def build_zip(members):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return buffer.getvalue()


def format_rows(template, header, values=HOURS):
    return "".join(f"{line}\n" for line in [header, *(template.format(x, row=i + 1) for i, x in enumerate(values))])


COMPRESSORS = {
    "gzip": gzip.compress,
    "bzip2": bz2.compress,
    "xz": lzma.compress,
    "zstd": lambda data: pyarrow.compress(data, "zstd", asbytes=True),
    "zip": lambda data: build_zip({"lives.csv": data, "__MACOSX/._lives.csv": b"\0"}),
}


@pytest.mark.parametrize("compress", COMPRESSORS.values(), ids=COMPRESSORS)
def test_compressed_text(read_content, monkeypatch, compress):
    assert read_content(compress(CSV)).read_numbers("hours").tolist() == HOURS
    with pytest.raises(DataError, match="cannot be decompressed"):
        read_content(compress(CSV)[:-8])
    monkeypatch.setattr(file_content, "MAX_BYTES", 10_000)
    with pytest.raises(DataError, match="exceeds the limit"):
        read_content(compress(CSV + b"1,1\n" * 10_000))


def test_zip_of_several_files_is_rejected(read_content):
    with pytest.raises(DataError, match="zip archive of 2 files"):
        read_content(build_zip({"a.csv": CSV, "b.csv": CSV}))


def build_ods(rows):
    def format_cell(value):
        if value == "=":
            return '<table:table-cell table:formula="of:=1+1" office:value-type="float"/>'
        if value == "":
            return """<table:table-cell table:formula='of:=""'><text:p/></table:table-cell>"""
        if isinstance(value, str) and value[0] == "#":
            attributes = 'office:value-type="string" office:string-value="" calcext:value-type="error"'
        elif isinstance(value, str):
            attributes = 'office:value-type="string"'
        else:
            attributes = f'office:value-type="float" office:value="{value}"'
        return f"<table:table-cell {attributes}><text:p>{value}</text:p></table:table-cell>"

    def format_sheet(name, rows):
        rows = "".join(f"<table:table-row>{''.join(map(format_cell, row))}</table:table-row>" for row in rows)
        return f'<table:table table:name="{name}">{rows}</table:table>'

    notes = [["hours", "Time to failure"], ["load", "Applied load"]]
    sheets = format_sheet("Notes", notes) + format_sheet("Data", rows)
    return build_zip(
        {
            "mimetype": "application/vnd.oasis.opendocument.spreadsheet",
            "META-INF/manifest.xml": "<manifest:manifest/>",
            "content.xml": f"<office:document-content><office:spreadsheet>{sheets}</office:spreadsheet>"
            "</office:document-content>",
        }
    )


@pytest.mark.parametrize("suffix", ["xls", "ods"])
def test_xls_and_ods(read_content, suffix):
    rows = [["Rig 2"], [], ["hours", "load", "rate"], [1.656, 1, 1], [1 / 3, "#DIV/0!", "#N/A"], ["&gt;1800", 3, 3]]
    content = build_ods(rows) if suffix == "ods" else (Path(__file__).parents[1] / "data/lives.xls").read_bytes()
    table = read_content(content, column="Hours")
    values, operators = table.read_observations("hours")
    assert (values.tolist(), operators.to_list()) == ([1.656, 1 / 3, 1800], [None, None, ">"])
    np.testing.assert_array_equal(table.read_numbers("rate"), [1, nan, 3])
    with pytest.raises(DataError, match=r"Row 5: '#.*!' in column 'load'"):
        table.read_numbers("load")
    with pytest.raises(DataError, match="Choose one with --sheet"):
        read_content(content)


@pytest.mark.parametrize("suffix", ["xls", "ods"])
def test_uncalculated_formulas_are_rejected(read_content, suffix):
    rows = [["x", "y"], [1, 1], ["=", ""], [3, 3]]
    content = build_ods(rows) if suffix == "ods" else (Path(__file__).parents[1] / "data/formulas.xls").read_bytes()
    table = read_content(content, sheet="Data")
    np.testing.assert_array_equal(table.read_numbers("y"), [1, nan, 3])
    with pytest.raises(DataError, match="Row 3: the formula in column 'x' has no saved result"):
        table.read_numbers("x")


def build_xlsb(rows):
    """A cell given as bytes is a formula whose result is that error code."""

    def pack_record(kind, data=b""):
        return bytes([kind] if kind < 128 else [kind & 127 | 128, kind >> 7]) + bytes([len(data)]) + data

    def pack_text(text):
        return struct.pack("<I", len(text)) + text.encode("utf-16-le")

    def pack_cell(index, value):
        position = struct.pack("<II", index, 0)
        if isinstance(value, bytes):
            return pack_record(11, position + value + bytes(10))
        if isinstance(value, str):
            return pack_record(6, position + pack_text(value))
        return pack_record(5, position + struct.pack("<d", value))

    sheet = pack_record(129) + pack_record(148, struct.pack("<4I", 0, len(rows) - 1, 0, 2)) + pack_record(145)
    for index, row in enumerate(rows):
        sheet += pack_record(0, struct.pack("<I", index) + bytes(21))
        sheet += b"".join(pack_cell(*cell) for cell in enumerate(row))
    workbook = pack_record(156, bytes(8) + pack_text("rId1") + pack_text("Data")) + pack_record(144) + pack_record(132)
    relationships = '<Relationships><Relationship Id="rId1" Target="worksheets/sheet1.bin"/></Relationships>'
    return build_zip(
        {
            "xl/workbook.bin": workbook,
            "xl/_rels/workbook.bin.rels": relationships,
            "xl/worksheets/sheet1.bin": sheet + pack_record(146),
        }
    )


def test_xlsb(read_content):
    table = read_content(build_xlsb([["hours", "load", "rate"], [1.656, 1, 1], [1 / 3, b"\x07", b"\x2a"]]))
    assert table.read_numbers("hours").tolist() == [1.656, 1 / 3]
    np.testing.assert_array_equal(table.read_numbers("rate"), [1, nan])
    with pytest.raises(DataError, match=r"Row 3: '#.*!' in column 'load'"):
        table.read_numbers("load")


def write_savetxt(columns, **options):
    np.savetxt(buffer := io.StringIO(), np.transpose(columns), **options)
    return buffer.getvalue()


FRAME = pd.DataFrame({"plant": ["north", "south", "east", "west"], "hours": HOURS, "failed": [1, 1, 0, 1]})
RDB_COMMENTS = '# U.S. Geological Survey\n#\n# Retrieved: 2024-01-05, "provisional; see notes\n' * 30
LAYOUTS = {
    "aligned": format_rows("north   {:6}   1", "plant    hours   failed"),
    "aligned-title": format_rows("north   {:6}   1", "Bearing test of May\n\nplant    hours   failed"),
    "aligned-phrases": format_rows("{row}  {:6}  2  North Plant", "unit id  hours  load  site"),
    "aligned-timestamps": format_rows("{:5}  {row}  2020-01-01 10:00", "hours  load  start"),
    "aligned-decimal-commas": format_rows("{},0   2,5   north", "hours   load   plant"),
    "aligned-rule": format_rows("north  {:5}", "plant  hours\n-----  -----"),
    "single-spaces": format_rows("north {} yes", "plant hours failed"),
    "pandas-index": FRAME.to_string(),
    "pandas-no-index": FRAME.to_string(index=False),
    "savetxt": write_savetxt([HOURS, HOURS], header="hours load", footer="end of data"),
    "savetxt-one-column": write_savetxt(HOURS, header="hours"),
    "savetxt-commas": write_savetxt([HOURS, HOURS], header="Rig 2, May\nhours,load", delimiter=","),
    "savetxt-tabs": write_savetxt([HOURS, HOURS], header="hours\tload", delimiter="\t", fmt="%d"),
    "savetxt-title": write_savetxt([HOURS, HOURS], header="Bearing test of 5 May\nhours load", fmt="%8.2f"),
    "write.table": format_rows('"{row}" {} "north plant"', '"hours" "plant"'),
    "write.table-one-column": format_rows('"{row}" {}', '"hours"'),
    "write.table-unquoted": format_rows("{row} {} 1", "hours failed"),
    "write.table-text-names": format_rows("unit{row}\t{}\t1", "hours\tfailed"),
    "write.table-commas": format_rows('"{row}",{},1', '"hours","failed"'),
    "write.csv": format_rows('"{row}",{},TRUE', '"","hours","failed"'),
    "write.csv2": format_rows('"{row}";{},0;NA', '"";"hours";"failed"'),
    "units": format_rows("north,{},1", "plant,hours,failed\n,h,0/1"),
    "units-in-brackets": format_rows("{};2", "Rig 2\n\nhours;load\n[h];(kN/m²)"),
    "units-dashes": format_rows("north,{}", "plant,hours\n,-"),
    "units-spelled-out": format_rows("{},2", "hours,depth\nsecs,inches"),
    "units-capitalized": format_rows("north,{},2", "plant,hours,lead\n,Hours,MG/L"),
    "units-uppercase": format_rows("{}", "hours\nHRS"),
    "column-numbers": format_rows("north,{}", "plant,hours\n(1),(2)"),
    "units-one-column": format_rows("{}", "hours\nh"),
    "units-aligned": format_rows("{:5}  2", "hours  flow\nh      m3/s"),
    "rdb": format_rows(
        "USGS\t1950-03-0{row}\t{}\t", f"{RDB_COMMENTS}agency_cd\tpeak_dt\thours\tpeak_cd\n5s\t10d\t8s\t33s"
    ),
    "markdown": format_rows("| north | {} |", "| plant | hours |\n|---|--:|"),
    "dollars": format_rows('a,"${:,}"', "plant,hours"),
    "dollars-one-column": format_rows("${:,.2f}", "hours"),
    "euros": format_rows("a;{},00 €", "plant;hours"),
    "euros-one-column": format_rows("{} €", "hours"),
    "currency-code": format_rows("CHF {}", "hours"),
}


@pytest.mark.parametrize("use_column", [False, True])
@pytest.mark.parametrize("text", LAYOUTS.values(), ids=LAYOUTS)
def test_layouts(read_content, text, use_column):
    assert read_content(text, column="hours" if use_column else None).read_numbers("hours").tolist() == HOURS


@pytest.mark.parametrize("template", ['"{row}" {}', "{row} {}", '"{row}",{}'])
def test_row_names_are_not_leading_digits(read_content, template):
    assert read_content(format_rows(template, '"x"', [464, 820, 975])).read_numbers("x").tolist() == [464, 820, 975]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("x\n1.656\n2.310\n", [1.656, 2.31]),
        ("x\n1.656\n464\n2.5\n", [1.656, 464, 2.5]),
        ("x\n1.656\n464\n0.125\n", [1.656, 464, 0.125]),
        ("x\n1.656\n464\n2310\n", [1.656, 464, 2310]),
        ("x\n1.656\n2\n0\n3.125\n", [1.656, 2, 0, 3.125]),
        ("x\n123.456\n200\n187.221\n", [123.456, 200, 187.221]),
        ("x,y\n1.656,0.5\n464,1\n", [1.656, 464]),
        ("x\n1.656.000\n464\n2.310\n", [1656000, 464, 2310]),
        ("x\n$1,656.00\n$464.00\n", [1656, 464]),
        ("x\n-$5\n$-6.5\n", [-5, -6.5]),
        ("x;y\n1.656;2,5\n2.310;3\n", [1656, 2310]),
        ("x;y\n1.656;2,50 €\n2.310;3 €\n", [1656, 2310]),
        ("x;y\n1.656;0.250\n2.310;3\n", [1.656, 2.31]),
        ("x,day\n1.656,05.01.2024\n2.310,06.01.2024\n", [1.656, 2.31]),
        ("x\n(12.5)\n3\n", [-12.5, 3]),
        ("x\n$(1,200.50)\n($4.00)\n$ (2)\n$3.00\n", [-1200.5, -4, -2, 3]),
        ("site;x\nA;(12,5 €)\nB;(1) €\n", [-12.5, -1]),
        ("x\n1 656\n2 310\n464\n", [1656, 2310, 464]),
    ],
)
def test_unambiguous_numbers(read_content, text, expected):
    assert read_content(text).read_numbers("x").tolist() == expected


@pytest.mark.parametrize(
    "cells",
    [
        ["464", "1.656"],
        ["464", "1.000", "2.000"],
        ["464", "250.000"],
        ["464", "52.656", "141.204"],
        ["464 €", "1.656 €"],
        ["464", "1.656+"],
        ["464"] * 2000 + ["1.656"],
        ["1.656"] * 2000 + ["464"],
    ],
)
def test_point_that_may_group_thousands_is_ambiguous(read_content, cells):
    text = format_rows("{},a", "x,plant", cells)
    with pytest.raises(DataError, match="--decimal"):
        read_content(text).read_observations("x")
    assert read_content(text, decimal=",").read_observations("x")[0].min() == 464
    assert read_content(text, decimal=".").read_observations("x")[0].max() == 464


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x\n$5\n6 €\n", r"Line 3: '6 €' .* in \$"),
        ("x\nND\n1\n2\n", "Line 2: 'ND' .* non-detect .* as in <0.5"),
        ("x\n1\nBDL\n2\n", "Line 3: 'BDL' .* non-detect"),
        ("x\nNot detected\n1\n2\n", "Line 2: 'Not detected' .* non-detect"),
        ("x\nT\n1\n2\n", "Line 2: 'T'"),
        ("x\nNS\n1\n2\n", "Line 2: 'NS'"),
        ("x\n1\n(2\n", "Line 3: '\\(2'"),
        ("x\n1\n(-2)\n", "Line 3: '\\(-2"),
        ("day\tx\n05.01.2024\t1.656\n06.01.2024\t2.310\n", "--decimal"),
        ("site,price_eur\nA,1.656\nB,2.310\n", "--decimal"),
        ("codes\tx\n2,4\t1.656\n6\t2.310\n", "--decimal"),
        ("site;x\nA;1 656,250\nB;2 310,500\n", "--decimal"),
        ("unit,x\nmg/L,ND\nmg/L,1\nmg/L,2\n", "Line 2: 'ND'"),
        ("<LOD\n1\n2\n", "Line 1: '<LOD'"),
        ("x\n1\n<5+\n", "Line 3: '<5\\+'"),
        ("id,x\n1,1,5\n2,2,5\n3,7,5\n", "has 3 cells"),
        ("x  y  site\n1  2  a\n3     b\n4  5  c\n6  7  d\n", "Line 3: .* has 2 cells"),
    ],
)
def test_invalid_cells_are_rejected(read_content, text, message):
    with pytest.raises(DataError, match=message):
        table = read_content(text)
        table.read_observations(table.names[-1])


@pytest.mark.parametrize(
    "rows",
    [
        "Somme,35 Seine,560 Loire,840",
        "Seine,560 Somme,35 Loire,840",
        "Seine,560 Loire,840 Somme,35",
        "Good,5 Poor,1 Average,4",
        "Good,5 Average,3 Poor,1 Good,2 Poor,4",
        "Good,5 Poor,1 Average,2 Good,9 Poor,2 Average,7",
        "Average,2 Average,3 Good,5 Good,4 Poor,1",
        "Shell,9 Total,7 BP,8 Eni,3 Esso,4 Aral,5 Agip,6 Avia,2",
        "Shell,9 BP,8 Total,7 Eni,3",
        "Shell,9 BP,8 Total-Energies,7",
        "Dent,1 Scratch,2 Glass,4 Total-loss,90",
        "Ann,1 Bob,2 Min-Park,4 Max-Lee,9",
    ],
)
def test_labels_without_evidence_are_data(read_content, rows):
    expected = [float(row.split(",")[1]) for row in rows.split()]
    assert read_content("\n".join(["name,x", *rows.split()])).read_numbers("x").tolist() == expected


@pytest.mark.parametrize(
    "rows",
    [
        "Seine,560 Loire,840 Somme,1400",
        "Somme,1400 Seine,560 Loire,840",
        "a,1 b,2 c,4 Average,2.3",
        "a,1 b,2 c,4 All,7",
        "a,1 b,2 c,4 Total,99",
        "a,1 b,2 c,4 Total(n=3),6",
        "a,1 b,2 c,4 Max,4 Average,9",
        "2001,1 2002,2 2003,4 Average,9",
        "a,1 b,2 c,4 ,7",
        "a,1 b,2 c,4 Total-hours,7",
        "a,10.4 b,20.4 c,15.4 Total-hours,45",
        "Gesamtstunden,400 a,120 b,95 c,140 d,110",
        "a,1 b,2 c,4 Mean,2.9 Variance,2.3",
        "a,1 b,2 Total,1.6 c,4 d,5 Total,4.2",
        "a,1 b,2 Total,3 c,4 d,5 Total,9 Total,12",
        "a,1 b,2 Average,1.5 c,4 d,5 Average,4.5 Average,3",
    ],
)
def test_summary_rows_are_rejected_unless_kept(read_content, rows):
    text = "\n".join(["name,x", *rows.split()])
    with pytest.raises(DataError, match="--keep-totals"):
        read_content(text).read_numbers("x")
    assert len(read_content(text, keep_totals=True).read_numbers("x")) == len(rows.split())


def test_total_is_rejected_if_only_its_row_has_a_blank_cell(read_content):
    with pytest.raises(DataError, match="'Total hours' marks a summary row"):
        read_content("name,id,x\na,1,1\nb,2,2\nc,3,4\nTotal hours,,6\n").read_numbers("x")


@pytest.mark.parametrize(
    ("text", "note"),
    [
        ("x\n1.656\n2.310\n", "'1.656' in column 'x' was read with '.' as the decimal mark"),
        ("x;y\n1.656;2,5\n", "'1.656' in column 'x' was read with ',' as the decimal mark"),
        ("x\n(2)\n3\n", "were read as negative"),
        ("x,y\n1.656,a\n2.310,b\n", ""),
        ("x\n1.656\n0.310\n", ""),
    ],
)
def test_assumed_number_formats_are_noted(read_content, text, note):
    table = read_content(text)
    table.read_numbers("x")
    assert [note in actual for actual in table.notes] == ([True] if note else [])


def test_possible_total_is_read_with_a_note():
    table = parse_values("1 0 1 2 1 0 1 1 7")
    assert len(table.read_numbers("values")) == 9
    assert table.notes == ["Value 9: '7' could mark a summary row, but was read as data."]


def test_names_and_labels_are_normalized(read_content):
    composed, decomposed = (unicodedata.normalize(form, "Liège") for form in ("NFC", "NFD"))
    table = read_content(f"x,{decomposed}\n1,{composed}\n2,{decomposed}\n")
    assert table.names == ["x", composed]
    for read_column in (table.read_keys, table.read_levels, table.read_covariate):
        assert read_column(composed).to_list() == read_column(decomposed).to_list() == [composed] * 2


@pytest.mark.parametrize("partitions", [None, ["part"]])
def test_parquet_keeps_the_order_of_ordered_categories(tmp_path, partitions):
    dose = pd.Categorical(["high", "low"], ["low", "high"], ordered=True)
    pd.DataFrame({"dose": dose, "part": [1, 2]}).to_parquet(tmp_path / "doses", partition_cols=partitions)
    assert read_table(str(tmp_path / "doses")).read_covariate("dose").sort().to_list() == ["low", "high"]


@pytest.mark.parametrize("cells", [["12", "1.656", "2.311"], ["€1.464", "€2.656"], ["1.464 kr", "2.656 kr"]])
def test_point_beside_small_integer_or_currency_is_ambiguous(read_content, cells):
    with pytest.raises(DataError, match="--decimal"):
        read_content(format_rows("{}", "x", cells)).read_numbers("x")


@pytest.mark.parametrize(("header", "delimiter"), [("hours load", ","), ("hours load", "\t"), ("hours, load", " ")])
def test_savetxt_header_with_another_separator(read_content, header, delimiter):
    text = write_savetxt([HOURS, [2, 3, 4, 5]], header=header, delimiter=delimiter)
    table = read_content(text, column="hours")
    assert (table.read_numbers("hours").tolist(), table.read_numbers("load").tolist()) == (HOURS, [2, 3, 4, 5])
