"""The likelihood-ratio test of a null model against an alternative that contains it."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from thetahat.core.errors import DataError, ModelError
from thetahat.data.checksums import CHECKSUM_MODULUS, compute_multiset_checksum
from thetahat.data.dataset import Dataset
from thetahat.estimation.solution import Solution
from thetahat.inference.hypothesis import nesting
from thetahat.inference.records import RatioTest

_NEGATIVE_STATISTIC_TOLERANCE = 2e-3  # Allows for the error of the two maximisations.
_ZERO_STATISTIC_TOLERANCE = 1e-6  # With a null on a boundary, the statistic has a point mass at zero.


class _RowChecksums(NamedTuple):
    """Independent of the order of the rows, and of how they are partitioned."""

    observations: int  # Of the responses, truncation bounds and trials, as a multiset.
    input_indices: int  # Of the set of input rows that were retained.


def run_likelihood_ratio_test(
    smaller: tuple[Solution, Dataset, Mapping[str, float]], larger: tuple[Solution, Dataset, Mapping[str, float]]
) -> RatioTest:
    """Test the `smaller` fit against the `larger`. Each is a solution, its dataset and its fixed values."""
    null = nesting.FittedModel(*smaller)
    alternative = nesting.FittedModel(*larger)
    has_covariates = null.dataset.covariates is not None or alternative.dataset.covariates is not None
    _require_same_data(null.dataset, alternative.dataset, has_covariates)
    df = len(alternative.solution.se) - len(null.solution.se)
    if df <= 0:
        raise ModelError(
            f"The smaller model comes first and must have fewer free parameters, but it has {len(null.solution.se)} "
            f"against {len(alternative.solution.se)}. To rank models that are not nested, use compare."
        )
    statistic = 2 * (alternative.solution.loglik - null.solution.loglik)
    if has_covariates:
        nesting.require_nested_predictors(null, alternative)
        # It remains to check that the response families are nested.
        null, alternative = nesting.reduce_to_response(null), nesting.reduce_to_response(alternative)
    is_on_boundary = nesting.classify_nesting(null, alternative) is nesting.Nesting.BOUNDARY
    if statistic < -_NEGATIVE_STATISTIC_TOLERANCE:
        raise ModelError("The larger model's maximum is below the smaller's, so the test does not apply.")
    endpoint_count = _count_support_endpoints(alternative.solution) - _count_support_endpoints(null.solution)
    return _build_ratio_test(max(statistic, 0.0), df, endpoint_count, is_on_boundary)


def _build_ratio_test(statistic: float, df: int, endpoint_count: int, is_on_boundary: bool) -> RatioTest:
    """Refer `statistic` to its asymptotic null distribution. `endpoint_count` of the `df` are ends of the support."""
    from scipy.special import chdtrc

    notes = []
    if endpoint_count > 0:
        # An estimated end of the support contributes twice an exponential variable: two degrees of freedom.
        df += endpoint_count
        notes.append("An end of the support is tested, which counts as two degrees of freedom.")
    pvalue = float(chdtrc(df, statistic))
    if is_on_boundary:
        reduced_df_pvalue = float(chdtrc(df - 1, statistic)) if df > 1 else 0.0
        pvalue = 1.0 if statistic < _ZERO_STATISTIC_TOLERANCE else (pvalue + reduced_df_pvalue) / 2
        note = (
            "The null is on a boundary, so the p-value is from an equal mixture of chi-square distributions with "
            f"{df - 1} and {df} degrees of freedom."
        )
        if df > 1:
            note += " That is conservative if it is on several boundaries."
        notes.append(note)
    return RatioTest(statistic, df, pvalue, tuple(notes))


def _count_support_endpoints(solution: Solution) -> int:
    """The number of parameters that are an end of the support and are estimated at a data value."""
    structure = solution.model.structure
    endpoint_names = structure.support_names
    if not solution.model.support_constraints:
        endpoint_names = endpoint_names.intersection(structure.nonsmooth_names)
    return sum(math.isnan(solution.se.get(name, 0)) for name in endpoint_names)


def _require_same_data(null_data: Dataset, alternative_data: Dataset, has_covariates: bool) -> None:
    include_trials = null_data.response.trials is not None and alternative_data.response.trials is not None
    null_checksums = _compute_checksums(null_data, include_trials)
    alternative_checksums = _compute_checksums(alternative_data, include_trials)
    has_same_rows = (
        null_data.n == alternative_data.n and null_checksums.observations == alternative_checksums.observations
    )
    has_different_dropped_rows = (
        null_data.input_rows.dropped_count + alternative_data.input_rows.dropped_count > 0
        and null_data.input_row_count == alternative_data.input_row_count
        and null_checksums.input_indices != alternative_checksums.input_indices
    )
    # Without covariates, only the values matter, and not which input rows they came from.
    if (has_covariates or not has_same_rows) and has_different_dropped_rows:
        raise DataError(
            f"missing='drop' removed different rows from the two fits "
            f"({null_data.input_rows.dropped_count:,} from the smaller model and "
            f"{alternative_data.input_rows.dropped_count:,} from the larger), so their likelihoods cannot be compared. "
            "Remove the rows that are missing any variable of either model, and fit both again."
        )
    if not has_same_rows:
        raise DataError("The two fits are of different data, so their likelihoods cannot be compared.")


def _compute_checksums(dataset: Dataset, include_trials: bool) -> _RowChecksums:
    partition_checksums = dataset.map_partitions(_compute_partition_checksums, include_trials)
    return _RowChecksums(*(sum(checksums) % CHECKSUM_MODULUS for checksums in zip(*partition_checksums, strict=True)))


def _compute_partition_checksums(partition: Dataset, include_trials: bool) -> _RowChecksums:
    response = partition.response
    trials = response.trials if include_trials and response.trials is not None else 0.0
    columns = (response.lower, response.upper, response.truncation_lower, response.truncation_upper, trials)
    input_indices = (
        np.arange(partition.row_count) if partition.input_rows.indices is None else partition.input_rows.indices
    )
    return _RowChecksums(
        compute_multiset_checksum(columns, partition.weights),
        compute_multiset_checksum([partition.input_rows.offset + input_indices]),
    )
