"""The log-likelihood of data in Dask partitions.

A first pass validates the rows and builds a coreset, which is the in-memory Dataset that the search starts from.
Each later evaluation sums the derivatives over the partitions, unless they reduce to sufficient statistics.
"""

import bisect
import contextlib
import itertools
import math
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import dask
import numpy as np

from thetahat.core.arrays import Floats, Numbers
from thetahat.core.errors import DataError, ModelError, RowError
from thetahat.core.messages import Argument
from thetahat.data import coresets, partitions, support_checks
from thetahat.data.blocks import ObservationBlock, split_blocks
from thetahat.data.dataset import Dataset
from thetahat.data.design import predictors
from thetahat.data.validation import Censored, ResponseSpec, WeightKind, classify_weights, infer_weight_type
from thetahat.family import kernels
from thetahat.models.model import Model
from thetahat.optimize.objective import Objective

if TYPE_CHECKING:  # formulaic is slow to import.
    from thetahat.data.design.formulas import FactorLevels, Formulas

T = TypeVar("T")

_MERGE_FAN_IN = 16
_MAX_FREQUENCY_TABLE_ROWS = 2000  # A larger table stays on its worker.
_MIN_PARTITION_CORESET_ROWS = 16
_CORESET_OVERSAMPLING = 4  # The partitions' coresets together have this many times the rows of the merged one.
_RETAINED_TAIL_ROW_COUNT = 50  # A few outlying rows may form a component, so the coreset keeps them all.
_FINGERPRINT_TOLERANCE = 1e-9  # Relative. Reordering a partition's rows changes the rounding of their sum.
# In rows of a compiled loop, of about 5 ns each. A Dask task, with its validation of the rows, takes milliseconds.
_PYTHON_CALL_COST = 1e3
_TASK_COST = 1e6


class _Fingerprint(NamedTuple):
    """Detects that a partition has changed between passes, whatever the order of its rows."""

    input_row_count: int = 0
    row_count: int = 0  # Without the rows that are missing or have weight 0.
    response_sum: float = 0.0


class _Summary(NamedTuple):
    """The result of the first pass over one or more consecutive partitions."""

    coreset: Dataset | None  # None if the partitions are empty.
    fingerprints: list[_Fingerprint]
    reduced_objectives: list[Objective] | None  # None unless every partition reduces to sufficient statistics.
    r_factor: Floats | None
    coefficient_names: dict[str, list[str]]
    weight_kind: WeightKind = WeightKind.BINARY


class _DelayedRows(NamedTuple):
    """Consecutive rows of a dataset."""

    start: int  # The number of rows that precede them.
    dataset: Any  # A delayed Dataset.


