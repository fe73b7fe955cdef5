"""The base class of results that print as one table: as text in a terminal, and as HTML in a notebook."""

from thetahat.api.float_warnings import suppress_float_warnings
from thetahat.presentation import table_builders, text_tables


@suppress_float_warnings
class PrintableResult:
    def __repr__(self) -> str:
        return text_tables.render_table(self._build_printed_table())

    def _repr_html_(self) -> str:
        from thetahat.presentation import html_tables  # Loads Jinja.

        return html_tables.render_table(self._build_printed_table())

    def _build_printed_table(self) -> table_builders.Table:
        raise NotImplementedError
