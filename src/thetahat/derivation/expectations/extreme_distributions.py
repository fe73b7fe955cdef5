"""Sampling distributions of functions of the sample maximum and minimum."""

from dataclasses import replace

import sympy
from sympy import S

from thetahat.derivation.algebra.model import SymbolicModel
from thetahat.derivation.algebra.simplification import simplify_expression
from thetahat.derivation.algebra.statistics import Expression, Largest, Smallest
from thetahat.derivation.algebra.terms import depends_on, find_statistics, is_finite
from thetahat.derivation.expectations.expectation import ExpectationCalculator, SamplingDistribution
from thetahat.derivation.expectations.integral_table import (
    ClosedForm,
    Kernel,
    T,
    UnsupportedFormError,
    convert_to_kernels,
    extract_single_kernel,
    integrate_kernels,
    multiply_kernels,
)
from thetahat.derivation.expectations.substitutions import find_substitutions
from thetahat.derivation.steps import make_sentence


def find_extreme_distribution(calculator: ExpectationCalculator, estimator: Expression) -> SamplingDistribution | None:
    """Return the distribution of a function of one extreme, or of both extremes of a uniform sample."""
    model = calculator.model
    x = model.x
    estimator = _merge_opposite_extremes(estimator, x)
    statistics = find_statistics(estimator)
    if set(statistics) == {Smallest(x, x), Largest(x, x)}:
        return _find_joint_uniform_distribution(model, estimator)
    if len(statistics) != 1 or not isinstance(statistics[0], Largest | Smallest):
        return None
    (extreme,) = statistics
    is_maximum = isinstance(extreme, Largest)
    # From here x stands for the extreme value.
    formula = estimator.xreplace({extreme: x})
    double_counted_mass = S.Zero
    if folded_model := _fold_model(model, extreme.term):
        if model.is_discrete:
            double_counted_mass = model.density.formula.subs(x, 0)
        model = folded_model
    elif extreme.term != x:
        direction = model.region.prove_sign(extreme.term.diff(x))
        if not direction:
            return None
        if direction < 0:
            is_maximum = not is_maximum
        formula = estimator.xreplace({extreme: extreme.term})

    def compute_moment(order: int) -> Expression:
        if model.is_discrete:
            return _sum_over_extreme(model, formula**order, is_maximum, double_counted_mass)
        return calculator.record_conditions(_integrate_over_extreme(model, formula**order, is_maximum))

    superlative, side = ("largest", "below") if is_maximum else ("smallest", "above")
    justification = make_sentence(
        f"The {superlative} of the values lies {side} a point exactly when all of them do. So the probability "
        "of that is the probability for one, to the power {}.",
        model.n,
    )
    return SamplingDistribution(compute_moment, justification)


def _merge_opposite_extremes(estimator: Expression, x: Expression) -> Expression:
    """Rewrite Max(a min(x), b max(x)), with a < 0 < b, as the sample maximum of Max(a x, b x)."""
    for node in estimator.atoms(sympy.Max):
        if set(find_statistics(node)) != {Smallest(x, x), Largest(x, x)}:
            continue
        products = (argument.as_coeff_Mul() for argument in node.args)
        coefficients = {factor: coefficient for coefficient, factor in products}
        a = coefficients.pop(Smallest(x, x), 0)
        b = coefficients.pop(Largest(x, x), 0)
        if a < 0 < b and not coefficients:
            estimator = estimator.xreplace({node: Largest(sympy.Max(a * x, b * x), x)})
    return estimator


def _fold_model(model: SymbolicModel, term: Expression) -> SymbolicModel | None:
    """Return the model of `term`, if it is |x| or Max(a x, b x) and is equal at both ends of the support."""
    x = model.x
    if term == abs(x):
        branches = [x, -x]
    elif isinstance(term, sympy.Max) and not model.is_discrete:
        branches = term.args
    else:
        return None
    slopes = [branch / x for branch in branches]
    if len(slopes) != 2 or not all(slope.is_Number for slope in slopes):
        return None
    left_slope, right_slope = sorted(slopes)
    support = model.support
    if not left_slope < 0 < right_slope or left_slope * support.lower != right_slope * support.upper:
        return None
    folded_formula = sympy.Add(*(model.density.formula.subs(x, x / slope) / abs(slope) for slope in slopes))
    folded_support = replace(support, lower=S.Zero, upper=right_slope * support.upper)
    return replace(model, density=replace(model.density, formula=folded_formula, support=folded_support))


