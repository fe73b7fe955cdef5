"""Rendering of a derivation as plain text, Markdown and LaTeX."""

import re
import textwrap
from collections.abc import Sequence
from typing import Any, NamedTuple

from thetahat.derivation.steps import Formula, Line, Sentence, Step
from thetahat.presentation.mathematics.term_printer import TermPrinter, format_sentence

_LINE_WIDTH = 78
_SENTENCE_INDENT = 3
_FORMULA_INDENT = 7
_FORMULA_CONTINUATION_INDENT = 11
_NO_BREAK_SPACE = "\N{NO-BREAK SPACE}"
_BREAK_POINTS = (" = ", " + ", " - ", " < ", "  f")  # A formula may wrap at these. The last precedes the word "for".
_MAX_BREAK_DEPTH = 2  # Of nested brackets.
_MIN_BREAKABLE_INLINE_LENGTH = 40  # A shorter formula within a sentence stays on one line.


class DerivationDocument(NamedTuple):
    title: str
    steps: Sequence[Step]
    notes: Sequence[str]
    sample_size_name: str


def render_text(document: DerivationDocument) -> str:
    """Render for a terminal, with formulas in Unicode."""
    printer = TermPrinter(document.sample_size_name, use_latex=False)
    blocks = [document.title]
    for number, step in enumerate(document.steps, 1):
        lines = [_format_text_line(line, printer) for line in step.lines]
        blocks.append("\n".join([f"{number}. {step.title}", *lines]))
    blocks += [_wrap_text(f"Note: {note.replace('`', '')}", 0, 2) for note in document.notes]
    return "\n\n".join(blocks)


def render_markdown(document: DerivationDocument) -> str:
    """Render as Markdown, with formulas in LaTeX between dollar signs."""
    printer = TermPrinter(document.sample_size_name, use_latex=True)
    blocks = [f"## {_escape_characters(document.title, '_*$<[')}"]
    for number, step in enumerate(document.steps, 1):
        blocks.append(f"### {number}. {_escape_characters(step.title, '_')}")
        for line in step.lines:
            if isinstance(line, Formula):
                blocks.append(f"$$\n{printer.format_term(line)}\n$$")
            else:
                blocks.append(_format_with_inline_math(line, printer))
    blocks += [f"**Note:** {_escape_characters(note, '_')}" for note in document.notes]
    return "\n\n".join(blocks) + "\n"


def render_latex(document: DerivationDocument) -> str:
    """Render as a LaTeX fragment, for a document that loads amsmath."""
    printer = TermPrinter(document.sample_size_name, use_latex=True)
    blocks = [rf"\section*{{{_convert_prose_to_latex(document.title)}}}"]
    for number, step in enumerate(document.steps, 1):
        lines = [rf"\subsection*{{{number}. {_convert_prose_to_latex(step.title)}}}"]
        for line in step.lines:
            if isinstance(line, Formula):
                lines.append(rf"\[ {printer.format_term(line)} \]")
            else:
                template = _convert_prose_to_latex(line.text, is_format_string=True)
                lines.append(_format_with_inline_math(line._replace(text=template), printer))
        blocks.append("\n".join(lines))
    blocks += [rf"\textbf{{Note:}} {_convert_prose_to_latex(note)}" for note in document.notes]
    return "\n\n".join(blocks) + "\n"


def _format_text_line(line: Line, printer: TermPrinter) -> str:
    if isinstance(line, Sentence):
        sentence = format_sentence(line, lambda term: _protect_short_formula(printer.format_term(term)))
        return _wrap_text(sentence.replace("`", ""), _SENTENCE_INDENT, _SENTENCE_INDENT)
    if getattr(line.parts[-1], "is_Matrix", False):
        return _format_matrix(printer.format_term(Formula(line.parts[:-1])), line.parts[-1].tolist(), printer)
    formula = _restrict_line_breaks(printer.format_term(line))
    return _wrap_text(formula, _FORMULA_INDENT, _FORMULA_CONTINUATION_INDENT)


def _format_matrix(label: str, rows: list[list[Any]], printer: TermPrinter) -> str:
    entries = [[printer.format_term(entry) for entry in row] for row in rows]
    column_widths = [max(map(len, column)) for column in zip(*entries, strict=True)]
    lines = []
    for index, row in enumerate(entries):
        prefix = label if index == 0 else " " * len(label)
        aligned_row = "   ".join(map(str.ljust, row, column_widths))
        lines.append(f"{' ' * _FORMULA_INDENT}{prefix} [ {aligned_row} ]")
    return "\n".join(lines)


def _restrict_line_breaks(formula: str, max_depth: int = 0) -> str:
    """Make spaces non-breaking, except before operators within at most `max_depth` brackets.

    If a segment is then too long for a line, more deeply nested operators are tried.
    """
    segments = []
    depth = 0
    segment_start = 0
    for index, character in enumerate(formula):
        if character in "([":
            depth += 1
        elif character in ")]":
            depth -= 1
        if depth <= max_depth and formula.startswith(_BREAK_POINTS, index):
            segments.append(formula[segment_start:index])
            segment_start = index + 1
    segments.append(formula[segment_start:])
    if max(map(len, segments)) > _LINE_WIDTH - _FORMULA_CONTINUATION_INDENT:
        return _restrict_line_breaks(formula, max_depth + 1) if max_depth < _MAX_BREAK_DEPTH else formula
    return " ".join(segment.replace(" ", _NO_BREAK_SPACE) for segment in segments)


def _protect_short_formula(formula: str) -> str:
    return formula.replace(" ", _NO_BREAK_SPACE) if len(formula) < _MIN_BREAKABLE_INLINE_LENGTH else formula


def _wrap_text(paragraph: str, initial_indent: int, subsequent_indent: int) -> str:
    wrapped_paragraph = textwrap.fill(
        paragraph,
        _LINE_WIDTH,
        initial_indent=" " * initial_indent,
        subsequent_indent=" " * subsequent_indent,
        break_long_words=False,
        break_on_hyphens=False,
    )
    return wrapped_paragraph.replace(_NO_BREAK_SPACE, " ")


def _format_with_inline_math(sentence: Sentence, printer: TermPrinter) -> str:
    return format_sentence(sentence, lambda term: f"${printer.format_term(term)}$")


def _convert_prose_to_latex(prose: str, is_format_string: bool = False) -> str:
    """Escape special characters, and set code spans in typewriter type. A format string needs doubled braces."""
    replacement = r"\\texttt{{\1}}" if is_format_string else r"\\texttt{\1}"
    return re.sub("`(.*?)`", replacement, _escape_characters(prose, "_&%#$"))


def _escape_characters(prose: str, special_characters: str) -> str:
    return "".join(f"\\{character}" if character in special_characters else character for character in prose)
