"""Checks that per-row arguments list their rows in the same order.

Rows are paired by position. pandas would pair them by index label, so the two pairings must not contradict each other.
"""

import itertools
from collections.abc import Mapping
from typing import Any

import numpy as np

from thetahat.core.errors import DataError


def require_aligned_rows(arguments: Mapping[str, Any], data: Any = None) -> None:
    """`arguments` maps a label for messages to an array, a pandas object, or the name of a column of `data`."""
    axes_by_label = {"data": [data.index]} if _is_pandas(data) else {}
    for label, argument in arguments.items():
        if isinstance(argument, str) and isinstance(data, Mapping):
            label = f"column {argument!r}"
            argument = data.get(argument)
        if _is_pandas(argument):
            axes_by_label[label] = argument.axes
    for (first_label, first_axes), (second_label, second_axes) in itertools.combinations(axes_by_label.items(), 2):
        # A Series broadcasts against the last axis of a DataFrame, as in NumPy.
        if any(map(_have_conflicting_order, reversed(first_axes), reversed(second_axes))):
            raise DataError(
                f"The pandas indexes of {first_label} and {second_label} have their rows in different orders or "
                "positions, and rows are paired by position. Put them in one DataFrame, or pass .to_numpy() if the "
                "positions are correct."
            )


def require_equal_indexes(partitions: Mapping[str, Any]) -> None:
    """Check corresponding Dask partitions. A reordered row may be in any partition, so the labels must be equal."""
    (first_label, first), *others = partitions.items()
    for label, partition in others:
        if not partition.index.equals(first.index):
            raise DataError(
                f"The Dask indexes of {first_label} and {label} differ, and rows are paired by position. "
                "Put them in one Dask DataFrame, and pass it as data=."
            )


def _is_pandas(argument: Any) -> bool:
    return hasattr(argument, "iloc") and not hasattr(argument, "__dask_graph__")


def _have_conflicting_order(first: Any, second: Any) -> bool:
    """Whether pairing by position contradicts the shared labels. A constant shift, as of bin edges, does not."""
    if len(first) != len(second) or first.equals(second):
        return False
    if first.nlevels != second.nlevels:  # groupby().apply() prepends levels to the original index.
        first, second = first.get_level_values(-1), second.get_level_values(-1)
    first_rows, second_rows = np.flatnonzero(first.isin(second)), np.flatnonzero(second.isin(first))
    if not first[first_rows].equals(second[second_rows]):
        return True
    if _is_default_index(first) or _is_default_index(second):
        return False  # 0, 1, 2, ... are only positions, which coincide with some of the other's labels by accident.
    return len(np.unique(first_rows - second_rows)) > 1


def _is_default_index(index: Any) -> bool:
    import pandas as pd

    return bool(index.equals(pd.RangeIndex(len(index))))