def _integrate_over_extreme(model: SymbolicModel, formula: Expression, is_maximum: bool) -> ClosedForm:
    """Integrate `formula` against the density of the maximum, n F^(n - 1) f, or that of the minimum."""
    region = model.region
    for substitution in find_substitutions(model, model.support.lower, model.support.upper):
        try:
            kernel, _ = extract_single_kernel(substitution.density)
            tail = _look_up_cdf(kernel) if is_maximum == substitution.is_increasing else _look_up_survival(kernel)
            tail_power = convert_to_kernels(tail ** (model.n - 1), region)
            integrand = convert_to_kernels(model.n * formula.xreplace({model.x: substitution.x}), region)
            integrand = multiply_kernels(multiply_kernels(integrand, tail_power), substitution.density)
            return integrate_kernels(integrand, region)
        except UnsupportedFormError:
            continue
    raise UnsupportedFormError


def _look_up_cdf(kernel: Kernel) -> Expression:
    """Return the distribution function of a density proportional to `kernel`, where that is itself a kernel."""
    if kernel == Kernel(p=kernel.p, q=sympy.expand(-kernel.p - 2)):
        return (T / (1 + T)) ** (kernel.p + 1)
    if kernel == Kernel(p=S(-2), d=kernel.d):
        return sympy.exp(-kernel.d / T)
    raise UnsupportedFormError


def _look_up_survival(kernel: Kernel) -> Expression:
    """Return the survival function of a density proportional to `kernel`, where that is itself a kernel."""
    if kernel == Kernel(q=kernel.q):
        return (1 + T) ** (kernel.q + 1)
    if kernel == Kernel(c=kernel.c):
        return sympy.exp(-kernel.c * T)
    raise UnsupportedFormError


def _sum_over_extreme(
    model: SymbolicModel, formula: Expression, is_maximum: bool, double_counted_mass: Expression
) -> Expression:
    """Sum by parts, from the end of the support that the extreme converges to.

    `double_counted_mass` is the mass at zero, which a folded model counts twice.
    """
    x = model.x
    lower, upper = model.support.lower, model.support.upper
    # SymPy sums powers and polynomials quickly, but may not terminate on factorials.
    is_elementary = not model.density.formula.has(sympy.factorial, sympy.gamma, sympy.binomial)
    if not is_elementary or not is_finite(lower) or (is_maximum and not is_finite(upper)):
        raise UnsupportedFormError
    param_names = {param.name for param in model.ranges}
    j = sympy.Symbol("j_" if "j" in param_names else "j", integer=True)
    cdf = sympy.summation(model.density.formula, (x, lower, j)) - double_counted_mass
    if cdf.has(sympy.Sum, sympy.Piecewise):
        raise UnsupportedFormError
    increment = sympy.expand(formula.subs(x, j + 1) - formula.subs(x, j))
    region = model.region.with_range(j, lower, upper - 1)
    sign = region.prove_sign(increment) or 1
    tail = simplify_expression(cdf if is_maximum else 1 - cdf, region)
    correction = sign * sympy.Sum((sign * increment) * tail**model.n, (j, lower, upper - 1))
    return formula.subs(x, upper) - correction if is_maximum else formula.subs(x, lower) + correction


def _find_joint_uniform_distribution(model: SymbolicModel, estimator: Expression) -> SamplingDistribution | None:
    """Handle a polynomial in both extremes of a continuous uniform sample, through its first and last spacings."""
    x = model.x
    lower, upper = model.support.lower, model.support.upper
    first_spacing, last_spacing = sympy.Dummy(), sympy.Dummy()
    formula = estimator.xreplace(
        {Smallest(x, x): lower + (upper - lower) * first_spacing, Largest(x, x): upper - (upper - lower) * last_spacing}
    )
    is_uniform = not model.is_discrete and not depends_on(model.density.formula, [x])
    if not is_uniform or not formula.is_polynomial(first_spacing, last_spacing):
        return None

    def compute_moment(order: int) -> Expression:
        moments = [
            coefficient * sympy.factorial(i) * sympy.factorial(j) / sympy.rf(model.n + 1, i + j)
            for (i, j), coefficient in sympy.Poly(formula**order, first_spacing, last_spacing).terms()
        ]
        return sympy.Add(*moments)

    text = "A uniform sample divides its range into {} spacings, whose proportions have a flat Dirichlet distribution."
    return SamplingDistribution(compute_moment, make_sentence(text, model.n + 1))
