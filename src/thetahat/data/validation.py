"""Read a user's arguments into a Dataset, with every check that does not depend on the model."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np

from thetahat.core.arrays import Floats, Numbers, as_readonly_floats
from thetahat.core.errors import DataError, ModelError
from thetahat.core.messages import Argument, Message, Snippet
from thetahat.data import array_scans
from thetahat.data.alignment import require_aligned_rows
from thetahat.data.columns import read_column
from thetahat.data.dataset import Dataset
from thetahat.data.input_rows import ALL_INPUT_ROWS, InputRows
from thetahat.data.response import Response

# Longer uncensored data are borrowed, not copied. Their checksum is verified before they are used again.
_MAX_COPIED_ROWS = 1 << 16


@dataclass(frozen=True, eq=False)
class Censored:
    """Values known only to lie in (lower, upper]. Made by `censored`."""

    lower: Any
    upper: Any


class WeightKind(IntEnum):
    """The values that weights take. The kind of a table's weights is the maximum over its partitions."""

    BINARY = 0
    INTEGER = 1
    FRACTIONAL = 2


class ResponseSpec(NamedTuple):
    """The arguments of `fit` that say how to read a dataset from a table, or from each of its partitions.

    A source is an argument with a value for each row: an array, or the name of a column.
    """

    x: Any
    event: Any = None
    weights: Any = None
    truncate: Any = None
    trials: Any = None
    missing: str = "raise"
    weight_type: str | None = "frequency"  # None means that it is inferred from the weights.

    def read_dataset(self, data: Any, is_covariate_missing: Any = False) -> Dataset:
        """Like `read_rows`, but raise DataError if no rows remain."""
        dataset = self.read_rows(data, is_covariate_missing)
        if not dataset.row_count:
            raise DataError("No rows are left to fit: each is missing or has weight 0.")
        return dataset

    def read_rows(self, data: Any, is_covariate_missing: Any = False, mark_invalid: bool = False) -> Dataset:
        """Read and validate the rows, and remove those with weight 0 or, if requested, a missing value.

        `is_covariate_missing` is a mask of further rows to treat as missing, or False. With `mark_invalid`, invalid
        rows are recorded in the `input_rows.invalid_mask` instead of raising an error.
        """
        self.require_aligned(data)
        if self.missing not in ("raise", "drop"):
            raise ModelError(f"missing must be 'raise' or 'drop', not {self.missing!r}.")
        dataset, is_missing = _read_response(self.x, data, self.event, mark_invalid)
        row_count = dataset.row_count
        if is_covariate_missing is not False:
            if len(is_covariate_missing) != row_count:
                raise DataError(
                    f"The covariates have {len(is_covariate_missing):,} rows, but the sample has {row_count:,}."
                )
            is_missing = is_missing | is_covariate_missing
        if self.weights is not None:
            dataset.weights = _read_row_values(self.weights, "weights", data, row_count)
            is_missing = is_missing | np.isnan(dataset.weights)
        if self.truncate is not None:
            lower, upper = _read_truncation_bounds(self.truncate, data, row_count)
            dataset.response = dataset.response._replace(
                truncation_lower=lower, truncation_upper=upper, is_truncated=True
            )
        if self.trials is not None:
            trials = _read_scalar_or_row_values(self.trials, "trials", data, row_count)
            dataset.response = dataset.response._replace(trials=trials)
            is_missing = is_missing | np.isnan(trials)

        if is_missing is not False and is_missing.any():
            dataset = _apply_missing_policy(dataset, is_missing, self.missing)
        if dataset.weights is not None:
            dataset = _validate_weights(dataset, dataset.weights, self.weight_type)
        if dataset.row_count:
            _validate_bounds(dataset)
        return dataset

    def require_aligned(self, data: Any, other_arguments: Mapping[str, Any] | None = None) -> None:
        """Raise unless these arguments, and any others that have a value for each row, share one row order."""
        has_no_conditions = (
            self.event is None and self.weights is None and self.truncate is None and self.trials is None
        )
        if has_no_conditions and data is None and not other_arguments and not isinstance(self.x, Censored):
            return
        arguments = {**self.row_arguments, **(other_arguments or {})}
        if len(arguments) > 1 and _is_reordered(self.x):
            raise DataError(
                f"SciPy's CensoredData regroups its rows by censoring type, so they cannot be paired with "
                f"{list(arguments)[1]}. Pass the original values with event=, or censored(lower, upper)."
            )
        require_aligned_rows(arguments, data)

    def map_sources(self, function: Callable[[Any], Any]) -> "ResponseSpec":
        """Apply `function` to every argument that may be a source, including those that are a number or None."""
        if isinstance(self.x, Censored):
            x = Censored(function(self.x.lower), function(self.x.upper))
        else:
            x = function(self.x)
        truncate = tuple(map(function, self.truncate)) if isinstance(self.truncate, tuple | list) else self.truncate
        return self._replace(
            x=x,
            event=function(self.event),
            weights=function(self.weights),
            truncate=truncate,
            trials=function(self.trials),
        )

    @property
    def row_arguments(self) -> dict[str, Any]:
        """The sources, by the label that messages give them."""
        arguments = {"lower": self.x.lower, "upper": self.x.upper} if isinstance(self.x, Censored) else {"x": self.x}
        arguments.update(event=self.event, weights=self.weights, trials=self.trials)
        if isinstance(self.truncate, tuple | list):
            arguments.update((f"truncate[{index}]", bound) for index, bound in enumerate(self.truncate))
        return {label: source for label, source in arguments.items() if not _is_scalar_or_none(source)}

    @property
    def sources(self) -> list[Any]:
        return list(self.row_arguments.values())


