"""The opening steps of a derivation: the model, the likelihood and the log-likelihood."""

from typing import Any

import sympy

from thetahat.derivation.algebra.model import SymbolicModel
from thetahat.derivation.algebra.statistics import Largest, Product, Smallest
from thetahat.derivation.algebra.terms import depends_on
from thetahat.derivation.steps import Formula, Line, Step, make_formula, make_notation, make_sentence


def build_model_step(model: SymbolicModel) -> Step:
    """State the model. This needs no algebra, so it is shown even if every other step times out."""
    function_name = "probability mass function" if model.is_discrete else "density"
    sample = make_notation("sample", *model.sample)
    support = make_notation("range", model.x, model.support)
    lines: list[Line] = [
        make_sentence(f"The observations {{}} are independent, each with {function_name}", sample),
        make_formula(make_notation("density", model.x), "=", model.density.formula, "for", support),
    ]
    ranges = {param: make_notation("range", param, limits) for param, limits in model.density.params}
    if unknown_ranges := [notation for param, notation in ranges.items() if param in model.unknowns]:
        lines.append(make_sentence("Unknown: {}.", unknown_ranges))
    if known_ranges := [notation for param, notation in ranges.items() if param not in model.unknowns]:
        lines.append(make_sentence("Known: {}.", known_ranges))
    if model.n.name != "n":
        lines.append(make_sentence("A parameter is called n, so the sample size is called {}.", model.n))
    return Step("Model", tuple(lines))


def build_likelihood_steps(model: SymbolicModel) -> list[Step]:
    """Return the steps for the likelihood and the log-likelihood."""
    loglik = model.sample.build_sum(model.log_density)
    factor_name = "probabilities" if model.is_discrete else "densities"
    likelihood_lines: list[Line] = [
        make_sentence(f"The observations are independent, so their {factor_name} multiply."),
        make_formula(make_notation("likelihood", list(model.unknowns)), "=", *_build_product_chain(model)),
    ]
    if model.support_unknowns:
        text = "That holds if the data are in the support, that is if {}. Otherwise the likelihood is zero."
        likelihood_lines.append(make_sentence(text, _list_support_constraints(model)))
    loglik_lines = (
        make_sentence("The log has the same maximum, and turns the product into a sum."),
        make_formula(make_notation("loglik", list(model.unknowns)), "=", loglik),
    )
    return [Step("Likelihood", tuple(likelihood_lines)), Step("Log-likelihood", loglik_lines)]


def _build_product_chain(model: SymbolicModel) -> list[Any]:
    """Return the parts of the equation between the product of the densities and its form with powers collected."""
    x = model.x
    density = model.density.formula
    factors = []
    for factor in sympy.Mul.make_args(density):
        base, exponent = factor.as_base_exp()
        if not depends_on(base, [x]):
            factors.append(base ** model.sample.build_sum(exponent))
        elif not depends_on(exponent, [x]):
            factors.append(Product(base, x) ** exponent)
        else:
            factors.append(Product(factor, x))
    definition = Product(density, x)
    collected = sympy.Mul(*factors)
    if collected != definition and depends_on(density, [x]):
        return [definition, "=", collected]
    return [collected]


def _list_support_constraints(model: SymbolicModel) -> list[Formula]:
    x = model.x
    constraints = []
    if depends_on(model.support.lower, model.unknowns):
        constraints.append(make_formula(model.support.lower, "≤", Smallest(x, x)))
    if depends_on(model.support.upper, model.unknowns):
        constraints.append(make_formula(Largest(x, x), "≤", model.support.upper))
    return constraints
