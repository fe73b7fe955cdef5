"""How the rows of a dataset relate to those of the table that it was read from."""

from typing import Any, NamedTuple

from thetahat.core.arrays import Numbers
from thetahat.data.response import select_rows


class InputRows(NamedTuple):
    """The defaults describe a dataset that has every row of its input, in order."""

    indices: Numbers | None = None  # Each row's index in the input, if any rows were removed.
    row_count: int = 0  # The length of the input, if it differs from that of the dataset.
    dropped_count: int = 0  # Rows removed by missing="drop".
    is_reordered: bool = False  # Whether the order of the user's rows was lost before they were read.
    invalid_mask: Numbers | None = None  # If present, invalid rows are marked here instead of raising an error.
    offset: int = 0  # Of a partition: the number of input rows in the preceding ones.

    @property
    def notes(self) -> list[str]:
        if not self.dropped_count:
            return []
        if self.dropped_count == 1:
            return ["1 row with a missing value was left out."]
        return [f"{self.dropped_count:,} rows with missing values were left out."]

    def take(self, rows: Any) -> "InputRows":
        if self.indices is None and self.invalid_mask is None:
            return self
        return self._replace(indices=select_rows(self.indices, rows), invalid_mask=select_rows(self.invalid_mask, rows))


ALL_INPUT_ROWS = InputRows()
