"""The properties of a call that determine how its results are presented."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from thetahat.core.arrays import Numbers

_NON_PANDAS_BACKENDS = ("polars", "pyarrow")


class EncodedColumn(NamedTuple):
    """A dictionary-encoded column of strings: row i has the value `categories[codes[i]]`."""

    codes: Numbers
    categories: Sequence[str]


class CallContext:
    """What a result keeps from the call that created it.

    Args:
        source: The input table or array. Result tables use its library, and by default pandas.
        covariance: The `covariance` argument.
        x: The response argument, whose name labels the axes of plots.

    Attributes:
        format_message: Converts a note, which may be a `Message`, to plain text.
    """

    __slots__ = ("_source_module", "covariance", "format_message", "index", "variable_name")

    def __init__(self, source: Any = None, covariance: str = "observed", x: Any = None) -> None:
        self._source_module = type(source).__module__
        self.covariance = covariance
        self.format_message: Callable[[str], str] = str
        self.index = source.index if self._source_module.startswith("pandas") and hasattr(source, "iloc") else None
        name = x if isinstance(x, str) else getattr(x, "name", None)
        self.variable_name = name if name and isinstance(name, str) else "x"

    def build_table(self, columns: Mapping[Any, Any], index: Any = None) -> Any:
        """A data frame of the input's library. `index` applies only to pandas."""
        import narwhals.stable.v2 as nw

        backend: Any = next((name for name in _NON_PANDAS_BACKENDS if self._source_module.startswith(name)), "pandas")
        native_columns = {name: _convert_column(column, backend) for name, column in columns.items()}
        if backend != "pandas":
            return nw.from_dict(native_columns, backend=backend).to_native()

        import pandas as pd

        # A Series is unwrapped so that rows are matched by position, and not by index label.
        arrays = {
            name: column.array if isinstance(column, pd.Series) else column for name, column in native_columns.items()
        }
        return pd.DataFrame(arrays, index, copy=False)


def _convert_column(column: Any, backend: Any) -> Any:
    """Convert `column` to a type from which the library `backend` can build a data frame."""
    import narwhals.stable.v2 as nw

    if isinstance(column, EncodedColumn):
        return nw.new_series("", column.categories, backend=backend)[column.codes.astype(np.int64)].to_native()
    if isinstance(column, nw.Series):
        return column.to_native() if column.implementation.name.lower() == backend else column.to_list()
    return list(column) if type(column) is tuple else column
