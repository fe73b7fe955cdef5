"""Sufficient statistics by the factorisation theorem, and their completeness."""

from collections.abc import Sequence
from typing import NamedTuple

import sympy
from sympy import S

from thetahat.derivation.algebra.model import SymbolicModel
from thetahat.derivation.algebra.simplification import expand_products
from thetahat.derivation.algebra.statistics import Expression, Largest, Smallest
from thetahat.derivation.algebra.terms import Terms, collect_terms, depends_on, is_finite, split_summands, sum_terms
from thetahat.derivation.steps import Step, make_sentence

_TITLE = "Sufficient statistics"


class Sufficiency(NamedTuple):
    """`statistics` is None if nothing shorter than the ordered sample was shown to be sufficient."""

    statistics: tuple[Expression, ...] | None = None
    step: Step | None = None


def find_sufficient_statistics(model: SymbolicModel) -> Sufficiency:
    natural_statistics = _find_natural_statistics(model)
    if natural_statistics is None:
        text = (
            "The data and the unknowns do not separate in the likelihood, so the factorisation theorem "
            "shows no sufficient statistic shorter than the ordered sample."
        )
        return Sufficiency(None, Step(_TITLE, (make_sentence(text),)))
    statistics = (*map(model.sample.build_sum, natural_statistics), *_find_support_statistics(model))
    conclusion = "these are jointly sufficient statistics" if len(statistics) > 1 else "this is a sufficient statistic"
    text = (
        "Apart from a factor that is free of {}, the likelihood depends on the data only through {}. "
        f"By the factorisation theorem, {conclusion}."
    )
    lines = [make_sentence(text, list(model.unknowns), list(statistics))]
    if is_full_rank_exponential_family(model):
        text = "The model is an exponential family of full rank, so the statistic is also complete."
        lines.append(make_sentence(text))
    return Sufficiency(statistics, Step(_TITLE, tuple(lines)))


def is_full_rank_exponential_family(model: SymbolicModel) -> bool:
    """Whether the model is regular, and its natural parameters are a smooth one-to-one function of the unknowns."""
    if not model.is_regular:
        return False
    natural_statistics = _find_natural_statistics(model)
    if natural_statistics is None or len(natural_statistics) != len(model.unknowns):
        return False
    natural_params = sympy.Matrix(list(natural_statistics.values()))
    determinant = natural_params.jacobian(model.unknowns).det(method="berkowitz")
    if determinant.has(sympy.sin, sympy.cos):
        determinant = sympy.trigsimp(determinant)
    # A proved sign allows isolated zeros, which is enough for a one-to-one map.
    return bool(model.region.prove_sign(model.simplify(determinant)))


def is_complete(model: SymbolicModel, statistics: Sequence[Expression]) -> bool:
    """Whether the sufficient `statistics` are proved complete.

    That holds in an exponential family of full rank, with one more unknown for each end of the support that is free.
    """
    support_unknowns = model.support_unknowns
    if not support_unknowns:
        return is_full_rank_exponential_family(model)
    if len(statistics) != len(model.unknowns) or len(_find_support_statistics(model)) != len(support_unknowns):
        return False
    if any(model.is_integer_param(param) for param in model.unknowns if param not in support_unknowns):
        return False
    return all(_has_unrestricted_range(model, param) for param in support_unknowns)


def _has_unrestricted_range(model: SymbolicModel, param: Expression) -> bool:
    """Whether the support or the density vanishes at each finite end of the range of `param`."""
    limits = model.ranges[param]
    support_width = model.support.upper - model.support.lower
    return all(
        support_width.subs(param, end) == 0 or model.density.formula.subs(param, end) == 0
        for end in filter(is_finite, (limits.lower, limits.upper))
    )


def _find_natural_statistics(model: SymbolicModel) -> Terms | None:
    """Return a minimal set of natural statistics, each with its natural parameter; None if no exponential family."""
    terms = collect_terms(split_summands(model.log_density, model.unknowns).dependent, model.x, model.unknowns)
    terms.pop(S.One, None)
    if any(depends_on(term, model.unknowns) for term in terms):
        return None
    # Statistics with linearly dependent coefficients merge: each nonzero row of the reduced echelon form gives one.
    coefficients = list(terms.values())
    columns = [_collect_param_terms(model, coefficient) for coefficient in coefficients]
    basis = list(dict.fromkeys(function for column in columns for function in column))
    if not basis:
        return {}
    echelon_form, pivots = sympy.Matrix([[column.get(function, 0) for column in columns] for function in basis]).rref()
    natural_statistics = {}
    for row_index, pivot in enumerate(pivots):
        statistic = sum_terms(dict(zip(terms, echelon_form.row(row_index), strict=True)))
        natural_statistics[statistic] = coefficients[pivot]
    return natural_statistics


def _collect_param_terms(model: SymbolicModel, formula: Expression) -> Terms:
    """Write `formula` as a linear combination of functions of the unknowns, without its constant term."""
    terms: Terms = {}
    for summand in sympy.Add.make_args(expand_products(model.simplify(formula))):
        constant, function = summand.as_independent(*model.unknowns, as_Add=False)
        if function != 1:
            terms[function] = terms.get(function, 0) + constant
    return terms


def _find_support_statistics(model: SymbolicModel) -> list[Expression]:
    """Return the order statistics that the unknown ends of the support are compared with."""
    x = model.x
    lower, upper = model.support.lower, model.support.upper
    if model.support_unknowns and is_finite(lower) and lower + upper == 0:
        return [Largest(abs(x), x)]
    extremes = ((lower, Smallest(x, x)), (upper, Largest(x, x)))
    return [extreme for end, extreme in extremes if depends_on(end, model.unknowns)]