class PartitionedTable:
    """The delayed partitions of Dask data, and the specification that reads each into a Dataset."""

    def __init__(self, response_spec: ResponseSpec, data: Any, formulas: "Formulas | None" = None) -> None:
        covariate_names = formulas.columns if formulas else ()
        self._response_spec, self._tables = partitions.split_partitions(response_spec, data, covariate_names)
        self._formulas = formulas
        self._keeps_trials = True
        self._fingerprints = np.empty((0, len(_Fingerprint._fields)))  # A row for each partition.
        self._reduced_objectives: dict[Model, list[Objective] | None] = {}
        self.n = 0.0
        self.row_count = 0

    def __getstate__(self) -> dict[str, Any]:
        """Dask tasks and pickled fits carry only what is needed to read and verify a partition."""
        return vars(self) | {"_tables": None, "_reduced_objectives": {}}

    @property
    def partition_count(self) -> int:
        return len(self._fingerprints)

    def summarize(self, model: Model | None, fixed_values: Mapping[str, float]) -> _Summary:
        """Run the first pass. The coreset of the result is a `PartitionedDataset` of this table."""
        # In a ranking, a family without trials still loses the rows whose trials are missing.
        self._keeps_trials = model is None or model.trials_name is not None
        # No partition can infer the weight type alone, so this pass accepts any weights and classifies them.
        weight_type = self._response_spec.weight_type
        self._response_spec = self._response_spec._replace(weight_type=weight_type or "sampling")
        if self._formulas:
            if any(factor.has_stateful_transform for factor in self._formulas.factors):
                raise ModelError("center, scale, poly and bs cannot be distributed. Write the arithmetic out, in I().")
            self._formulas.record_levels(dask.compute(*self._build_tasks(PartitionedTable._find_levels)))
        coreset_row_count = max(
            _MIN_PARTITION_CORESET_ROWS, _CORESET_OVERSAMPLING * coresets.CORESET_ROW_COUNT // len(self._tables)
        )
        tasks = self._build_tasks(PartitionedTable._summarize_partition, model, fixed_values, coreset_row_count)
        merge = dask.delayed(_merge_summaries)
        tail_row_count = _get_tail_row_count(model)
        while len(tasks) > 1:
            starts = range(0, len(tasks), _MERGE_FAN_IN)
            tasks = [merge(tail_row_count, *tasks[start : start + _MERGE_FAN_IN]) for start in starts]
        summary: _Summary = merge(tail_row_count, tasks[0]).compute()
        if summary.coreset is None or not summary.coreset.row_count:
            raise DataError("No rows are left to fit: the table is empty, or each row is missing or has weight 0.")
        weight_type = weight_type or infer_weight_type(summary.weight_kind)
        self._response_spec = self._response_spec._replace(weight_type=weight_type)
        self._fingerprints = np.array(summary.fingerprints, np.float64)
        self.n = summary.coreset.n
        self.row_count = sum(fingerprint.row_count for fingerprint in summary.fingerprints)
        if model and not self._formulas:
            self._reduced_objectives[model] = summary.reduced_objectives
        input_row_count = sum(fingerprint.input_row_count for fingerprint in summary.fingerprints)
        dataset = PartitionedDataset(
            summary.coreset.response,
            summary.coreset.weights,
            summary.coreset.covariates,
            has_sampling_weights=self._response_spec.weights is not None and weight_type == "sampling",
            input_rows=summary.coreset.input_rows._replace(row_count=input_row_count),
            columns=summary.coreset.columns,
            table=self,
        )
        return summary._replace(coreset=dataset)

    def build_objective(self, model: Model) -> Objective:
        """Build the log-likelihood of `model`, summed over all partitions."""
        if model not in self._reduced_objectives and _may_have_sufficient_statistics(model):
            self._reduced_objectives[model] = _collect_if_all(self.map_partitions(_build_reduced_objective, model))
        return _PartitionedObjective(self, model, self._reduced_objectives.get(model))

    def map_partitions(self, function: Callable[..., T], *arguments: Any) -> list[T]:
        """Return `function(dataset, *arguments)` for each partition that has rows, in order."""
        results = dask.compute(*self._build_tasks(PartitionedTable._apply_to_partition, function, *arguments))
        return list(itertools.compress(results, self._get_row_counts()))

    @staticmethod
    def map_partition_pairs(function: Callable[..., T], first: Dataset, second: Dataset) -> list[T]:
        """Return `function(first_rows, second_rows)` for each range of rows that lies in one partition of each."""
        partition_lists = [_list_delayed_rows(first), _list_delayed_rows(second)]
        starts = sorted({partition.start for partition_list in partition_lists for partition in partition_list})
        task = _build_delayed_function(_apply_to_slices, function)
        tasks = []
        for start, stop in itertools.pairwise([*starts, first.total_row_count]):
            slices = []
            for partition_list in partition_lists:
                index = bisect.bisect_right(partition_list, start, key=lambda partition: partition.start) - 1
                partition = partition_list[index]
                slices.append((partition.dataset, slice(start - partition.start, stop - partition.start)))
            tasks.append(task(*slices))
        return list(dask.compute(*tasks))

    def list_delayed_rows(self) -> list[_DelayedRows]:
        """Return the partitions that have rows."""
        row_counts = self._get_row_counts()
        starts = itertools.accumulate(row_counts, initial=0)
        datasets = self._build_tasks(PartitionedTable._reread_partition)
        return list(itertools.compress(map(_DelayedRows, starts, datasets), row_counts))

    def _get_row_counts(self) -> list[int]:
        return [int(_Fingerprint(*fingerprint).row_count) for fingerprint in self._fingerprints]

    def _build_tasks(self, method: Callable[..., Any], *arguments: Any) -> list[Any]:
        """Return a delayed `method(self, table, partition_index, *arguments)` for each partition."""
        if self._tables is None:
            raise ModelError(
                "A pickled or copied fit does not keep its Dask data. Fit again, or for intervals use method='wald'."
            )
        task = _build_delayed_function(method, self, trailing_arguments=arguments)
        return [task(table, partition_index) for partition_index, table in enumerate(self._tables)]

    # The remaining methods run on workers.

    def _is_empty(self, table: Any) -> bool:
        return not len(table[self._response_spec.sources[0]])

    def _read_partition(
        self, table: Any, partition_index: int, model: Model | None = None, fixed_values: Any = None
    ) -> tuple[Dataset | None, dict[str, list[str]]]:
        """Return the dataset (None for an empty table) and its coefficient names. Check the support of any `model`."""
        if self._is_empty(table):
            return None, {}
        coefficient_names: dict[str, list[str]] = {}
        with _locate_row_errors(partition_index):
            covariate_table, is_covariate_missing = (
                self._formulas.read_covariates(table) if self._formulas else ({}, False)
            )
            dataset = self._response_spec.read_rows(table, is_covariate_missing)
            if not self._keeps_trials:
                dataset = dataset.without_trials()
            if dataset.row_count and self._formulas:
                dataset.covariates, coefficient_names = self._formulas.build_design_matrix(covariate_table, dataset)
            if dataset.row_count and model:
                support_checks.require_in_support(dataset, model, fixed_values)
        return dataset, coefficient_names

    def _find_levels(self, table: Any, partition_index: int) -> "dict[str, FactorLevels]":
        """Invalid rows raise no error here, because the next pass reports them with their partition."""
        assert self._formulas is not None
        if self._is_empty(table):
            return {}
        covariate_table, is_covariate_missing = self._formulas.read_covariates(table)
        response_spec = self._response_spec._replace(missing="drop")
        dataset = response_spec.read_rows(table, is_covariate_missing, mark_invalid=True)
        return self._formulas.find_levels(covariate_table, dataset)

    def _summarize_partition(
        self, table: Any, partition_index: int, model: Model | None, fixed_values: Any, coreset_row_count: int
    ) -> _Summary:
        dataset, coefficient_names = self._read_partition(table, partition_index, model, fixed_values)
        fingerprints = [_compute_fingerprint(dataset)]
        if dataset is None:
            return _Summary(None, fingerprints, [], None, {})
        if not dataset.row_count:  # An empty coreset carries the count of dropped rows.
            return _Summary(replace(dataset.take(slice(0)), weights=np.empty(0)), fingerprints, [], None, {})
        reduced_objectives = r_factor = None
        if dataset.covariates is not None:
            r_factor = predictors.compute_r_factor(dataset.covariates, dataset.weights)
        elif model and _may_have_sufficient_statistics(model):
            reduced_objectives = _collect_if_all([_build_reduced_objective(dataset, model)])
        coreset = coresets.build_coreset(dataset, coreset_row_count, _get_tail_row_count(model))
        weight_kind = classify_weights(dataset.weights)
        return _Summary(coreset, fingerprints, reduced_objectives, r_factor, coefficient_names, weight_kind)

    def _reread_partition(self, table: Any, partition_index: int) -> Dataset | None:
        """Read a partition after the first pass, and check that it has not changed. Return None if it has no rows."""
        dataset, _ = self._read_partition(table, partition_index)
        expected = self._fingerprints[partition_index]
        if not np.allclose(_compute_fingerprint(dataset), expected, rtol=_FINGERPRINT_TOLERANCE, atol=0):
            raise DataError("The Dask data differ from one pass to the next. Seed what is random, or persist them.")
        if dataset is None or not dataset.row_count:
            return None
        preceding_totals = _Fingerprint(*self._fingerprints[:partition_index].sum(axis=0))
        dataset.input_rows = dataset.input_rows._replace(offset=int(preceding_totals.input_row_count))
        return dataset

    def _apply_to_partition(
        self, table: Any, partition_index: int, function: Callable[..., T], *arguments: Any
    ) -> T | None:
        dataset = self._reread_partition(table, partition_index)
        with _locate_row_errors(partition_index):
            return None if dataset is None else function(dataset, *arguments)


