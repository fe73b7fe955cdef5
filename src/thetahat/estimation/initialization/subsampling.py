"""A weighted subsample that approximates a problem, on which starts are improved and searched at little cost."""

import numpy as np

from thetahat.core.arrays import Floats, as_readonly_floats
from thetahat.data import statistics_kernels
from thetahat.data.blocks import CensoringType, ObservationBlock
from thetahat.estimation.problem import Problem
from thetahat.models.model import Model

MIN_ROWS_FOR_WARM_START = 30_000  # Where no search will follow, fewer rows do not repay a subsample.
_MIN_DRAWN_ROWS = 3000
_MIN_DRAWN_ROWS_WITH_COVARIATES = 1000
_DRAWN_ROWS_PER_PARAMETER = 20
# Numbers of quantile strata. A user's density may have finer features than a built-in's.
_BUILT_IN_STRATA, _USER_DEFINED_STRATA, _FINE_STRATA = 40, 300, 500


def compute_warm_start(subsample: Problem | None, theta: Floats) -> Floats:
    """The subsample's maximum above `theta`, from which all the data need about three iterations."""
    if subsample is None:
        return theta
    (run,) = subsample.maximize(theta)
    return run.theta[None] if run.converged else theta


def subsample_problem(problem: Problem, fine: bool = False) -> Problem | None:
    """None unless the subsample is much smaller. A `fine` one can rank maxima whose log-likelihoods are close."""
    if coreset := problem.dataset.get_coreset():
        assert coreset.weights is not None
        return problem.with_subsample(problem.blocks, coreset.weights.max(), coreset)
    row_count = sum(len(block.values) for block in problem.blocks)
    has_row_truncation = sum(len(block.values) for block in problem.blocks if block.is_truncation) > 1
    if problem.dataset.covariates is not None:  # No order of the rows suits every covariate.
        # Truncation bounds that are drawn apart from their rows would bias the coefficients.
        return None if has_row_truncation else _draw_systematic_subsample(problem, row_count)
    return _build_stratified_subsample(problem, row_count, has_row_truncation, fine)


def _draw_systematic_subsample(problem: Problem, row_count: int) -> Problem | None:
    min_count = max(_MIN_DRAWN_ROWS_WITH_COVARIATES, _DRAWN_ROWS_PER_PARAMETER * len(problem.model.params))
    drawn_count = max(min_count, row_count // 300)
    if row_count <= 2.5 * drawn_count:
        return None
    blocks = [_draw_rows(block, drawn_count) for block in problem.blocks]
    return problem.with_subsample(blocks, row_count / drawn_count, problem.dataset)


def _build_stratified_subsample(
    problem: Problem, row_count: int, has_row_truncation: bool, fine: bool
) -> Problem | None:
    model = problem.model
    if fine or model.has_local_features:
        stratum_count = _FINE_STRATA
    else:
        stratum_count = _USER_DEFINED_STRATA if model.is_user_defined else _BUILT_IN_STRATA
    has_sufficient_statistics = not problem.objective.row_count
    if row_count < 300 + 5 * stratum_count or has_sufficient_statistics:
        return None
    # Sorting costs several passes, so rows are drawn first, unless that could lose a feature.
    drawn_count = max(_MIN_DRAWN_ROWS, row_count // 100) * (5 if has_row_truncation else 1)
    if model.has_local_features or row_count <= 3 * drawn_count:
        drawn_count = row_count
    blocks = [_draw_rows(block, drawn_count) for block in problem.blocks]
    if not (problem.is_unimodal and drawn_count < row_count):  # One run would not repay the sorting.
        # A tail probability is smoother than its density, and costs more.
        tail_count = _FINE_STRATA if stratum_count == _FINE_STRATA else _BUILT_IN_STRATA
        blocks = [
            _stratify(model, block, stratum_count if block.censoring_type is CensoringType.EXACT else tail_count)
            for block in blocks
        ]
    stride = max(_compute_stride(block, drawn_count) for block in problem.blocks)
    return problem.with_subsample(blocks, stride, problem.dataset)


def compute_positions(model: Model, block: ObservationBlock) -> Floats:
    """Each row's value, censoring bound or interval midpoint, on the scale of `model.position_scale`."""
    scale = model.position_scale
    positions = scale.link(np.asarray(block.values, np.float64))
    return np.asarray(positions if block.upper is None else positions / 2 + scale.link(block.upper) / 2)


def _compute_stride(block: ObservationBlock, drawn_count: int) -> int:
    return (1 + (len(block.values) - 1) // drawn_count) | 1  # Odd, in case the rows alternate between two kinds.


def _draw_rows(block: ObservationBlock, drawn_count: int) -> ObservationBlock:
    """Evenly spaced rows, reweighted to the block's total."""
    if len(block.values) <= drawn_count:
        return block
    drawn = block.take(slice(None, None, _compute_stride(block, drawn_count)))
    drawn.weights = drawn.row_weights * (block.n / drawn.n)
    if block.has_only_values:
        # The extremes keep the subsample's estimates feasible for all the data.
        drawn.values = np.append(drawn.values, [block.extent.min, block.extent.max])
        drawn.weights = np.append(drawn.weights, [1, 1])
    return drawn


def _stratify(model: Model, block: ObservationBlock, stratum_count: int) -> ObservationBlock:
    """The middle row of each quantile stratum, with the stratum's weight. Its error is far below a random draw's."""
    if block.has_only_values and block.weights is None:
        block = block.take(slice(None))
        block.values = np.sort(block.values)
    else:
        block = block.take(compute_positions(model, block).argsort())
    starts_stratum = np.zeros(len(block.values), bool)
    if _BUILT_IN_STRATA < stratum_count < len(block.values):  # A cluster between wide gaps may be a component.
        gap_count = stratum_count // 2
        widest_gaps = np.argpartition(-np.diff(compute_positions(model, block)), gap_count)[:gap_count]
        starts_stratum[1 + widest_gaps] = True
    weights = as_readonly_floats(block.row_weights)
    middle_rows, stratum_weights = statistics_kernels.compute_quantile_strata(weights, stratum_count, starts_stratum)
    strata = block.take(middle_rows)
    strata.weights = stratum_weights
    return strata
