"""Read one sheet of an xlsx, xlsb, xls or ods workbook."""

import io
import re
from contextlib import suppress
from zipfile import ZipFile

import fastexcel
import polars as pl

from thetahat.cli.files.content import DECOMPRESSION_ERRORS, ZIP_SIGNATURE, Content, read_members
from thetahat.cli.files.grid import Column, Grid, convert_to_text, find_filled_rows, has_quantities
from thetahat.cli.files.layout import Row, find_layout
from thetahat.cli.files.naming import find_name, format_names, normalize_name
from thetahat.cli.files.numerals import SAMPLE_ROWS, UNCALCULATED, sample_decimal_marks, suggest_mark
from thetahat.core.errors import DataError

MAX_CELLS = 10**8
_FILLED_CELL = rb' r="(%s)(\d+)"[^>]*(?<!/)>'
# Formulas without a saved result. An empty result is valid in xlsx if its type is text, and in ods if it has content.
_UNCALCULATED_XLSX = (
    rb'<((?:\w+:)?)c\b(?=[^>]*?( t="(?:str|inlineStr)")|)(?:[^>]*?( r="\w+"))?[^>]*>'
    rb"\s*<\1f\b[^>]*(?:/>|>[^<]*</\1f>)\s*(?(2)|(?:<\1v\s*/>|<\1v>%s</\1v>)?)\s*</\1c>"
)
_UNCALCULATED_ODS = rb'<(table:table-cell)(?=[^>]* table:formula=)(?![^>]*value=")[^>]*(?:/>|>\s*</\1>)'
# xls has no such state. xlwt, known by its owner record, saves empty text as every result; this becomes error 0x2B.
_XLWT_OWNER = rb"(?s)\xe2\0\0\0\x5c\0\x70\0.[^\0]"
_UNCALCULATED_XLWT = rb"(?s)(?<=\x06\0.{8})\x03\0{5}(?=\xff\xff[\0-\x03]\0{5})"
_XLSB_RECORD_HEADER = re.compile(rb"[\x80-\xff]?[\0-\x7f]([\x80-\xff]{0,3}[\0-\x7f])")
_XLSB_FORMULA_ERROR, _XLSB_CELL_ERROR = 11, 3


def read_workbook_grid(content: Content, label: str, sheet: str | None, column: str | None) -> Grid:
    try:
        workbook = fastexcel.read_excel(_expose_errors(content))
        names = workbook.sheet_names if sheet is None else [find_name(sheet, workbook.sheet_names, "sheet")]
        sheets = {name: cells for name in names if (cells := _load_cells(workbook, name))}
    except (*DECOMPRESSION_ERRORS, fastexcel.FastExcelError) as error:
        cause = str(error).partition("\n")[0].rstrip(".")
        raise DataError(f"{label} cannot be read as a workbook: {cause}.") from None
    if not sheets:
        raise DataError(f"Sheet {sheet!r} is empty." if sheet else "The workbook is empty.")
    if len(sheets) == 1:
        return _build_grid(*sheets.popitem()[1], column)
    grids = []
    for name, cells in sheets.items():
        with suppress(DataError):  # A sheet of notes need not be a table.
            grid = _build_grid(*cells, column)
            matches = [other for other in grid.columns if normalize_name(other.name) == normalize_name(column or "")]
            if column and any(has_quantities(match.cells) for match in matches):
                grid.notes.append(f"Sheet {name!r} was read, since no other has numbers in a column {column!r}.")
                grids.append(grid)
    if len(grids) != 1:
        raise DataError(f"Several sheets hold data: {format_names(list(sheets))}. Choose one with --sheet.")
    return grids[0]


def _expose_errors(content: Content) -> bytes:
    """Rewrite a workbook, since fastexcel reads some errors and all uncalculated formulas as empty or 0."""
    if (data := content.data[:])[:4] != ZIP_SIGNATURE:
        return re.sub(_UNCALCULATED_XLWT, b"\x02\0\x2b\0\0\0", data) if re.search(_XLWT_OWNER, data) else data
    if not (members := read_members(content)).keys() & {"xl/workbook.xml", "xl/workbook.bin", "content.xml"}:
        raise DataError(f"it is a zip archive of {len(members)} files, and not a spreadsheet. Extract one file")
    # Libraries that write formulas save 0 as each result, and request a calculation on loading.
    result = b"0?" if re.search(rb'fullCalcOnLoad="(1|true)"', members.get("xl/workbook.xml", b"")) else b""
    xlsx_cell = rb'<\1c\3 t="str"><\1v>%s</\1v></\1c>' % UNCALCULATED.encode()
    ods_cell = rb'<\1 office:value-type="string" office:string-value="%s"/>' % UNCALCULATED.encode()
    with ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, data in members.items():
            if name == "content.xml":
                data = re.sub(_UNCALCULATED_ODS, ods_cell, data).replace(b' office:string-value=""', b"")
            elif re.fullmatch(r"xl/worksheets/[^/]*\.bin", name):
                data = _expose_xlsb_errors(bytearray(data))
            elif re.fullmatch(r"xl/worksheets/.*\.xml", name):
                _check_cell_count(data)
                data = re.sub(_UNCALCULATED_XLSX % result, xlsx_cell, data) if b"f>" in data or b"f " in data else data
                data = data.replace(b' t="e"', b' t="str"').replace(b" t='e'", b' t="str"')
            archive.writestr(name, data)
    return buffer.getvalue()


