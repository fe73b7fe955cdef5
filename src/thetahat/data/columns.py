"""Read columns of any supported container as one-dimensional NumPy arrays, without a copy where possible."""

import difflib
import numbers
from collections.abc import Mapping
from decimal import Decimal
from typing import Any

import numpy as np

from thetahat.core.arrays import Numbers
from thetahat.core.errors import DataError, RowError

_MAX_REPR_LENGTH = 60


def read_column(values: Any, label: str, data: Any = None) -> Numbers:
    """Convert `values`, or the column of `data` that it names, to an array with NaN for missing values.

    `label` names the argument in error messages.
    """
    if isinstance(values, str):
        label = f"Column {values!r}"
        values = get_column(data, values)
    if not isinstance(values, np.ndarray):
        _require_in_memory(values)
        values = decode_arrow_dictionary(values)
    try:
        array = np.asarray(values)
    except ValueError:
        raise DataError(f"{label} must be a flat list of numbers, but its rows differ in length.") from None
    if array.ndim == 0:
        raise DataError(f"{label} must be a list, array or column of numbers, not a {type(values).__name__}.")
    if array.ndim > 1:
        raise DataError(
            f"{label} must be one-dimensional, but has shape {array.shape}. "
            "Select one column, flatten it if all its values are one sample, or use fit_groups."
        )
    if array.dtype.kind in "OUST":  # Objects and strings.
        array = _convert_objects(np.asarray(values, object), label)
    elif array.dtype.kind not in "fiub":
        raise DataError(
            f"{label} must hold real numbers, not {array.dtype}. Convert it to numbers in a unit you choose."
        )
    if isinstance(values, np.ma.MaskedArray):
        return np.where(np.ma.getmaskarray(values), np.nan, array)
    return array


def get_column(data: Any, name: str) -> Any:
    """Return the column `name` of a table or mapping, in its native container."""
    if data is None:
        raise DataError(f"{name!r} is taken as the name of a column, so give its table as data=.")
    _require_in_memory(data)
    if not isinstance(data, Mapping):
        table = wrap_table(data, "data=")
        if name in table.columns:
            return _restore_category_order(table.get_column(name).to_native(), table.to_native(), name)
        data = dict.fromkeys(table.columns)
    if name not in data:
        names = [str(key) for key in data]
        if name in names:
            raise DataError(f"The column {name} is not named by text. Rename it, as with rename(columns=str).")
        close_matches = difflib.get_close_matches(name, names, 1)
        hint = f"Did you mean {close_matches[0]!r}?" if close_matches else f"The columns are {', '.join(names)}."
        raise DataError(f"There is no column {name!r}. {hint}")
    return data[name]


def wrap_table(data: Any, label: str) -> Any:
    """Wrap an in-memory pandas, Polars or Arrow table as a Narwhals DataFrame."""
    import narwhals.stable.v2 as nw

    if hasattr(data, "__arrow_c_array__") and hasattr(data, "schema"):  # A RecordBatch, which Narwhals does not wrap.
        return nw.from_arrow(data, backend="pyarrow")
    try:
        table = nw.from_native(data)
    except (TypeError, ValueError) as error:
        raise DataError(f"{label} must be a pandas, Polars or Arrow table, or a dict of columns: {error}") from None
    if isinstance(table, nw.LazyFrame):
        raise DataError(
            f"{label} is a {type(data).__name__}, which is a lazy query. Pass its result, such as that of .collect()."
        )
    return table


def is_arrow_dictionary(values: Any) -> bool:
    return hasattr(getattr(values, "type", None), "index_type")


def decode_arrow_dictionary(values: Any) -> Any:
    """Converted to NumPy directly, a dictionary-encoded column would have arbitrary values in place of its nulls."""
    return values.cast(values.type.value_type) if is_arrow_dictionary(values) else values


def _restore_category_order(values: Any, table: Any, name: str) -> Any:
    """Mark a dictionary column as ordered if the table's metadata show that it was a pandas Categorical."""
    if not is_arrow_dictionary(values):
        return values
    import pyarrow as pa

    pandas_columns = (table.schema.pandas_metadata or {}).get("columns", ())
    if any(entry["field_name"] == name and entry["pandas_type"] == "categorical" for entry in pandas_columns):
        return values.cast(pa.dictionary(values.type.index_type, values.type.value_type, ordered=True))
    return values


def _require_in_memory(source: Any) -> None:
    if hasattr(source, "__dask_graph__"):
        raise DataError(
            "Only fit, likelihood, compare and fit_groups can be distributed. For this, compute() the Dask data first."
        )


def _convert_objects(objects: Numbers, label: str) -> Numbers:
    is_missing = np.array([item is None or type(item).__name__ == "NAType" for item in objects], bool)
    is_real = np.array([isinstance(item, numbers.Real | Decimal | np.bool_) for item in objects], bool)
    invalid_rows = np.flatnonzero(~(is_real | is_missing))
    if len(invalid_rows):
        row = int(invalid_rows[0])
        description = repr(objects[row])[:_MAX_REPR_LENGTH]
        raise RowError(f"{label} holds something other than numbers", row, len(invalid_rows), description)
    try:
        return np.where(is_missing, np.nan, objects).astype(np.float64)
    except OverflowError:
        raise DataError(f"{label} holds a number above 1e308.") from None
