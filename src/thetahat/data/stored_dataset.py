"""The dataset of a stored fit, which has a summary in place of rows."""

from collections.abc import Mapping
from dataclasses import dataclass

from thetahat.core.errors import DataError
from thetahat.data.dataset import SizeOnlyDataset
from thetahat.data.lower_end import LowerEnd


@dataclass(eq=False, slots=True, kw_only=True)
class StoredDataset(SizeOnlyDataset):
    """What a stored fit records of its data. `response` has the truncation bounds and trials that all rows shared."""

    censoring_counts: Mapping[str, int]
    lower_end: LowerEnd | None  # None if it was not recorded.

    is_in_memory = False

    def count_censoring_types(self) -> dict[str, int]:
        return dict(self.censoring_counts)

    def measure_lower_end(self) -> LowerEnd | None:
        return self.lower_end

    def require_data(self, purpose: str) -> None:
        raise DataError(f"{purpose} needs the data, and a stored fit has none. It offers Wald intervals.")

    def require_rows(self, purpose: str) -> None:
        self.require_data(purpose)
