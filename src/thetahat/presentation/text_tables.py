"""Rendering of tables as plain text."""

import itertools
import textwrap
from collections.abc import Iterable

from thetahat.inference.records import FamilyInfo
from thetahat.presentation import table_builders

_LINE_WIDTH = 78


def render_catalogue(families: Iterable[FamilyInfo]) -> str:
    """List the families under a heading for each kind. Their descriptions are omitted, to fit a terminal."""
    families = list(families)
    width = max(len(table_builders.format_signature(family)) for family in families)
    blocks = []
    for kind, members in itertools.groupby(families, lambda family: family.kind):
        lines = [f"  {table_builders.format_signature(family):{width}}  {family.support}" for family in members]
        blocks.append("\n".join([kind, *lines]))
    return "\n\n".join(blocks)


def render_table(table: table_builders.Table) -> str:
    """Render the heading, rows, statistics and notes, separated by blank lines."""
    blocks = [table.heading, _align_columns(table)]
    if table.statistics:
        blocks.append(["   ".join(f"{name} {value}" for name, value in table.statistics)])
    blocks.append([textwrap.fill(f"Note: {note}", _LINE_WIDTH, subsequent_indent="  ") for note in table.notes])
    return "\n\n".join("\n".join(block) for block in blocks if block)


def _align_columns(table: table_builders.Table) -> list[str]:
    columns = []
    for index, column in enumerate(zip(*table.pad_cells(), strict=True)):
        texts = [cell.text + " " * cell.padding for cell in column]
        width = max(map(len, texts))
        justify = str.ljust if index < table.text_column_count else str.rjust
        columns.append([justify(text, width) for text in texts])
    return [f"  {'   '.join(row)}".rstrip() for row in zip(*columns, strict=True)]
