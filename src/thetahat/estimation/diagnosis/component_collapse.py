"""Detect spurious maxima of a mixture, where a component has collapsed on to tied values or on to a chance cluster.

docs/mixtures.md states these rules.
"""

import math

import numpy as np

from thetahat.estimation.diagnosis.component_measures import (
    MIN_WEIGHT_IN_ROWS,
    NEGLIGIBLE_FRACTION,
    Allocation,
    Points,
)
from thetahat.estimation.diagnosis.termination import TerminationReason, classify_run
from thetahat.estimation.problem import Problem
from thetahat.estimation.run import Run

_ROWS_PER_PARAMETER = 5  # With this many rows for each parameter and the weight, a component is not small.
_MAX_CHANCE_CLUSTERS = 0.05  # The expected number, in a sample from the other components, that a real one stays under.
# Widths relative to another component.
_NARROW_WIDTH = 0.1
_TIED_WIDTH = 1e-6
_TIED_WIDTH_WITHIN_OTHER = 1e-4  # Among other values, these are more likely one value that was recorded inexactly.
_MIN_TAIL_ROWS = 0.05  # If another component expects fewer rows beyond a cluster, the cluster lies apart from it.


def has_collapsed_component(problem: Problem, run: Run) -> bool:
    """The check takes a pass over the rows, so its result is cached on the run."""
    if run.has_collapsed is None:
        run.has_collapsed = _detect_collapse(problem, run)
    return run.has_collapsed


def _detect_collapse(problem: Problem, run: Run) -> bool:
    """A discrete component cannot collapse: its probabilities are bounded, and a point mass is a limiting model."""
    model = problem.model
    if model.support.is_discrete:
        return False
    allocation = Allocation(problem, run.theta)
    for index, family in enumerate(model.components):
        names = {f"{name}_{index + 1}" for name in family.params}
        free_count = sum(name.partition(".")[0] in names for name in problem.free_names)  # Coefficients too.
        if free_count > 1 and _is_collapsed(problem, run, allocation, index, free_count):
            return True
        may_have_pole = not run.converged and (family.lower_end or family.upper_end)
        if may_have_pole and allocation.exact_points and allocation.is_at_support_end(index, allocation.exact_points):
            return True
    return False


def _is_collapsed(problem: Problem, run: Run, allocation: Allocation, index: int, free_count: int) -> bool:
    rows, min_rows = allocation.row_counts[index], _ROWS_PER_PARAMETER * (free_count + 1)
    if not rows > MIN_WEIGHT_IN_ROWS:  # The component has vanished, which is not a collapse.
        return False
    exact_points, interval_points = allocation.exact_points, allocation.interval_points
    exact_rows = exact_points.counts[index].sum() if exact_points else 0.0

    def is_chance(free_row_fraction: float = max(1 - (free_count - 1) / rows, 0)) -> bool:
        return _is_chance_cluster(allocation.compute_gain(index) * free_row_fraction, problem.objective.n, free_count)

    if exact_points and rows < free_count + 0.5 and (exact_rows < free_count - 0.5 or is_chance()):
        return True
    # With no exact row, or with one at a verified maximum, censored rows determine the width.
    if exact_points and exact_rows >= (1.5 if run.converged else 0.5):
        value_count = 1 / ((exact_points.counts[index] / exact_rows) ** 2).sum()  # Kish's effective number.
        if value_count < 1 + NEGLIGIBLE_FRACTION:
            return True
        # With covariates, many distinct values may still lie exactly on one curve.
        if min(value_count, rows) >= min_rows and exact_points.covariates is None:
            return False
        return _is_too_narrow(allocation, index, exact_points, rows < min_rows, rows < min_rows and is_chance())
    if interval_points is None:
        return False
    # Inside one or two bins the likelihood is flat. A real component there is left to be reported as diverging.
    is_maximum = classify_run(problem, run) is TerminationReason.CONVERGED
    if not is_maximum and allocation.count_dividing_bounds(index) < free_count:
        return is_chance(1.0)
    is_binned = interval_points.counts[index].sum() > rows / 2
    return (
        is_binned and rows < min_rows and is_chance() and _is_too_narrow(allocation, index, interval_points, True, True)
    )


def _is_chance_cluster(free_gain: float, n: float, free_count: int) -> bool:
    """Whether the other components alone would be expected to produce a cluster with such a gain.

    Any p - 1 of the n rows place a component with p parameters. The probability that m - p + 1 more rows lie within a
    width w of them is proportional to w^(m - p + 1), while the gain G grows as -m log w. So the expected number of such
    clusters is about n^(p - 1) exp(-G (m - p + 1) / m), whose exponent is `free_gain`.
    """
    return not free_gain > (free_count - 1) * math.log(n) - math.log(_MAX_CHANCE_CLUSTERS)


def _is_too_narrow(allocation: Allocation, index: int, points: Points, is_small: bool, is_chance: bool) -> bool:
    """Whether the component is narrow beside any other, by the standard that its size and its gain call for."""
    for other in np.flatnonzero(points.counts.sum(axis=1) >= 0.5).tolist():
        if other != index:
            width, tail_rows = allocation.compare_components(index, other, points)
            tied_width = _TIED_WIDTH_WITHIN_OTHER if is_small and tail_rows > _MIN_TAIL_ROWS else _TIED_WIDTH
            if width < (_NARROW_WIDTH if is_chance else tied_width):
                return True
    return False
