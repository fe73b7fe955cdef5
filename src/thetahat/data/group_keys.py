"""Assign rows to groups by the values of one or more key columns."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from thetahat.core.arrays import Numbers
from thetahat.core.errors import DataError
from thetahat.data.columns import get_column, wrap_table
from thetahat.data.labels import as_series, factorize_sorted

_MAX_KEY_COLUMNS = 32  # A list of strings this long is read as one key for each row, not as column names.
_CHUNK_ROW_COUNT = 1 << 20  # Bounds the memory of temporary index arrays.


class GroupKeys(NamedTuple):
    """The group of each row. Groups are numbered in the sort order of their keys, and a missing key sorts last."""

    codes: Numbers  # The group index of each row.
    group_count: int
    columns: dict[Any, Any]  # The key columns as they were given, by name.
    missing_mask: Numbers  # Marks the groups that have NaN or null in any key.

    @classmethod
    def from_columns(cls, by: Any, data: Any) -> "GroupKeys":
        """`by` is the name of a column of `data`, an array with a key for each row, a list of either, or a table."""
        columns = _resolve_key_columns(by, data)
        codes: Numbers | None = None
        group_count = 0
        missing_rows_by_column = []
        for name, values in columns.items():
            column_codes, levels = factorize_sorted(as_series(values, f"The key {name!r}"), f"the key {name!r}")
            missing_rows = np.flatnonzero(column_codes < 0)
            missing_rows_by_column.append(missing_rows)
            column_codes[missing_rows] = len(levels)
            level_count = len(levels) + 1 if len(missing_rows) else len(levels)
            if codes is None:
                codes, group_count = column_codes, level_count
                continue
            if len(column_codes) != len(codes):
                raise DataError("The keys differ in length.")
            column_codes += codes * level_count
            codes, combinations = factorize_sorted(as_series(column_codes, "by"), "by")
            group_count = len(combinations)
        assert codes is not None
        missing_mask = np.zeros(group_count, bool)
        missing_mask[codes[np.concatenate(missing_rows_by_column)]] = True
        return cls(codes, group_count, columns, missing_mask)

    def select_distinct_keys(self) -> dict[Any, Any]:
        """Return each key column as a Narwhals Series of its original dtype, with one row for each group."""
        import narwhals.stable.v2 as nw

        representative_rows = np.empty(self.group_count, np.int64)
        for start in range(0, len(self.codes), _CHUNK_ROW_COUNT):
            codes = self.codes[start : start + _CHUNK_ROW_COUNT]
            representative_rows[codes] = np.arange(start, start + len(codes))
        distinct_keys = {}
        for name, values in self.columns.items():
            series = nw.from_native(values, series_only=True, pass_through=True)
            if not isinstance(series, nw.Series):
                series = nw.from_native(as_series(values, "by").infer_objects(), series_only=True)
            distinct_keys[name] = series[representative_rows]
        return distinct_keys


def _resolve_key_columns(by: Any, data: Any) -> dict[Any, Any]:
    """Return the values of each key column, by the name that it gets in the result."""
    if hasattr(type(by), "columns"):  # On a pandas Series, the attribute could be a row's label.
        if not (names := wrap_table(by, "by").columns):
            raise DataError("by is a table with no columns.")
        return {name: get_column(by, name) for name in names}
    is_list = _is_list_of_columns(by, data)
    columns = {}
    for number, key in enumerate(by if is_list else [by], 1):
        if isinstance(key, str):
            name = key
        elif np.isscalar(key):
            raise DataError(f"by must be a column's name, a key for each row, or a list of such; got {key!r}.")
        else:
            default_name = f"group_{number}" if is_list else "group"
            name = getattr(key, "name", None) or default_name
        if name in columns:
            raise DataError(f"Two keys are called {name!r}. Rename one.")
        if isinstance(key, pd.MultiIndex):
            raise DataError("by is a MultiIndex. Pass a list of its levels, each from .get_level_values().")
        columns[name] = get_column(data, key) if isinstance(key, str) else key
    return columns


def _is_list_of_columns(by: Any, data: Any) -> bool:
    """Distinguish a list of columns from a list that holds the key of each row."""

    def is_column(item: Any) -> bool:
        if isinstance(item, str):
            return data is not None and len(by) < _MAX_KEY_COLUMNS
        return hasattr(item, "__len__") and not isinstance(item, tuple | bytes)

    return isinstance(by, list | tuple) and len(by) > 0 and all(map(is_column, by[:_MAX_KEY_COLUMNS]))
