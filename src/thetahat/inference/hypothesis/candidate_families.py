"""Selection of the families to rank on a dataset, and the goodness-of-fit check of the best one."""

import itertools
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from thetahat.core.arrays import Floats
from thetahat.core.errors import DataError, Error
from thetahat.core.messages import Message, Snippet
from thetahat.data import support_checks
from thetahat.data.dataset import Dataset
from thetahat.estimation import pipeline
from thetahat.estimation.solution import Solution
from thetahat.family.catalogue import CATALOGUE
from thetahat.family.declaration import Family
from thetahat.inference.hypothesis import goodness_of_fit
from thetahat.inference.resampling import subsamples
from thetahat.models.family_model import build_family_model
from thetahat.models.model import Model

# Non-negative integers are counts if none exceeds the first, or if distinct values have the second in rows on average.
_MAX_SMALL_COUNT = 20
_MIN_ROWS_PER_DISTINCT_COUNT = 2

# The user did not request the lack-of-fit test, so its cost is bounded.
_MAX_TESTED_OBSERVATIONS = 5000
_REPLICATE_COUNT = 199
_SIGNIFICANCE_LEVEL = 0.02


class _CountSummary(NamedTuple):
    """The finite values and bounds of a partition, if all are non-negative integers."""

    distinct_values: Floats
    has_exact_rows: bool


def list_candidate_models(dataset: Dataset, discrete: bool | None) -> tuple[list[Model], list[str]]:
    """The built-in families whose support contains the data, and notes. If `discrete` is None, it is inferred."""
    notes: list[str] = []
    if discrete is None:
        discrete, notes = _infer_discreteness(dataset)
    families = [
        family
        for family in CATALOGUE.values()
        if family.support.is_discrete == discrete
        and not family.support.is_circular  # The data cannot show that they are angles.
        and (dataset.response.trials is not None or not family.trials_name)
    ]
    is_supported = np.all(dataset.map_partitions(_mark_supported_families, families), axis=0)
    if not is_supported.any():
        dataset.map_partitions(_require_in_support, families[-1])  # Raises an error that names the row.
    return [build_family_model(family) for family in itertools.compress(families, is_supported)], notes


def _require_in_support(partition: Dataset, family: Family) -> None:
    support_checks.require_in_support(partition if family.trials_name else partition.without_trials(), family, {})


def _mark_supported_families(partition: Dataset, families: Sequence[Family]) -> list[bool]:
    def is_supported(family: Family) -> bool:
        try:
            _require_in_support(partition, family)
        except DataError:
            return False
        return True

    return [is_supported(family) for family in families]


def _summarize_counts(partition: Dataset) -> _CountSummary | None:
    """None if any finite value or bound is negative or fractional."""
    is_exact = partition.response.lower == partition.response.upper
    values = np.concatenate([partition.response.lower, partition.response.upper[~is_exact]])
    values = values[np.isfinite(values)]
    if (values < 0).any() or (values % 1).any():
        return None
    return _CountSummary(np.unique(values), bool(is_exact.any()))


def _infer_discreteness(dataset: Dataset) -> tuple[bool, list[str]]:
    """Whether the values are counts, and a note if they are integers that could be either counts or measurements."""
    results = dataset.map_partitions(_summarize_counts)
    summaries = [summary for summary in results if summary is not None]
    if len(summaries) < len(results) or not any(summary.has_exact_rows for summary in summaries):
        return False, []
    if dataset.response.trials is not None:
        return True, []
    values = np.unique(np.concatenate([summary.distinct_values for summary in summaries]))
    is_discrete = bool(values[-1] <= _MAX_SMALL_COUNT or _MIN_ROWS_PER_DISTINCT_COUNT * len(values) <= dataset.n)
    note = f"These whole numbers were taken as {'counts' if is_discrete else 'measurements'}. If they are not, pass "
    return is_discrete, [Message(note, Snippet(f"discrete={not is_discrete}"), ".")]


def list_lack_of_fit_notes(solution: Solution, dataset: Dataset, fixed: Mapping[str, float]) -> list[str]:
    """A note if a goodness-of-fit test rejects the fit or cannot be run. A large dataset is subsampled first."""
    untested_note = f"Whether {solution.model.name} fits well was not tested."
    if not dataset.is_in_memory:
        return [f"{untested_note} A goodness-of-fit test cannot be distributed. Fit a sample in memory, and use gof."]
    try:
        if dataset.n > _MAX_TESTED_OBSERVATIONS:
            dataset = subsamples.draw_subsample(dataset, _MAX_TESTED_OBSERVATIONS, entropy=0)
            solution = pipeline.fit_model(solution.model, dataset, fixed, {})
        tests, _ = goodness_of_fit.run_goodness_of_fit_tests(solution, dataset, fixed, _REPLICATE_COUNT, entropy=0)
    except Error as error:
        return [Message(untested_note, " ", error.message)]
    # The last test is Anderson-Darling where that is finite, or chi-square for counts.
    test_name, test = list(tests.items())[-1]
    if test.pvalue > _SIGNIFICANCE_LEVEL:
        return []
    return [
        f"Even the best family, {solution.model.name}, fits badly: p = {test.pvalue:.3f} in its {test_name} "
        "goodness-of-fit test."
    ]
