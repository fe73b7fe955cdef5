"""Rendering of a derivation in MathML, which browsers typeset without a script or a downloaded font."""

import html
import itertools
import re
from typing import NamedTuple
from xml.etree.ElementTree import Element, tostring

from latex2mathml.converter import convert_to_element
from markupsafe import Markup, escape

from thetahat.derivation.steps import Formula, Line
from thetahat.presentation.derivation import DerivationDocument
from thetahat.presentation.mathematics.term_printer import TermPrinter, format_sentence

_LINE_BREAK_OPERATORS = {"=", "≈", "≤", "≥", "+", "−"}
_UNARY_MINUS_PREDECESSORS = {*_LINE_BREAK_OPERATORS, "<", ">", ",", "(", "["}
_STRETCHY_ACCENTS = str.maketrans("^~", "\u0302\u0303")  # Fonts stretch only the combining forms over a word.
_MATH_WITH_PUNCTUATION = re.compile(r"<math>((?!<math>).)*?</math>[.,;:]")


class Paragraph(NamedTuple):
    css_class: str  # "formula" or "prose".
    markup: Markup


class TypesetDerivation(NamedTuple):
    steps: list[tuple[str, list[Paragraph]]]  # The title and paragraphs of each step.
    notes: list[Markup]


def typeset_derivation(document: DerivationDocument) -> TypesetDerivation:
    printer = TermPrinter(document.sample_size_name, use_latex=True)
    steps = [(step.title, [_typeset_line(line, printer) for line in step.lines]) for step in document.steps]
    return TypesetDerivation(steps, [_convert_prose_to_html(note) for note in document.notes])


def _typeset_line(line: Line, printer: TermPrinter) -> Paragraph:
    if isinstance(line, Formula):
        return Paragraph("formula", _typeset_display_formula(printer.format_term(line)))
    escaped_line = line._replace(text=str(_convert_prose_to_html(line.text)))
    sentence = format_sentence(escaped_line, lambda term: _serialize_math(_convert_latex(printer.format_term(term))))
    # The span stops punctuation from wrapping away from its formula.
    return Paragraph("prose", Markup(_MATH_WITH_PUNCTUATION.sub(r"<span>\g<0></span>", sentence)))


def _convert_prose_to_html(prose: str) -> Markup:
    return Markup(re.sub("`(.*?)`", r"<code>\1</code>", str(escape(prose))))


def _typeset_display_formula(latex: str) -> Markup:
    """Split a formula into several math elements, because browsers do not wrap within one."""
    elements = _convert_latex(latex)
    segments = [elements[:1]]
    for previous, element in itertools.pairwise(elements):
        follows_quad = previous.get("width") == "1em"
        if element.text == "−" and (previous.text in _UNARY_MINUS_PREDECESSORS or follows_quad):
            element.set("form", "prefix")
        elif element.text in _LINE_BREAK_OPERATORS:
            element.set("form", "infix")
            segments.append([])
        elif element.tag == "mtext":
            segments.append([])
        segments[-1].append(element)
    return Markup("<wbr>").join(_serialize_math(segment, displaystyle="true") for segment in segments)


def _serialize_math(elements: list[Element], **attributes: str) -> Markup:
    root = Element("math", attributes)
    root.extend(elements)
    return Markup(tostring(root, encoding="unicode", short_empty_elements=False))


def _convert_latex(latex: str) -> list[Element]:
    """Return the top-level MathML elements of a formula."""
    # An empty list among a sentence's terms gives an empty string, which the converter rejects.
    (row,) = convert_to_element(latex or "{}", display="block")
    for element in list(row.iter()):
        _correct_element(element)
    return list(row)


def _correct_element(element: Element) -> None:
    """Correct the converter's output in place, where browsers would render it poorly."""
    # The converter stores entities as text. Decoding them lets serialization escape all text exactly once.
    if element.text:
        element.text = html.unescape(element.text)
    if element.tag == "mo" and (element.text or "").isalpha():
        element.attrib |= {"lspace": "0", "rspace": "0.1em"}
    elif element.tag == "mover" and element[-1].tag == "mo":
        element.set("accent", "true")
        accent = element[-1]
        accent.text = html.unescape(accent.text or "").translate(_STRETCHY_ACCENTS)
        accent.set("stretchy", "true")
    elif element.tag == "msup" and html.unescape(element[1].text or "") in ("′", "″"):
        element.tag = "mrow"  # The glyph of a prime is already raised.
    elif element.tag == "mtable":
        element.set("displaystyle", "true")
    elif element.text == "Γ":
        element.set("mathvariant", "normal")
    elif element.tag == "mrow" and len(element) > 1 and all(child.get("mathvariant") == "normal" for child in element):
        # Upright letters are merged into one identifier, so that a screen reader reads a word.
        element.tag = "mi"
        element.text = html.unescape("".join(element.itertext()))
        del element[:]
