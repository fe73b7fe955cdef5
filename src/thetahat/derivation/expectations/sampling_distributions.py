"""Exact sampling distributions of polynomials in sums, products, extremes, and functions of a pivotal quantity."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import sympy
from sympy import S
from sympy.utilities.iterables import multiset_partitions

from thetahat.derivation.algebra.model import SymbolicModel
from thetahat.derivation.algebra.sample import SymbolicSample
from thetahat.derivation.algebra.statistics import Expression, Largest, Product, Smallest, Total
from thetahat.derivation.algebra.terms import (
    depends_on,
    find_statistics,
    mask_statistics,
    match_linear_form,
    split_factors,
)
from thetahat.derivation.expectations.expectation import ExpectationCalculator, SamplingDistribution
from thetahat.derivation.expectations.extreme_distributions import find_extreme_distribution
from thetahat.derivation.expectations.integral_table import (
    T,
    UnsupportedFormError,
    convert_to_kernels,
    integrate_kernels,
)
from thetahat.derivation.expectations.score_identities import (
    ExponentialFamily,
    compute_cumulants,
    find_exponential_families,
)
from thetahat.derivation.steps import Sentence, make_sentence

_MAX_POLYNOMIAL_DEGREE = 6  # The number of set partitions grows faster than exponentially with the degree.


class _Pivot(NamedTuple):
    """A statistic that equals `value`, a function of a pivotal quantity T with the given `density`."""

    statistic: Expression
    value: Expression
    density: Expression
    justification: Sentence


def find_sampling_distributions(
    calculator: ExpectationCalculator, estimator: Expression, samples: Sequence[SymbolicSample]
) -> Iterator[SamplingDistribution]:
    """Yield each method that may give the moments of `estimator`, in order of preference."""
    model = calculator.model
    expanded = estimator
    for sample in samples:
        expanded = sample.expand_sums(expanded)
    if distribution := _find_polynomial_distribution(calculator, expanded, samples):
        yield distribution
    if list(samples) != [model.sample]:
        return
    if distribution := _find_product_distribution(calculator, expanded):
        yield distribution
    if distribution := find_extreme_distribution(calculator, estimator):
        yield distribution
    for family in find_exponential_families(model):
        for pivot in _find_pivots(model, family):
            formula = _rewrite_in_pivot(model, expanded, pivot)
            if formula is not None:
                compute_moment = partial(_compute_pivot_moment, calculator, formula, pivot)
                yield SamplingDistribution(compute_moment, pivot.justification)


def _find_polynomial_distribution(
    calculator: ExpectationCalculator, estimator: Expression, samples: Sequence[SymbolicSample]
) -> SamplingDistribution | None:
    """Handle a polynomial in sums over one or more independent samples."""
    polynomial, totals = mask_statistics(estimator)
    if totals and not polynomial.is_polynomial(*totals):
        return None
    if not all(isinstance(total, Total) and not find_statistics(total.term) for total in totals.values()):
        return None

    def compute_moment(order: int) -> Expression:
        monomials = sympy.Poly(polynomial**order, *totals).terms() if totals else [((), polynomial**order)]
        moment = S.Zero
        for degrees, coefficient in monomials:
            factors = [total for total, degree in zip(totals.values(), degrees, strict=True) for _ in range(degree)]
            monomial_mean = coefficient
            for sample in samples:
                summands = [total.term for total in factors if total.variable == sample.x]
                monomial_mean *= _compute_mean_of_sum_product(calculator, summands, sample)
            moment += monomial_mean
        return moment

    if totals and sympy.Poly(polynomial, *totals).total_degree() == 1:
        text = "The estimator is linear in a sum of independent terms, whose means and variances add."
    else:
        text = "The estimator is a polynomial in sums, so its moments follow from those of one observation."
    return SamplingDistribution(compute_moment, make_sentence(text))


def _compute_mean_of_sum_product(
    calculator: ExpectationCalculator, summands: list[Expression], sample: SymbolicSample
) -> Expression:
    """Return E[Σ g₁(xᵢ) · Σ g₂(xⱼ) ⋯], with one term for each partition of the indices into blocks of equal ones."""
    if len(summands) > _MAX_POLYNOMIAL_DEGREE:
        raise UnsupportedFormError
    summands = [summand.xreplace({sample.x: calculator.model.x}) for summand in summands]
    partitions = multiset_partitions(len(summands)) if summands else [[]]
    terms = []
    for blocks in partitions:
        index_choice_count = sympy.Mul(*(sample.n - k for k in range(len(blocks))))
        block_means = [calculator.compute_expectation(sympy.Mul(*(summands[i] for i in block))) for block in blocks]
        terms.append(index_choice_count * sympy.Mul(*block_means))
    return sympy.Add(*terms)


def _find_product_distribution(calculator: ExpectationCalculator, estimator: Expression) -> SamplingDistribution | None:
    """Handle a power of a product over the sample, or an exponential of a sum."""
    masked, statistics = mask_statistics(estimator)
    if len(statistics) != 1:
        return None
    ((mask, statistic),) = statistics.items()
    constant, dependent = split_factors(masked, [mask])
    base, exponent = dependent.as_base_exp()
    if isinstance(statistic, Product) and base == mask and not depends_on(exponent, [mask]):
        factor = statistic.term**exponent
    elif isinstance(statistic, Total) and not depends_on(base, [mask]) and not depends_on(exponent / mask, [mask]):
        factor = base ** (exponent / mask * statistic.term)
    else:
        return None
    if find_statistics(factor):
        return None

    def compute_moment(order: int) -> Expression:
        return constant**order * calculator.compute_expectation(factor**order) ** calculator.model.n

    text = "The estimator is a product of independent factors, so their expectations multiply."
    return SamplingDistribution(compute_moment, make_sentence(text))


def _compute_pivot_moment(
    calculator: ExpectationCalculator, formula: Expression, pivot: _Pivot, order: int
) -> Expression:
    region = calculator.model.region
    integrand = convert_to_kernels(formula**order * pivot.density, region)
    return calculator.record_conditions(integrate_kernels(integrand, region))


def _rewrite_in_pivot(model: SymbolicModel, estimator: Expression, pivot: _Pivot) -> Expression | None:
    """Return `estimator` as a function of T, if it depends on the data only through the pivot."""
    statistic = model.sample.expand_sums(pivot.statistic)
    for total in reversed(find_statistics(statistic)):
        if isinstance(total, Total) and (linear_form := match_linear_form(statistic, total)):
            total_value = (pivot.value - linear_form.intercept) / linear_form.slope
            formula = model.simplify(estimator.xreplace({total: total_value}))
            if not find_statistics(formula):
                return formula
    return None


def _find_pivots(model: SymbolicModel, family: ExponentialFamily) -> Iterator[_Pivot]:
    """Identify the natural statistic as normal, gamma or inverse Gaussian from its cumulants, and yield its pivots."""
    mean, variance, third_cumulant = compute_cumulants(model, family, 3)
    if third_cumulant == 0:
        yield from _find_normal_pivots(model, family.statistic, mean, variance)
        return
    shape = model.simplify(4 * variance**3 / third_cumulant**2)
    scale = model.simplify(third_cumulant / (2 * variance))
    shift = model.simplify(mean - shape * scale)
    sign = model.region.prove_sign(scale)
    if sign and not depends_on(shape, [family.param]) and not depends_on(shift, [family.param]):
        yield from _find_gamma_pivots(model, family.statistic, shape, scale, shift, sign)
        return
    inverse_gaussian_shape = model.simplify(mean**3 / variance)
    if not depends_on(inverse_gaussian_shape, [family.param]) and model.region.prove_sign(family.statistic) == 1:
        build_sum = model.sample.build_sum
        dispersion = build_sum(1 / family.statistic) - model.n**2 / build_sum(family.statistic)
        preamble = "As for every inverse Gaussian sample, "
        yield _build_gamma_pivot(model, dispersion, (model.n - 1) / 2, 2 / inverse_gaussian_shape, preamble)


def _find_normal_pivots(
    model: SymbolicModel, term: Expression, mean: Expression, variance: Expression
) -> Iterator[_Pivot]:
    """Yield the sum of a normal `term`, and its sum of squared deviations."""
    n = model.n
    total = model.sample.build_sum(term)
    # T is positive, so the standard normal variable is log(T).
    lognormal_density = sympy.exp(-(sympy.log(T) ** 2) / 2) / (T * sympy.sqrt(2 * sympy.pi))
    value = n * mean + sympy.sqrt(n * variance) * sympy.log(T)
    yield _Pivot(total, value, lognormal_density, make_sentence("{} is normal.", total))
    sum_of_squares = model.sample.build_sum((term - total / n) ** 2)
    yield _build_gamma_pivot(model, sum_of_squares, (n - 1) / 2, 2 * variance, "By Cochran's theorem, ")


def _find_gamma_pivots(
    model: SymbolicModel, term: Expression, shape: Expression, scale: Expression, shift: Expression, sign: int
) -> Iterator[_Pivot]:
    """Yield the pivots where sign · (term - shift) has the gamma distribution with scale sign · `scale`."""
    x = model.x
    yield _build_gamma_pivot(model, sign * model.sample.build_sum(term - shift), model.n * shape, sign * scale)
    if shape == 1 and (direction := model.region.prove_sign(sign * term.diff(x))):
        extreme_term = term.xreplace({x: Smallest(x, x) if direction > 0 else Largest(x, x)})
        total_excess = sign * model.sample.build_sum(term - extreme_term)
        preamble = "The exponential distribution is memoryless, so "
        yield _build_gamma_pivot(model, total_excess, model.n - 1, sign * scale, preamble)


def _build_gamma_pivot(
    model: SymbolicModel, statistic: Expression, shape: Expression, scale: Expression, preamble: str = ""
) -> _Pivot:
    """`preamble` starts the justification, for a statistic that is not simply a sum of gamma variables."""
    displayed_statistic = model.sample.rewrite_with_means(statistic) if preamble else statistic
    text = preamble + "{} has the gamma distribution with shape {} and scale {}."
    density = T ** (shape - 1) * sympy.exp(-T) / sympy.gamma(shape)
    return _Pivot(statistic, scale * T, density, make_sentence(text, displayed_statistic, shape, scale))
