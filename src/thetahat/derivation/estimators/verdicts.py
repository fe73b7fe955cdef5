"""Whether an estimator is unbiased, consistent, efficient, and the minimum-variance unbiased estimator (MVUE)."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import sympy
from sympy import S

from thetahat.derivation.algebra.model import SymbolicModel
from thetahat.derivation.algebra.numeric import evaluate_array
from thetahat.derivation.algebra.sample import SymbolicSample
from thetahat.derivation.algebra.statistics import Expression, Total, is_statistic
from thetahat.derivation.algebra.terms import find_statistics, is_finite, mask_statistics
from thetahat.derivation.estimators.sufficiency import find_sufficient_statistics, is_complete
from thetahat.derivation.expectations.evaluation_points import build_test_points
from thetahat.derivation.expectations.expectation import ExpectationCalculator
from thetahat.derivation.expectations.integral_table import NoClosedFormError
from thetahat.derivation.expectations.probability_limits import compute_probability_limit
from thetahat.derivation.steps import Line, Verdicts, make_sentence

# The finite-difference step is _RELATIVE_STEP · (|x| + _STEP_OFFSET).
_RELATIVE_STEP = 1e-5
_STEP_OFFSET = 1e-3
_MIN_RELATIVE_RESIDUAL = 1e-2  # For a gradient to count as outside the span of others.


class EstimatorSummary(NamedTuple):
    """An estimator of `target`, with those of its exact properties that were found."""

    estimator: Expression
    target: Expression
    samples: Sequence[SymbolicSample]
    bias: Expression | None
    variance: Expression | None
    cramer_rao_bound: Expression | None


class _Verdict(NamedTuple):
    holds: bool | None
    justification: Line | None = None


_UNDECIDED = _Verdict(None)


def decide_verdicts(model: SymbolicModel, summary: EstimatorSummary) -> tuple[Verdicts, list[Line]]:
    """Return the verdicts, and the sentences that justify them."""
    unbiased = _decide_unbiasedness(model, summary)
    efficient = _decide_efficiency(model, summary, unbiased.holds)
    consistent = _decide_consistency(model, summary)
    mvue = _decide_mvue(model, summary, unbiased.holds, efficient.holds)
    verdicts = (unbiased, consistent, efficient, mvue)
    lines = [verdict.justification for verdict in verdicts if verdict.justification is not None]
    return Verdicts(*(verdict.holds for verdict in verdicts)), lines


def _decide_unbiasedness(model: SymbolicModel, summary: EstimatorSummary) -> _Verdict:
    if summary.bias is None:
        return _apply_jensen_inequality(model, summary)
    if summary.bias == 0:
        return _Verdict(True, make_sentence("It is unbiased."))
    if model.region.decide_equality(summary.bias, S.Zero) is False:
        return _Verdict(False, make_sentence("It is biased."))
    return _UNDECIDED


def _apply_jensen_inequality(model: SymbolicModel, summary: EstimatorSummary) -> _Verdict:
    """A strictly convex or concave function of one sum, which equals the target at the sum's mean, is biased."""
    masked, totals = mask_statistics(model.sample.expand_sums(summary.estimator))
    if len(totals) != 1 or list(summary.samples) != [model.sample]:
        return _UNDECIDED
    ((mask, total),) = totals.items()
    if not isinstance(total, Total) or find_statistics(total.term) or masked.has(sympy.Max, sympy.Min, sympy.Abs):
        return _UNDECIDED
    try:
        value_at_mean = masked.xreplace({mask: model.n * ExpectationCalculator(model).compute_expectation(total.term)})
    except NoClosedFormError:
        return _UNDECIDED
    curvature_sign = model.region.prove_sign(model.simplify(masked.diff(mask, 2).xreplace(totals)))
    if not curvature_sign or not model.region.decide_equality(model.simplify(value_at_mean), summary.target):
        return _UNDECIDED
    shape, direction = ("convex", "upward") if curvature_sign > 0 else ("concave", "downward")
    text = f"It is biased {direction}, by Jensen's inequality: it is {shape} in {{}}, and exact at that sum's mean."
    return _Verdict(False, make_sentence(text, total))


