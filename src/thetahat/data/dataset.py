"""The validated rows that a model is fitted to: a response, weights, covariates, named columns and groups."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, TypeVar

import numpy as np

from thetahat.core.arrays import Floats, Numbers
from thetahat.core.errors import ModelError, RowError
from thetahat.data.input_rows import ALL_INPUT_ROWS, InputRows
from thetahat.data.lower_end import LowerEnd, measure_lower_end
from thetahat.data.response import EMPTY_RESPONSE, Response, select_rows

T = TypeVar("T")


@dataclass(eq=False, slots=True)
class Dataset:
    """Rows in memory. Subclasses stand for data that are in Dask partitions, or of which only a summary is known."""

    response: Response
    weights: Floats | None = None
    covariates: Floats | None = None  # The design matrices of all formulas, side by side.
    group_offsets: Numbers | None = None  # Group i has the rows group_offsets[i]:group_offsets[i + 1].
    has_sampling_weights: bool = False  # Whether `weights` are sampling weights rather than frequencies.
    input_rows: InputRows = ALL_INPUT_ROWS
    columns: Mapping[str, Floats] = field(default_factory=dict)  # The named columns that a model's expressions read.

    is_in_memory: ClassVar[bool] = True  # False if the data have rows that this object lacks.

    @property
    def row_count(self) -> int:
        """The number of rows in memory, whatever their weights."""
        return len(self.response.lower)

    @property
    def n(self) -> float:
        """The sample size: the sum of the weights."""
        return float(len(self.response.lower) if self.weights is None else self.weights.sum())

    @property
    def input_row_count(self) -> int:
        """The number of rows before any were removed."""
        return self.input_rows.row_count or self.row_count

    @property
    def has_row_conditions(self) -> bool:
        """Whether truncation bounds, trials, covariates or named columns give the rows different distributions."""
        return self.covariates is not None or bool(self.columns) or self.response.has_row_conditions

    def count_censoring_types(self) -> dict[str, int]:
        """Return the weighted row count of each censoring type that occurs, or {} if all rows are exact."""
        lower, upper = self.response.lower, self.response.upper
        if upper is lower:
            return {}
        is_exact = lower == upper
        if is_exact.all():
            return {}
        is_right_censored = np.isinf(upper)
        is_left_censored = np.isinf(lower)
        masks = {
            "exact": is_exact,
            "right-censored": is_right_censored,
            "left-censored": is_left_censored & ~is_right_censored,
            "interval-censored": ~(is_exact | is_right_censored | is_left_censored),
        }
        weights = 1 if self.weights is None else self.weights
        return {label: int(np.sum(mask * weights)) for label, mask in masks.items() if mask.any()}

    def measure_lower_end(self) -> LowerEnd | None:
        """None if there are no values, as for a Python likelihood."""
        if not self.row_count:
            return None
        return measure_lower_end(self.response, self.weights, self.is_in_memory and not self.has_sampling_weights)

    @property
    def notes(self) -> list[str]:
        return self.input_rows.notes

    def reject_invalid_rows(
        self, is_invalid: Any, problem: str, advice: str = "", format_row: Callable[[int], str] | None = None
    ) -> None:
        """Raise RowError if the mask `is_invalid` marks any row, or record the rows in `input_rows.invalid_mask`.

        `format_row` describes the first invalid row in the message. The default is its response.
        """
        invalid_mask, input_indices = self.input_rows.invalid_mask, self.input_rows.indices
        if invalid_mask is not None:
            invalid_mask |= is_invalid
        elif np.any(is_invalid):
            invalid_rows = np.flatnonzero(np.broadcast_to(is_invalid, self.row_count))
            row = int(invalid_rows[0])
            input_index = row if input_indices is None else int(input_indices[row])
            description = (format_row or self.response.format_row)(row)
            raise RowError(problem, input_index, len(invalid_rows), description, advice)

    def take(self, rows: Any, group_offsets: Numbers | None = None) -> "Dataset":
        """Select `rows` (indices, a mask or a slice). `group_offsets` are those of the result."""
        return Dataset(
            self.response.take(rows),
            select_rows(self.weights, rows),
            select_rows(self.covariates, rows),
            group_offsets,
            self.has_sampling_weights,
            self.input_rows.take(rows),
            select_column_rows(self.columns, rows),
        )

    def with_observations(self, lower: Numbers, upper: Numbers, weights: Floats | None) -> "Dataset":
        """Other observations, which are not rows of the input, under the same conditions and in the same groups."""
        return replace(self.with_input_indices(None), response=self.response.with_bounds(lower, upper), weights=weights)

    def without_trials(self) -> "Dataset":
        return replace(self, response=self.response._replace(trials=None))

    def with_input_indices(self, indices: Numbers | None) -> "Dataset":
        return replace(self, input_rows=self.input_rows._replace(indices=indices))

    def copy_if_borrowed(self) -> "Dataset":
        """Return a dataset that owns its values. Raise DataError if the caller has modified them since validation."""
        return replace(self, response=self.response.copy_borrowed_values()) if self.response.is_borrowed else self

    # Groups

    @property
    def group_sizes(self) -> Floats:
        """The sum of the weights in each group."""
        assert self.group_offsets is not None
        row_counts = np.diff(self.group_offsets)
        sizes = row_counts.astype(np.float64)
        if self.weights is not None:
            # With a cumulative sum, one invalid or huge weight would corrupt the sizes of all later groups.
            has_rows = row_counts > 0
            with np.errstate(all="ignore"):
                sizes[has_rows] = np.add.reduceat(self.weights, self.group_offsets[:-1][has_rows])
        return sizes

    def select_group(self, group: int) -> "Dataset":
        """Return the rows of one group as an ungrouped dataset."""
        assert self.group_offsets is not None
        dataset = self.take(slice(self.group_offsets[group], self.group_offsets[group + 1]))
        dataset.response = dataset.response.with_extent()
        return dataset

    def select_groups(self, group_indices: Numbers) -> "Dataset":
        """Return a grouped dataset of these groups, in this order."""
        assert self.group_offsets is not None
        row_counts = np.diff(self.group_offsets)[group_indices]
        new_offsets = np.append(0, row_counts.cumsum())
        shifts = self.group_offsets[group_indices] - new_offsets[:-1]
        return self.take(np.arange(new_offsets[-1]) + np.repeat(shifts, row_counts), new_offsets)

    # Access to the full data, which subclasses override

    @property
    def total_row_count(self) -> int:
        """The number of rows in all partitions, whatever their weights."""
        return self.row_count

    def require_data(self, purpose: str) -> None:
        """Raise unless the likelihood can be evaluated. `purpose` begins the error message."""

    def require_rows(self, purpose: str) -> None:
        """Raise unless every row is in memory. `purpose` begins the error message."""

    def get_coreset(self) -> "Dataset | None":
        """The weighted rows that were selected to approximate the data when those were read, if any were."""
        return None

    def build_objective(self, model: Any, blocks: list[Any], free_names: tuple[str, ...]) -> Any:
        """The log-likelihood of a `Model` on the full data. `blocks` are the rows in memory, split for that model."""
        return model.build_objective(blocks, self.n or 1.0, free_names)

    def map_partitions(self, function: Callable[..., T], *arguments: Any) -> list[T]:
        """Return `function(partition, *arguments)` for each partition of the full data that has rows, in order.

        A partition is a Dataset in memory, and data in memory are a single partition. The function may run in another
        process, so it, its arguments and its result must be picklable, and the result should be small.
        """
        return [function(self, *arguments)]

    def map_partition_pairs(self, function: Callable[["Dataset", "Dataset"], T], other: "Dataset") -> list[T]:
        """Like `map_partitions`, on corresponding row ranges of two datasets that have the same `total_row_count`."""
        return other.map_paired_partitions(function, self)

    def map_paired_partitions(self, function: Callable[["Dataset", "Dataset"], T], first: "Dataset") -> list[T]:
        """Implement `first.map_partition_pairs(function, self)` for a `first` that is in memory."""
        return [function(first, self)]


@dataclass(eq=False, slots=True, kw_only=True)
class SizeOnlyDataset(Dataset):
    """The data behind a log-likelihood function, of which only the sample size is known."""

    size: float

    @property
    def n(self) -> float:
        return self.size

    def require_rows(self, purpose: str) -> None:
        raise ModelError(f"{purpose} needs a distribution and its data, which a log-likelihood function hides.")


def select_column_rows(columns: Mapping[str, Floats], rows: Any) -> Mapping[str, Floats]:
    return {name: values[rows] for name, values in columns.items()} if columns else columns


def build_size_only_dataset(n: float) -> Dataset:
    return SizeOnlyDataset(EMPTY_RESPONSE, size=float(n))
