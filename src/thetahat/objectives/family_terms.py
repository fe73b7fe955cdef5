"""Choose the term that evaluates one family on one observation block."""

import numpy as np

from thetahat.compiler.abi import count_packed_derivatives
from thetahat.core.arrays import Floats, Numbers
from thetahat.core.errors import ModelError
from thetahat.data.blocks import CensoringType, ObservationBlock
from thetahat.distributions import probabilities
from thetahat.family import kernels
from thetahat.family.declaration import Family, remove_ridge
from thetahat.objectives.finite_difference import FiniteDifferenceObjective
from thetahat.objectives.grouped_terms import GroupedIntervalTerm, GroupedSummedTerm
from thetahat.objectives.interpolated_tails import MIN_ROWS_FOR_PANELS, InterpolatedTailTerm
from thetahat.objectives.probability_terms import IntervalTerm
from thetahat.objectives.row_terms import FormulaRowTerms, IntervalRowTerms, RowTerms
from thetahat.objectives.summed_terms import SummedTerm
from thetahat.objectives.term import Term

_QUADRATURE_NOISE_FACTOR = 100  # The rounding error of quadrature, relative to that of a formula.


def build_summed_term(family: Family, block: ObservationBlock) -> Term:
    """The weighted sum of the log-likelihoods of the rows of `block`, which all have the same parameters."""
    formula = _select_formula(family, block)
    if _can_interpolate(family, block) and (formula is None or kernels.get_sum_kernels(family, formula).is_scalar_loop):
        block = block.compress_duplicates()
        is_upper_tail = block.censoring_type is CensoringType.RIGHT_CENSORED
        return InterpolatedTailTerm(family, block.values, get_signed_weights(block), is_upper_tail)
    if formula is None:
        return _build_interval_term(family, block)
    sum_kernels = kernels.get_sum_kernels(family, formula)
    weights = get_signed_weights(block) if block.is_truncation else block.weights
    inputs = kernels.list_inputs(family, block.values, block.trials)
    if block.group_offsets is not None:
        return GroupedSummedTerm(sum_kernels, block.group_offsets, inputs, weights)
    return SummedTerm(sum_kernels, inputs, block.centering_constants, weights)


def build_row_terms(family: Family, block: ObservationBlock, varying_names: tuple[str, ...]) -> RowTerms:
    """The log-likelihood of each row of `block`, where the parameters in `varying_names` differ by row."""
    require_differentiable_probabilities(family, block)
    family = remove_ridge(family)
    formula = _select_formula(family, block)
    if formula and (block.censoring_type is CensoringType.EXACT or _is_inside_support(family, block)):
        return FormulaRowTerms(family, varying_names, formula, block.values, block.trials)
    return IntervalRowTerms(family, varying_names, block.bounds, block.trials)


def compute_row_logliks(family: Family, theta: Floats, block: ObservationBlock) -> Floats:
    """The log-likelihood of each row of `block`, without derivatives. `theta` is one row, or one for each of those."""
    family = remove_ridge(family)
    theta = np.array(theta, np.float64, order="C")
    trials = probabilities.as_trials_array(block.trials, len(block.values))
    if block.censoring_type is CensoringType.EXACT:
        theta = np.atleast_2d(theta)
        x = np.asarray(block.values, np.float64).reshape(len(theta), -1)
        return probabilities.compute_supported_log_densities(family, theta, x, trials.reshape(x.shape)).ravel()
    if theta.ndim == 1:
        logliks = probabilities.compute_interval_derivatives(family, theta, block.bounds, trials)[:, 0]
    else:
        logliks = probabilities.compute_rowwise_interval_derivatives(family, theta, block.bounds, trials)[:, 0]
    return np.where(np.isnan(logliks), -np.inf, logliks)


def get_signed_weights(block: ObservationBlock) -> Floats:
    """The row weights, negated for truncation bounds, whose probability divides the likelihood."""
    return -block.row_weights if block.is_truncation else block.row_weights


def has_moving_breakpoint(family: Family) -> bool:
    """Whether quadrature must cross a kink or an end that moves. Its derivatives would omit that movement."""
    if family.log_sf or family.support.is_discrete:
        return False
    return bool(family.lower_end and family.upper_end) or kernels.get_structure(family).has_moving_kink


def require_differentiable_probabilities(family: Family, block: ObservationBlock) -> None:
    """Raise if `block` needs finite differences, which only the summed term of a single family can use."""
    if block.censoring_type is not CensoringType.EXACT and has_moving_breakpoint(family):
        raise ModelError(
            "With censoring or truncation, a typed density with a kink or two moving support ends cannot have "
            "formulas or be a mixture component."
        )


def _select_formula(family: Family, block: ObservationBlock) -> str | None:
    """The formula for the log-likelihood of a row of `block`, or None if it needs general interval probabilities."""
    if block.censoring_type is CensoringType.EXACT:
        return family.log_pdf
    if block.censoring_type is CensoringType.INTERVAL_CENSORED:
        return None
    # Only the summed kernel of a continuous tail handles rows that lie beyond a moving end of the support.
    has_moving_end = family.lower_end or family.upper_end
    if has_moving_end and (family.support.is_discrete or block.covariates is not None):
        return None
    return family.log_sf if block.censoring_type is CensoringType.RIGHT_CENSORED else family.log_cdf


def _is_inside_support(family: Family, block: ObservationBlock) -> bool:
    """Whether the tail formulas hold at every censoring bound. A mixture's may lie beyond a component's support."""
    support = family.support
    exclusive_lower = support.lower - 1 if support.is_discrete else support.lower
    return bool(((exclusive_lower < block.values) & (block.values < support.upper)).all())


def _can_interpolate(family: Family, block: ObservationBlock) -> bool:
    """Whether `block` is many rows of one smooth tail, as `InterpolatedTailTerm` requires."""
    return (
        len(block.values) >= MIN_ROWS_FOR_PANELS
        and block.group_offsets is None
        and block.censoring_type in (CensoringType.RIGHT_CENSORED, CensoringType.LEFT_CENSORED)
        and not (family.support.is_discrete or has_moving_breakpoint(family))
        and bool(family.log_sf or not kernels.get_structure(family).has_kink)
    )


def _build_interval_term(family: Family, block: ObservationBlock) -> Term:
    # Compression also sorts the rows, which quadrature requires.
    if not family.log_sf or block.has_likely_duplicates():
        block = block.compress_duplicates()
    weights = get_signed_weights(block)
    if block.group_offsets is not None:
        return GroupedIntervalTerm(family, block.group_offsets, block.bounds, weights, block.trials)
    term = IntervalTerm(family, block.bounds, weights, block.trials)
    return _FiniteDifferenceTerm(family, term, block.n) if has_moving_breakpoint(family) else term


class _FiniteDifferenceTerm(Term):
    """The value of a quadrature term of total weight `n`, with finite differences in place of its derivatives."""

    row_count = 0

    def __init__(self, family: Family, term: Term, n: float) -> None:
        def compute_value(*theta: float) -> float:
            out = np.zeros((1, 1, count_packed_derivatives(len(theta))))
            term.accumulate_derivatives(np.array([theta]), np.ones(1, np.bool_), out)
            return out.item(0)

        domains = list(family.params.values())
        indices = list(range(len(domains)))
        self._objective = FiniteDifferenceObjective(compute_value, domains, indices, _QUADRATURE_NOISE_FACTOR * n)

    def accumulate_derivatives(self, theta: Floats, active_mask: Numbers, out: Floats) -> None:
        self._objective.accumulate_derivatives(theta, active_mask, out)