def _expose_xlsb_errors(records: bytearray) -> bytes:
    offset = 0
    while header := _XLSB_RECORD_HEADER.match(records, offset):  # A type and a size, with seven bits in each byte.
        records[offset] = _XLSB_CELL_ERROR if records[offset] == _XLSB_FORMULA_ERROR else records[offset]
        offset = header.end() + sum((byte & 0x7F) << 7 * index for index, byte in enumerate(header[1]))
    return bytes(records)


def _check_cell_count(xml: bytes) -> None:
    """A sheet is loaded as a full rectangle, so one distant cell can exhaust the memory."""
    columns = {cell[1] for cell in re.finditer(_FILLED_CELL % rb"[A-Z]{2,}", xml)} | {b"Z"}
    width = max(sum((letter - 64) * 26**power for power, letter in enumerate(name[::-1])) for name in columns)
    last_cell = re.match(rb"(?s).*" + _FILLED_CELL % rb"[A-Z]+", xml)
    if width * (height := int(last_cell[2]) if last_cell else 0) > MAX_CELLS:
        raise DataError(f"a sheet spans {height:,} rows and {width:,} columns, over the limit of {MAX_CELLS:,} cells")


def _load_cells(workbook: fastexcel.ExcelReader, sheet: str) -> tuple[pl.DataFrame, pl.DataFrame] | None:
    """Return each cell as text, and a mask of those stored as numbers. None if the sheet is empty."""
    # As text, numbers are rounded. As floats, text and booleans may turn into numbers.
    # As booleans, only numbers and booleans have a value.
    dtypes: list[fastexcel.DType] = ["string", "float", "boolean"]
    loaded = [workbook.load_sheet(sheet, header_row=None, skip_rows=0, dtypes=dtype) for dtype in dtypes]
    texts, stored_masks = [], []
    for strings, numbers, booleans in zip(*(loaded_sheet.to_polars() for loaded_sheet in loaded), strict=True):
        stored_masks.append(booleans.is_not_null() & ~strings.is_in(["true", "false"]).fill_null(True))
        strings = convert_to_text(strings).str.replace(r"^(\d{4}-\d\d-\d\d)[ T]00:00:00$", "$1")
        texts.append(numbers.cast(pl.String).str.strip_suffix(".0").zip_with(stored_masks[-1], strings).fill_null(""))
    for error in errors.errors if (errors := loaded[0].to_arrow_with_errors()[1]) else ():
        row, index = error.offset_position
        kind = error.detail.rpartition("(")[2].partition(")")[0]
        texts[index].scatter(row, {"NA": "#N/A", "GettingData": UNCALCULATED}.get(kind, "#ERROR!"))
    text = pl.DataFrame(texts)
    return (text, pl.DataFrame(stored_masks)) if text.width and find_filled_rows(text).any() else None


def _build_grid(text: pl.DataFrame, stored: pl.DataFrame, column: str | None) -> Grid:
    lines = find_filled_rows(text).arg_true() + 1
    rows = [Row(line, list(text.row(line - 1))) for line in lines.head(SAMPLE_ROWS)]
    header, data, notes = find_layout(rows, "row", column)
    lines = lines.filter(lines >= data[0].line)
    text, stored = text[lines - 1], stored[lines - 1]
    if header is None and len(lines) == 1:  # One row of numbers is one sample.
        text, stored, lines = text.transpose(), stored.transpose(), lines.new_from_index(0, text.width)
    names = header.cells if header else [f"column {index + 1}" for index in range(text.width)]
    marks = sample_decimal_marks(cells.filter(~mask) for cells, mask in zip(text, stored, strict=True))
    hint = suggest_mark(" ".join(cell for row in rows for cell in row.cells))
    return Grid(list(map(Column, names, text, stored)), lines, "row", marks, notes, hint)
