"""The median of a symmetric distribution, and the expectation of its sample median."""

import sympy
from sympy import S

from thetahat.derivation.algebra.model import SymbolicModel
from thetahat.derivation.algebra.solving import solve_by_inversion
from thetahat.derivation.algebra.statistics import Expression, Median
from thetahat.derivation.algebra.terms import depends_on, find_statistics, is_finite, mask_statistics
from thetahat.derivation.expectations.expectation import ExpectationCalculator
from thetahat.derivation.expectations.integral_table import NoClosedFormError


def find_symmetry_center(model: SymbolicModel, term: Expression) -> Expression | None:
    """Return the point about which the density of `term`, a monotone function of x, is symmetric, or None."""
    y = sympy.Dummy(real=True)
    inverses = solve_by_inversion(term, model.x, y, model.region)
    if model.is_discrete or len(inverses) != 1:
        return None
    (inverse,) = inverses
    density = model.simplify(model.density.formula.xreplace({model.x: inverse}) * inverse.diff(y))
    image = model.region.bound_image(term)
    if is_finite(image.lower) or is_finite(image.upper):
        candidates = [(image.lower + image.upper) / 2]
    else:
        arguments = [node.args[0] for node in density.atoms(sympy.Abs, sympy.exp)]
        arguments += [power.base for power in density.atoms(sympy.Pow)]
        candidates = [
            zero
            for argument in sympy.ordered(arguments)
            for zero in solve_by_inversion(argument, y, S.Zero, model.region)
        ]
    for center in filter(is_finite, candidates):
        if model.simplify(density.subs(y, center + y) / density.subs(y, center - y)) == 1:
            return center
    return None


def compute_median_expectation(calculator: ExpectationCalculator, estimator: Expression) -> Expression | None:
    """Return E[estimator] if it is linear in the sample median of a symmetric variable with a finite mean."""
    masked, statistics = mask_statistics(estimator)
    if len(statistics) != 1:
        return None
    ((mask, median),) = statistics.items()
    if not isinstance(median, Median) or find_statistics(median.term) or depends_on(masked.diff(mask), [mask]):
        return None
    try:
        calculator.compute_expectation(median.term)
    except NoClosedFormError:
        return None
    center = find_symmetry_center(calculator.model, median.term)
    return None if center is None else masked.xreplace({mask: center})