@dataclass(eq=False, slots=True, kw_only=True)
class PartitionedDataset(Dataset):
    """Data in Dask partitions. The rows in memory are their coreset."""

    table: PartitionedTable

    is_in_memory = False

    @property
    def total_row_count(self) -> int:
        return self.table.row_count

    def require_rows(self, purpose: str) -> None:
        raise ModelError(f"{purpose} needs every row at once, and cannot be distributed. Fit a sample in memory.")

    def get_coreset(self) -> Dataset:
        return Dataset(**{field.name: getattr(self, field.name) for field in fields(Dataset)})

    def build_objective(self, model: Model, blocks: list[ObservationBlock], free_names: tuple[str, ...]) -> Objective:
        return self.table.build_objective(model)

    def map_partitions(self, function: Callable[..., T], *arguments: Any) -> list[T]:
        return self.table.map_partitions(function, *arguments)

    def map_partition_pairs(self, function: Callable[[Dataset, Dataset], T], other: Dataset) -> list[T]:
        return self.table.map_partition_pairs(function, self, other)

    def map_paired_partitions(self, function: Callable[[Dataset, Dataset], T], first: Dataset) -> list[T]:
        return self.table.map_partition_pairs(function, first, self)


class _BoundFunction:
    """A function with leading and trailing arguments bound. Dask does not traverse it, as it would a partial."""

    def __init__(self, function: Callable[..., Any], first_argument: Any, trailing_arguments: tuple[Any, ...]) -> None:
        self._function = function
        self._first_argument = first_argument
        self._trailing_arguments = trailing_arguments

    def __call__(self, *arguments: Any) -> Any:
        with np.errstate(all="ignore"):  # A worker does not inherit the caller's settings.
            return self._function(self._first_argument, *arguments, *self._trailing_arguments)


