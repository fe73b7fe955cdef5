"""Categorical columns: the levels of a factor, and the keys of groups."""

import numbers
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from thetahat.core.arrays import Floats, Numbers
from thetahat.core.errors import DataError
from thetahat.data.columns import is_arrow_dictionary

_MAX_LISTED_LEVELS = 12
_MAX_EXACT_INTEGER = 2**53  # From here on, distinct integers can convert to the same float64.
_NUMERIC_INFERRED_DTYPES = ("floating", "integer", "mixed-integer-float", "decimal", "boolean", "empty")


def as_series(values: Any, label: str) -> "pd.Series[Any]":
    """Convert any library's column to pandas. Only one that declares the order of its levels stays categorical."""
    import narwhals.stable.v2 as nw

    if isinstance(getattr(values, "dtype", None), pd.ArrowDtype):
        values = values.array.__arrow_array__()
    if is_arrow_dictionary(values):
        return _convert_arrow_dictionary(values)
    series = nw.from_native(values, series_only=True, pass_through=True)
    if isinstance(series, nw.Series) and not isinstance(values, pd.Series):
        if series.dtype == nw.Enum:
            return pd.Series(pd.Categorical(series.to_numpy(), list(series.dtype.categories)))  # type: ignore[attr-defined]
        if series.dtype == nw.Categorical:
            series = series.cast(nw.String)
        if series.dtype.is_integer() and series.null_count():
            values = np.array(series.to_list(), object)  # to_numpy would give floats, in which large integers collide.
        else:
            values = series.to_numpy()
    try:
        return pd.Series(values, copy=False, dtype=object if isinstance(values, list | tuple) else None)
    except (TypeError, ValueError) as error:
        raise DataError(f"{label} must be one column: {error}") from None


def _convert_arrow_dictionary(values: Any) -> "pd.Series[Any]":
    """Keep the order of declared levels. A dictionary that is only an encoding is in arbitrary order, so sort it.

    Encoders do not know the number of levels in advance, and write indices of 32 bits or more. A pandas Categorical or
    an R factor is converted with the narrowest signed type that holds its levels.
    """
    import pyarrow as pa

    series = values.to_pandas()
    is_declared = values.type.ordered or values.type.index_type in (pa.int8(), pa.int16())
    return series if is_declared else series.cat.reorder_categories(series.cat.categories.sort_values())


def merge_level_orders(level_orders: Sequence[Sequence[Any]], levels: Collection[Any]) -> list[Any]:
    """Order `levels` as the partitions of a table declare them, or sort them if no declaration has them all."""
    longest_order = max(level_orders, key=len)
    declared_levels = [level for level in longest_order if level in levels]
    return declared_levels if len(declared_levels) == len(levels) else sorted(levels)


def factorize_sorted(values: "pd.Series[Any]", label: str) -> tuple[Numbers, Any]:
    """Return (codes, sorted distinct values), like `pd.factorize`. The code of a missing value is -1."""
    if values.dtype in (np.int32, np.int64) and len(values):
        integers = values.to_numpy()
        minimum = int(integers.min())
        table_size = int(integers.max()) - minimum + 1
        if table_size <= len(integers):  # Identifiers are mostly dense, and a lookup table is faster than hashing.
            table_indices = np.subtract(integers, minimum, dtype=np.int64)
            is_present = np.zeros(table_size, bool)
            is_present[table_indices] = True
            codes = table_indices if is_present.all() else (is_present.cumsum() - 1)[table_indices]
            return codes, np.flatnonzero(is_present) + minimum
    try:
        codes, levels = pd.factorize(values, sort=True)
        return codes, levels
    except TypeError as error:
        raise DataError(f"The values of {label} cannot be hashed or sorted: {error}") from None


class Labels(NamedTuple):
    """A categorical column. In its methods, `label` names the column in error messages."""

    codes: Numbers  # Indices into `levels`, or -1 for a missing value.
    levels: list[Any]  # JSON scalars, because a stored fit contains them.

    @classmethod
    def from_values(cls, values: Any, label: str) -> "Labels":
        series = as_series(values, label)
        if isinstance(series.dtype, pd.CategoricalDtype):  # Levels that are absent here may occur in another partition.
            codes = series.cat.codes.to_numpy(np.int64)
            levels = series.cat.categories
        else:
            codes, levels = factorize_sorted(series, label)
        # Integer codes are often stored as floats. Their levels are named 1 and 2, but 1.0 and 2.0 beside a 0.5.
        are_integers = all(float(level).is_integer() for level in levels if isinstance(level, numbers.Real))
        return cls(codes, [_convert_to_json_scalar(level, are_integers) for level in levels])

    def find_observed_levels(self) -> list[Any]:
        counts = np.bincount(self.codes[self.codes >= 0])
        return [self.levels[code] for code in np.flatnonzero(counts)]

    def recode(self, fitted_levels: list[Any], label: str) -> "Labels":
        """Express the column in `fitted_levels`. Raise DataError if a row is missing or has another level."""
        new_codes_by_level = {level: code for code, level in enumerate(fitted_levels)}
        # In both lookup lists, the code -1 selects the extra last entry.
        new_codes = [*(new_codes_by_level.get(level, -1) for level in self.levels), -1]
        codes = np.array(new_codes)[self.codes]
        unknown_rows = np.flatnonzero(codes < 0)
        if len(unknown_rows):
            level = [*self.levels, None][self.codes[unknown_rows[0]]]
            raise DataError(f"{label} was not fitted at {level!r}. Its levels are {format_levels(fitted_levels)}.")
        return Labels(codes, fitted_levels)


def read_covariate(values: Any, label: str, is_categorical: bool) -> Floats | Labels:
    """Convert a numeric column to floats, and any other to Labels.

    `is_categorical` says that formulas use the column only inside C(). Then Booleans become Labels too, to keep their
    names, and so do integers that float64 cannot distinguish.
    """
    series = as_series(values, label)
    inferred_dtype = pd.api.types.infer_dtype(series)
    if inferred_dtype in _NUMERIC_INFERRED_DTYPES:
        floats = np.asarray(series.to_numpy(np.float64, na_value=np.nan))
        if not (is_categorical and _are_levels_lost(floats, inferred_dtype)):
            return floats
    labels = Labels.from_values(series, label)
    if series.dtype.kind in "mMc":  # Durations, dates and complex numbers.
        raise DataError(f"{label} holds {series.dtype}. Convert it to numbers in a unit you choose, or to text.")
    if series.dtype == object:
        strings = [level for level in labels.levels if isinstance(level, str)]
        if 0 < len(strings) < len(labels.levels):
            raise DataError(f"{label} mixes numbers with text, such as {strings[0]!r}. Make it all one or the other.")
    return labels


def _are_levels_lost(floats: Floats, inferred_dtype: str) -> bool:
    """Whether the conversion to `floats` may have renamed or merged levels."""
    if inferred_dtype == "integer":
        return bool((np.abs(floats) >= _MAX_EXACT_INTEGER).any())
    return inferred_dtype == "boolean"


def _convert_to_json_scalar(level: Any, is_integer: bool) -> Any:
    if isinstance(level, bool | np.bool_):
        return bool(level)
    if isinstance(level, numbers.Real):
        return int(level) if is_integer else float(level)  # type: ignore[call-overload]
    return str(level)


def format_levels(levels: list[Any]) -> str:
    text = ", ".join(map(repr, levels[:_MAX_LISTED_LEVELS]))
    return f"{text}, ..." if len(levels) > _MAX_LISTED_LEVELS else text
