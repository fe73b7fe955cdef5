"""The exact bias, variance and mean squared error of an estimator, and the verdicts that follow from them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import sympy
from sympy import S

from thetahat.derivation.algebra.model import SymbolicModel
from thetahat.derivation.algebra.sample import SymbolicSample
from thetahat.derivation.algebra.simplification import measure_complexity
from thetahat.derivation.algebra.statistics import Expression
from thetahat.derivation.estimators.information import compute_cramer_rao_bound
from thetahat.derivation.estimators.verdicts import EstimatorSummary, decide_verdicts
from thetahat.derivation.expectations.expectation import ExpectationCalculator, build_inequality
from thetahat.derivation.expectations.integral_table import DivergenceError, NoClosedFormError
from thetahat.derivation.expectations.medians import compute_median_expectation
from thetahat.derivation.expectations.sampling_distributions import find_sampling_distributions
from thetahat.derivation.steps import Line, Notation, Verdicts, make_formula, make_notation, make_sentence


class EstimatorSpec(NamedTuple):
    """An estimator of `target`, as a function of `samples`. `label` is its displayed name."""

    estimator: Expression
    target: Expression
    samples: Sequence[SymbolicSample]
    label: Notation


class EstimatorProperties(NamedTuple):
    """Each formula is None if it was not found, and holds under the inequalities in `conditions`."""

    bias: Expression | None = None
    variance: Expression | None = None
    mse: Expression | None = None
    cramer_rao_bound: Expression | None = None
    conditions: tuple[Expression, ...] = ()
    verdicts: Verdicts = Verdicts()
    lines: tuple[Line, ...] = ()


class _RawMoments(NamedTuple):
    first: Expression | None
    second: Expression | None
    lines: list[Line]


def derive_properties(
    model: SymbolicModel, estimator_spec: EstimatorSpec, inverse_information: Expression | None
) -> EstimatorProperties:
    estimator, target, samples, label = estimator_spec
    model = replace(model, extra_sample_sizes=tuple(sample.n for sample in samples if sample != model.sample))
    calculator = ExpectationCalculator(model)
    # A discrete extreme concentrates at the end of the support, so its moments about the target are the simplest.
    origin = target if model.is_discrete and model.support_unknowns else S.Zero
    first_moment, second_moment, lines = _compute_raw_moments(calculator, estimator - origin, samples)

    bias = variance = mse = None
    conditions: tuple[Expression, ...] = ()
    if first_moment is not None:
        mean = first_moment + origin
        bias = S.Zero if model.region.decide_equality(mean, target) else model.simplify(mean - target)
        lines.append(make_formula(make_notation("expectation", label), "=", target if bias == 0 else mean))
        lines.append(make_formula(make_notation("bias", label), "=", bias))
        if second_moment is not None:
            variance = model.simplify(second_moment - first_moment**2)
            offset = target - origin
            mse_from_moments = model.simplify(second_moment - 2 * first_moment * offset + offset**2)
            mse = min(variance + bias**2, mse_from_moments, key=measure_complexity)
            lines.append(make_formula(make_notation("variance", label), "=", variance))
            lines.append(make_formula(make_notation("mse", label), "=", mse))
        conditions = tuple(map(build_inequality, calculator.find_strongest_conditions()))
        if conditions:
            lines.append(make_sentence("These need {}.", list(conditions)))

    bound = None
    if inverse_information is not None:
        total_size = sympy.Add(*(sample.n for sample in samples))
        bound = model.simplify(compute_cramer_rao_bound(model, inverse_information, target))
        bound = bound.xreplace({model.n: total_size})
    summary = EstimatorSummary(estimator, target, samples, bias, variance, bound)
    verdicts, verdict_lines = decide_verdicts(model, summary)
    return EstimatorProperties(bias, variance, mse, bound, conditions, verdicts, (*lines, *verdict_lines))


def _compute_raw_moments(
    calculator: ExpectationCalculator, estimator: Expression, samples: Sequence[SymbolicSample]
) -> _RawMoments:
    """Use the first sampling distribution that gives the mean of `estimator`."""
    model = calculator.model
    for compute_moment, justification in find_sampling_distributions(calculator, estimator, samples):
        try:
            mean = model.simplify(compute_moment(1))
        except DivergenceError:
            return _RawMoments(None, None, [justification, make_sentence("Its expectation is not finite.")])
        except NoClosedFormError:
            continue
        try:
            return _RawMoments(mean, model.simplify(compute_moment(2)), [justification])
        except DivergenceError:
            return _RawMoments(mean, None, [justification, make_sentence("Its variance is infinite.")])
        except NoClosedFormError:
            return _RawMoments(mean, None, [justification, make_sentence("No exact form was found for its variance.")])
    mean = compute_median_expectation(calculator, estimator)
    if mean is not None:
        text = "The density is symmetric, and so is the median's. No exact form was found for its variance."
        return _RawMoments(mean, None, [make_sentence(text)])
    return _RawMoments(None, None, [make_sentence("No exact form was found for its bias or its variance.")])