class _PartitionedObjective(Objective):
    """The sum of the partitions' log-likelihoods. With `reduced_objectives` it needs no pass over the data."""

    def __init__(self, source: PartitionedTable, model: Model, reduced_objectives: list[Objective] | None) -> None:
        self._source = source
        self._model = model
        self._reduced_objectives = reduced_objectives
        self.n = source.n
        self.row_count = 0 if reduced_objectives else math.ceil(source.n)

    @property
    def evaluation_cost(self) -> float:
        if self._reduced_objectives:
            return sum(objective.evaluation_cost + _PYTHON_CALL_COST for objective in self._reduced_objectives)
        return self._source.row_count + _TASK_COST * self._source.partition_count

    def accumulate_derivatives(self, theta: Floats, active_mask: Numbers, out: Floats) -> None:
        active_theta = theta[active_mask]
        if not len(active_theta):
            return
        if self._reduced_objectives:
            derivatives = [objective.compute_derivatives(active_theta) for objective in self._reduced_objectives]
        else:
            derivatives = self._source.map_partitions(_compute_derivatives, self._model, active_theta)
        with np.errstate(all="ignore"):
            out[0, active_mask] += np.stack(derivatives, axis=-1).sum(axis=-1)


def read_partitioned_responses(response_spec: ResponseSpec, data: Any, formulas: "Formulas | None") -> Dataset:
    """Validate Dask data without a model, and return their coreset."""
    coreset = PartitionedTable(response_spec, data, formulas).summarize(None, {}).coreset
    assert coreset is not None
    return coreset


def read_partitions(response_spec: ResponseSpec, data: Any, model: Model, fixed_values: Mapping[str, float]) -> Dataset:
    """Validate Dask data for `model`, and return their coreset."""
    _require_distributable(model, fixed_values, response_spec)
    coreset = PartitionedTable(response_spec, data).summarize(model, fixed_values).coreset
    assert coreset is not None
    return coreset


def read_partitions_with_covariates(
    response_spec: ResponseSpec, data: Any, model: Model, fixed_values: Mapping[str, float], formulas: "Formulas"
) -> tuple[Dataset, dict[str, list[str]], Floats]:
    """Return the coreset, each parameter's coefficient names, and the R factor of the covariates of all rows."""
    _require_distributable(model, fixed_values, response_spec)
    summary = PartitionedTable(response_spec, data, formulas).summarize(model, fixed_values)
    assert summary.coreset is not None and summary.r_factor is not None
    return summary.coreset, summary.coefficient_names, summary.r_factor


