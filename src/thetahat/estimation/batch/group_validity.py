"""Selection of groups by the validity of their rows. An invalid row affects only its group."""

from collections.abc import Mapping

import numpy as np

from thetahat.core.arrays import Numbers
from thetahat.data import support_checks
from thetahat.data.dataset import Dataset
from thetahat.models.model import Model


def select_supported_groups(
    groups: Numbers, rows: Dataset, model: Model, fixed: Mapping[str, float]
) -> tuple[Numbers, Dataset]:
    """Like `select_valid_groups`, after marking the rows that lie outside the support. This modifies `rows`."""
    if rows.input_rows.invalid_mask is None:
        rows.input_rows = rows.input_rows._replace(invalid_mask=np.zeros(rows.row_count, bool))
    if rows.row_count:
        rows.response = rows.response.with_extent()
        with np.errstate(invalid="ignore"):
            support_checks.require_in_support(rows, model, fixed)
    return select_valid_groups(groups, rows)


def select_valid_groups(groups: Numbers, rows: Dataset) -> tuple[Numbers, Dataset]:
    """Those of the `groups` that have rows and no marked one, and their rows."""
    assert rows.group_offsets is not None and rows.input_rows.invalid_mask is not None
    is_valid = np.diff(rows.group_offsets) > 0
    is_valid[np.searchsorted(rows.group_offsets, np.flatnonzero(rows.input_rows.invalid_mask), "right") - 1] = False
    return (groups, rows) if is_valid.all() else (groups[is_valid], rows.select_groups(np.flatnonzero(is_valid)))