def _decide_consistency(model: SymbolicModel, summary: EstimatorSummary) -> _Verdict:
    """Show that the mean squared error tends to zero, or else compare the limit in probability with the target."""
    n = model.n
    # Several samples are taken to grow at the same rate.
    common_symbols: dict[Expression, Expression] = {}
    for sample in summary.samples:
        common_symbols |= {sample.x: model.x, sample.n: n}
    if summary.variance is not None and summary.bias is not None:
        mse = (summary.variance + summary.bias**2).xreplace(common_symbols)
        numerator, denominator = sympy.fraction(sympy.together(mse))
        if mse.is_rational_function(n) and sympy.degree(numerator, n) < sympy.degree(denominator, n):
            return _Verdict(True, make_sentence("It is consistent: its mean squared error tends to zero."))
    calculator = ExpectationCalculator(model)
    try:
        limit = compute_probability_limit(calculator, summary.estimator.xreplace(common_symbols))
    except NoClosedFormError:
        return _UNDECIDED
    equals_target = model.region.decide_equality(limit, summary.target)
    if equals_target and not calculator.conditions:
        text = "It is consistent: as its statistics converge in probability, it tends to {}."
        return _Verdict(True, make_sentence(text, summary.target))
    if equals_target is False:
        return _Verdict(False, make_sentence("It is not consistent: it tends to {}.", limit))
    return _UNDECIDED


def _decide_efficiency(model: SymbolicModel, summary: EstimatorSummary, is_unbiased: bool | None) -> _Verdict:
    """Decide whether the estimator is unbiased and attains the Cramér-Rao bound."""
    bound = summary.cramer_rao_bound
    if bound is None or is_unbiased is None:
        return _UNDECIDED
    if not is_unbiased:
        return _Verdict(False)
    if summary.variance is None:
        return _UNDECIDED
    attains_bound = model.region.decide_equality(summary.variance, bound)
    if attains_bound is None:
        return _UNDECIDED
    if attains_bound:
        return _Verdict(True, make_sentence("Its variance attains the Cramér-Rao bound."))
    return _Verdict(False, make_sentence("Its variance is above the Cramér-Rao bound, {}.", bound))


def _decide_mvue(
    model: SymbolicModel, summary: EstimatorSummary, is_unbiased: bool | None, is_efficient: bool | None
) -> _Verdict:
    """Apply the Cramér-Rao bound, the Lehmann-Scheffé theorem or the Rao-Blackwell theorem."""
    if not is_unbiased:
        return _Verdict(is_unbiased)
    if is_efficient:
        return _Verdict(True, make_sentence("So it is the minimum-variance unbiased estimator."))
    sufficient = find_sufficient_statistics(model).statistics
    if not sufficient or list(summary.samples) != [model.sample]:
        return _UNDECIDED
    if _is_explicit_function_of(model, summary.estimator, sufficient):
        if not is_complete(model, sufficient):
            return _UNDECIDED
        text = (
            "It is a function of a complete sufficient statistic, so by the Lehmann-Scheffé theorem it is "
            "the minimum-variance unbiased estimator."
        )
        return _Verdict(True, make_sentence(text))
    if summary.variance is not None and _varies_with_statistics_fixed(model, summary.estimator, sufficient):
        text = "It is not a function of {}, so by the Rao-Blackwell theorem it can be improved."
        return _Verdict(False, make_sentence(text, list(sufficient)))
    return _UNDECIDED


def _is_explicit_function_of(model: SymbolicModel, estimator: Expression, statistics: Sequence[Expression]) -> bool:
    """Whether `estimator`, with its sums expanded, contains no statistic other than `statistics`."""
    expanded_statistics = set(map(model.sample.expand_sums, statistics))
    if not all(map(is_statistic, expanded_statistics)):
        return False
    return set(find_statistics(model.sample.expand_sums(estimator))) <= expanded_statistics


def _varies_with_statistics_fixed(
    model: SymbolicModel, estimator: Expression, statistics: Sequence[Expression]
) -> bool:
    """Whether the gradient of `estimator` in the data lies outside the span of the gradients of `statistics`."""
    test_points = build_test_points(model)
    if not test_points or (model.is_discrete and is_finite(model.support.upper)):
        return False
    point = test_points[0].params_and_sample
    x = point[model.x]
    perturbations = _RELATIVE_STEP * np.diag(np.abs(x) + _STEP_OFFSET)
    forward_point = point | {model.x: x + perturbations}
    backward_point = point | {model.x: x - perturbations}
    # Central differences: one row for each observation, and one column for each formula.
    differences = np.hstack(
        [
            evaluate_array(formula, forward_point) - evaluate_array(formula, backward_point)
            for formula in (*statistics, estimator)
        ]
    )
    if not np.isfinite(differences).all():
        return False
    statistic_gradients, estimator_gradient = differences[:, :-1], differences[:, -1]
    projection = statistic_gradients @ np.linalg.lstsq(statistic_gradients, estimator_gradient)[0]
    residual_norm = np.linalg.norm(estimator_gradient - projection)
    return bool(residual_norm > _MIN_RELATIVE_RESIDUAL * np.linalg.norm(estimator_gradient))
