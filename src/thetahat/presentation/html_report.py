"""Rendering of a report as one self-contained HTML file."""

import base64
import hashlib
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from markupsafe import Markup

from thetahat.presentation.html_tables import TEMPLATE_DIRECTORY, TEMPLATES
from thetahat.presentation.mathml import TypesetDerivation
from thetahat.presentation.sliders import SliderPanel
from thetahat.presentation.table_builders import Table


class SvgImage(NamedTuple):
    svg: bytes
    alt_text: str


class UnavailableNotice(NamedTuple):
    """Replaces content that could not be computed."""

    reason: str


ReportElement = str | UnavailableNotice | Table | SvgImage | SliderPanel | TypesetDerivation  # A string is a paragraph.

_TEMPLATE_NAMES = {
    UnavailableNotice: "unavailable.html",
    Table: "table.html",
    SvgImage: "image.html",
    SliderPanel: "sliders.html",
    TypesetDerivation: "derivation.html",
}


def render_report(title: str, sections: Mapping[str, Sequence[ReportElement]], version: str) -> bytes:
    """Render a report as UTF-8. `sections` maps each heading to the elements under it."""
    script = (TEMPLATE_DIRECTORY / "sliders.js").read_text(encoding="utf-8")
    document = TEMPLATES.get_template("page.html").render(
        title=title,
        sections=sections,
        version=version,
        script=Markup(script),
        # The Content Security Policy allows only the script with this hash.
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        template_names=_TEMPLATE_NAMES,
        build_data_uri=_build_data_uri,
    )
    return document.encode(errors="replace")


def _build_data_uri(svg: bytes) -> str:
    return f"data:image/svg+xml;base64,{base64.b64encode(svg).decode()}"