def read_dataset(x: Any, data: Any = None, *args: Any, **kwargs: Any) -> Dataset:
    """Read a dataset in one call. `args` and `kwargs` are the fields of ResponseSpec that follow `x`."""
    return ResponseSpec(x, *args, **kwargs).read_dataset(data)


def classify_weights(weights: Floats | None) -> WeightKind:
    if weights is None:
        return WeightKind.BINARY
    if (weights != np.floor(weights)).any():
        return WeightKind.FRACTIONAL
    return WeightKind.INTEGER if (weights > 1).any() else WeightKind.BINARY


def infer_weight_type(kind: WeightKind) -> str:
    """Return "sampling" or "frequency", or raise DataError if the weights could be either and it matters."""
    if kind is WeightKind.INTEGER:
        raise DataError(
            "The weights are whole numbers, and the sandwich covariance depends on what they mean. Pass ",
            Argument("weight_type", "frequency"),
            " if they count repeated rows, or ",
            Argument("weight_type", "sampling"),
            " if they are survey weights.",
        )
    return "sampling" if kind is WeightKind.FRACTIONAL else "frequency"  # For binary weights the two types agree.


def _read_response(x: Any, data: Any, event: Any, mark_invalid: bool) -> tuple[Dataset, Any]:
    """Return a dataset with only its bounds set, and a mask of the missing rows, which may be False."""
    if isinstance(x, Censored) or _is_scipy_censored_data(x):
        if event is not None:
            raise DataError("Give either censored bounds or event, not both.")
        dataset, is_missing = _read_censored(x if isinstance(x, Censored) else _convert_scipy_censored_data(x), data)
        invalid_mask = np.zeros(dataset.row_count, bool) if mark_invalid else None
        dataset.input_rows = InputRows(is_reordered=_is_reordered(x), invalid_mask=invalid_mask)
        return dataset, is_missing

    values = read_column(x, "x", data)
    if not len(values):
        raise DataError("The sample is empty.")
    input_rows = InputRows(invalid_mask=np.zeros(len(values), bool)) if mark_invalid else ALL_INPUT_ROWS
    if event is not None:
        times = as_readonly_floats(np.array(values, np.float64))
        dataset = Dataset(Response(times, times), input_rows=input_rows)
        is_missing = _apply_right_censoring(dataset, _read_row_values(event, "event", data, len(values)))
        return dataset, is_missing

    is_borrowed = len(values) > _MAX_COPIED_ROWS
    if not is_borrowed:
        values = np.array(values, np.float64)
    extent = array_scans.compute_extent(values)
    is_missing = False if extent.is_finite else np.isnan(values)
    return Dataset(Response(values, values, extent=extent, is_borrowed=is_borrowed), input_rows=input_rows), is_missing


def _read_censored(x: Censored, data: Any) -> tuple[Dataset, Any]:
    """A NaN bound is an open end, and a row is missing if both of its bounds are NaN."""
    lengths = [
        len(read_column(bound, "A bound", data)) for bound in (x.lower, x.upper) if not _is_scalar_or_none(bound)
    ]
    if not lengths or not lengths[0]:
        raise DataError("The sample is empty: censored needs a lower and an upper bound for each row.")
    row_count = lengths[0]
    lower = np.broadcast_to(_read_scalar_or_row_values(x.lower, "lower", data, row_count), row_count)
    upper = np.broadcast_to(_read_scalar_or_row_values(x.upper, "upper", data, row_count), row_count)
    dataset = Dataset(Response(np.fmax(lower, -math.inf), np.fmin(upper, math.inf)))
    return dataset, np.isnan(lower) & np.isnan(upper)


def _apply_right_censoring(dataset: Dataset, event: Floats) -> Any:
    """Set the upper bound to infinity where `event` is 0, and return a mask of the missing rows. Overwrites `event`."""
    times = dataset.response.lower
    is_event_missing = np.isnan(event)
    is_observed = event == 1
    is_invalid = ~(is_observed | is_event_missing | (event == 0))
    if is_invalid.any():
        advice = ""
        if set(np.unique(event[~is_event_missing])) <= {1, 2}:
            advice = Message(
                "If 2 means observed and 1 censored, as in R's survival package, pass ", Snippet("event == 2"), "."
            )
        problem = "event must be 1 or True where observed and 0 or False where censored"
        dataset.reject_invalid_rows(is_invalid, problem, advice, lambda row: f"{event[row]:g}")
    dataset.reject_invalid_rows(times == -math.inf, "Values are infinite")
    # 1 / is_observed - 1 is 0 or infinity. np.where is slower, because it mispredicts branches on a random mask.
    with np.errstate(divide="ignore", invalid="ignore"):
        upper = np.divide(1.0, is_observed, out=event)
        upper -= 1
        upper += times
    dataset.response = Response(times, upper)
    return is_event_missing | np.isnan(times)