def _require_distributable(model: Model, fixed_values: Mapping[str, float], response_spec: ResponseSpec) -> None:
    model.require_compiled("This fit cannot be distributed: Dask data need")
    is_censored = response_spec.event is not None or isinstance(response_spec.x, Censored)
    is_complete = not is_censored and response_spec.truncate is None
    free_nonsmooth_names = set(model.structure.nonsmooth_names) - set(fixed_values)
    for breakpoint in model.structure.breakpoints:
        # The coreset contains the minimum and the maximum, but not the median or every censoring time.
        if breakpoint.name in free_nonsmooth_names and (breakpoint.role == "kink" or not is_complete):
            raise ModelError(
                f"The estimate of {breakpoint.name} depends on the order of all the rows, and cannot be "
                "distributed. Fix it with ",
                Argument("fixed"),
                ", or fit the data in memory.",
            )


def _build_delayed_function(
    function: Callable[..., Any], first_argument: Any, trailing_arguments: tuple[Any, ...] = ()
) -> Any:
    name = f"{function.__name__.strip('_')}-{uuid.uuid4().hex}"  # A given name spares Dask from hashing the arguments.
    return dask.delayed(_BoundFunction(function, first_argument, trailing_arguments), name=name)


@contextlib.contextmanager
def _locate_row_errors(partition_index: int) -> Iterator[None]:
    try:
        yield
    except RowError as error:
        location = f"row {error.row} of partition {partition_index} (counting from 0, in that partition alone)"
        raise DataError(error.format_at(location)) from None


def _list_delayed_rows(dataset: Dataset) -> list[_DelayedRows]:
    if isinstance(dataset, PartitionedDataset):
        return dataset.table.list_delayed_rows()
    return [_DelayedRows(0, dask.delayed(dataset, name=f"dataset-{uuid.uuid4().hex}", traverse=False))]


def _apply_to_slices(function: Callable[..., T], *slices: tuple[Dataset, slice]) -> T:
    return function(*(dataset.take(rows) for dataset, rows in slices))


def _get_tail_row_count(model: Model | None) -> int:
    return _RETAINED_TAIL_ROW_COUNT if model and model.has_local_features else 0


def _merge_summaries(tail_row_count: int, *summaries: _Summary) -> _Summary:
    partition_coresets = [summary.coreset for summary in summaries if summary.coreset is not None]
    r_factors = [summary.r_factor for summary in summaries if summary.r_factor is not None]
    reduced_objectives = None
    if all(summary.reduced_objectives is not None for summary in summaries):
        reduced_objectives = [objective for summary in summaries for objective in summary.reduced_objectives or ()]
    return _Summary(
        coresets.merge_coresets(partition_coresets, tail_row_count),
        [fingerprint for summary in summaries for fingerprint in summary.fingerprints],
        reduced_objectives,
        predictors.combine_r_factors(r_factors) if r_factors else None,
        next((summary.coefficient_names for summary in summaries if summary.coefficient_names), {}),
        max(summary.weight_kind for summary in summaries),
    )


def _compute_fingerprint(dataset: Dataset | None) -> _Fingerprint:
    if dataset is None:
        return _Fingerprint()
    response = dataset.response
    response_sum = response.extent.total if response.extent else float(response.compute_midpoints(slice(None)).sum())
    return _Fingerprint(dataset.input_row_count, dataset.row_count, response_sum)


def _compute_derivatives(dataset: Dataset, model: Model, theta: Floats) -> Floats:
    return model.build_loglik(split_blocks(dataset, model.support), dataset.n).compute_derivatives(theta)


def _may_have_sufficient_statistics(model: Model) -> bool:
    """Whether exact rows reduce to a frequency table or to a fixed number of sums."""
    family = model.family
    if family is None:
        return False
    return family.support.is_discrete or not kernels.get_sum_kernels(family, family.log_pdf).column_count


def _build_reduced_objective(dataset: Dataset, model: Model) -> Objective | None:
    """Return the partition's log-likelihood if it is small enough to send to the client, and otherwise None."""
    objective = model.build_loglik(split_blocks(dataset, model.support), dataset.n)
    max_row_count = min(_MAX_FREQUENCY_TABLE_ROWS, dataset.row_count // 2) if model.support.is_discrete else 0
    return objective if objective.row_count <= max_row_count else None


def _collect_if_all(objectives: Sequence[Objective | None]) -> list[Objective] | None:
    """Return the objectives, or None if any is None."""
    available = [objective for objective in objectives if objective is not None]
    return available if len(available) == len(objectives) else None
