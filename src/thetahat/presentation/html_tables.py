"""The HTML template environment, and the rendering of tables for notebooks."""

from collections.abc import Iterable
from pathlib import Path

import jinja2

from thetahat.inference.records import FamilyInfo
from thetahat.presentation import table_builders

TEMPLATE_DIRECTORY = Path(__file__).with_name("templates")
TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(TEMPLATE_DIRECTORY),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


def render_catalogue(families: Iterable[FamilyInfo]) -> str:
    return render_table(table_builders.build_catalogue_table(families))


def render_table(table: table_builders.Table) -> str:
    return TEMPLATES.get_template("table.html").render(element=table)