def _is_scipy_censored_data(x: Any) -> bool:
    return hasattr(x, "_uncensored")


def _is_reordered(x: Any) -> bool:
    """SciPy's CensoredData stores each censoring type apart, so it keeps the row order only if there is one type."""
    if not _is_scipy_censored_data(x):
        return False
    return sum(len(rows) > 0 for rows in (x._uncensored, x._left, x._right, x._interval)) > 1


def _convert_scipy_censored_data(data: Any) -> Censored:
    """SciPy offers no public way to read a CensoredData."""
    exact, left, right, intervals = data._uncensored, data._left, data._right, data._interval
    return Censored(
        np.concatenate([exact, np.full(len(left), -math.inf), right, intervals[:, 0]]),
        np.concatenate([exact, left, np.full(len(right), math.inf), intervals[:, 1]]),
    )


def _read_truncation_bounds(truncate: Any, data: Any, row_count: int) -> tuple[Any, Any]:
    """Return the lower and upper bounds, with an infinity in place of None or NaN."""
    if not isinstance(truncate, tuple | list) or len(truncate) != 2:
        raise DataError("truncate must be a pair (lo, hi), with None for an open end.")
    lower, upper = (_read_scalar_or_row_values(bound, "truncate", data, row_count) for bound in truncate)
    return np.fmax(lower, -math.inf), np.fmin(upper, math.inf)


def _apply_missing_policy(dataset: Dataset, is_missing: Numbers, policy: str) -> Dataset:
    if policy == "raise":
        advice = "Pass missing='drop' to leave such rows out."
        dataset.reject_invalid_rows(is_missing, "Values are missing", advice, lambda row: "NaN or null")
        return dataset
    row_count = dataset.row_count
    dataset = _filter_rows(dataset, ~np.broadcast_to(is_missing, row_count))
    dataset.input_rows = dataset.input_rows._replace(dropped_count=row_count - dataset.row_count)
    return dataset


def _validate_weights(dataset: Dataset, weights: Floats, weight_type: str | None) -> Dataset:
    """Check the weights, record their type, and return the dataset without the rows of weight 0."""

    def format_row(row: int) -> str:
        return f"the weight {weights[row]:.15g}"

    is_invalid = np.isinf(weights) | (weights < 0)
    dataset.reject_invalid_rows(is_invalid, "Weights are negative or infinite", format_row=format_row)
    if weight_type == "frequency":
        advice = Message(
            "A frequency weight is how often its row occurred. For sampling weights pass ",
            Argument("covariance", "sandwich"),
            ".",
        )
        dataset.reject_invalid_rows(weights != np.floor(weights), "Weights are not whole numbers", advice, format_row)
    else:
        dataset.has_sampling_weights = (weight_type or infer_weight_type(classify_weights(weights))) == "sampling"
    return dataset if weights.all() else _filter_rows(dataset, weights != 0)


def _validate_bounds(dataset: Dataset) -> None:
    """Reject reversed bounds and infinite values. Set the `extent` of uncensored data."""
    response = dataset.response = dataset.response.with_extent()
    if response.extent:
        is_finite = response.extent.is_finite
    else:
        dataset.reject_invalid_rows(response.lower > response.upper, "A lower bound is above its upper bound")
        is_finite = response.lower.max() < math.inf and response.upper.min() > -math.inf
    if not is_finite:
        dataset.reject_invalid_rows(
            np.isposinf(response.lower) | np.isneginf(response.upper),
            "Values are infinite",
            "Give a value beyond a limit as censored at that limit.",
        )


def _filter_rows(dataset: Dataset, mask: Numbers) -> Dataset:
    """Select the rows that `mask` marks, and record their indices in the input."""
    subset = dataset.take(mask)
    if subset.input_rows.indices is None:
        subset.input_rows = subset.input_rows._replace(indices=np.flatnonzero(mask), row_count=len(mask))
    return subset


def _is_scalar_or_none(value: Any) -> bool:
    return value is None or isinstance(value, int | float | np.number)


def _read_scalar_or_row_values(value: Any, label: str, data: Any, row_count: int) -> Floats | float:
    if _is_scalar_or_none(value):
        return math.nan if value is None else float(value)
    return _read_row_values(value, label, data, row_count)


def _read_row_values(source: Any, label: str, data: Any, row_count: int) -> Floats:
    """Copy a column that must have `row_count` values."""
    values = np.array(read_column(source, label, data), np.float64)
    if len(values) != row_count:
        raise DataError(f"{label} has {len(values):,} values, but the sample has {row_count:,}.")
    return values
