"""Estimates on the boundary of the parameter space, for samples on which a formula leaves its parameter's range."""

from collections.abc import Iterator
from typing import NamedTuple

import sympy

from thetahat.derivation.algebra.model import SymbolicModel
from thetahat.derivation.algebra.statistics import Expression, is_statistic
from thetahat.derivation.algebra.terms import depends_on, find_statistics, is_finite, mask_statistics
from thetahat.derivation.steps import Line, make_sentence


class ConstrainedEstimate(NamedTuple):
    formula: Expression
    lines: list[Line]  # The boundary cases. Empty if the formula is always in range.


class _Bound(NamedTuple):
    value: Expression
    is_closed: bool
    inward_sign: int  # 1 for a lower bound, -1 for an upper bound.


def constrain_root(model: SymbolicModel, param: Expression, root: Expression, score: Expression) -> ConstrainedEstimate:
    """Constrain a root of `score` to the range of `param`."""
    if isinstance(root, sympy.atan2):
        return ConstrainedEstimate(root, [])  # An angle is accepted only if the range covers the full circle.
    if _is_continuous_in_data(model, root):
        return clip_to_range(model, param, root)
    # The root may pass through infinity, so the sign of the score at a bound decides whether the bound is optimal.
    formula = root
    lines: list[Line] = []
    for bound in _generate_attainable_bounds(model, param):
        inward_score = _reduce_score_at_bound(model, score, param, bound.value) * bound.inward_sign
        if not is_finite(inward_score) or model.region.prove_sign(inward_score) == 1:
            continue
        condition = inward_score <= 0
        other_pieces = [(root, True)] if formula == root else formula.args
        formula = sympy.Piecewise((bound.value, condition), *other_pieces)
        lines.append(_describe_boundary_case(param, bound, "{}", condition))
    if formula == root:
        text = "On a sample for which this is not a value in the range of {}, there is no maximum."
        lines.append(make_sentence(text, param))
    return ConstrainedEstimate(formula, lines)


def clip_to_range(model: SymbolicModel, param: Expression, estimate: Expression) -> ConstrainedEstimate:
    """Clip `estimate` at each bound of `param` that it is not proved to respect."""
    formula = estimate
    lines: list[Line] = []
    for bound in _generate_attainable_bounds(model, param):
        if model.region.prove_sign(bound.inward_sign * (estimate - bound.value)) == 1:
            continue
        if bound.inward_sign > 0:
            formula = sympy.Max(bound.value, formula)
            lines.append(_describe_boundary_case(param, bound, "that is below {}", bound.value))
        else:
            formula = sympy.Min(bound.value, formula)
            lines.append(_describe_boundary_case(param, bound, "that is above {}", bound.value))
    return ConstrainedEstimate(formula, lines)


def _generate_attainable_bounds(model: SymbolicModel, param: Expression) -> Iterator[_Bound]:
    """Yield the finite bounds of `param` that are free of the unknowns and at which the support is not a point."""
    limits = model.ranges[param]
    support_width = model.support.upper - model.support.lower
    for bound in (_Bound(limits.lower, limits.lower_closed, 1), _Bound(limits.upper, limits.upper_closed, -1)):
        is_constant = is_finite(bound.value) and not depends_on(bound.value, model.unknowns)
        if is_constant and support_width.subs(param, bound.value) != 0:
            yield bound


def _describe_boundary_case(param: Expression, bound: _Bound, condition_text: str, condition_term: Expression) -> Line:
    trend = "decreases" if bound.inward_sign > 0 else "increases"
    outcome = "the maximum is on the boundary, at" if bound.is_closed else "it has no maximum, only a supremum at"
    text = f"If {condition_text}, the likelihood only {trend} over the range of {{}}, and {outcome} {{}}."
    return make_sentence(text, condition_term, param, bound.value)


def _is_continuous_in_data(model: SymbolicModel, formula: Expression) -> bool:
    """Whether `formula` is finite and real on every sample."""
    if is_statistic(formula) or not find_statistics(formula):
        return True
    is_root_or_reciprocal = formula.is_Pow and not (formula.exp.is_Integer and formula.exp > 0)
    is_singular_at_zero = is_root_or_reciprocal or isinstance(formula, sympy.log)
    if is_singular_at_zero and not model.region.prove_sign(formula.args[0]):
        return False
    return all(_is_continuous_in_data(model, argument) for argument in formula.args)


def _reduce_score_at_bound(model: SymbolicModel, score: Expression, param: Expression, bound: Expression) -> Expression:
    """Return a formula that has the sign of `score` just inside `bound`."""
    score_at_bound = _replace_factors_by_signs(model, score).subs(param, bound)
    return _replace_factors_by_signs(model, model.sample.rewrite_with_means(score_at_bound))


def _replace_factors_by_signs(model: SymbolicModel, formula: Expression) -> Expression:
    """Factor `formula`, and replace each factor whose sign is proved by 1 or -1."""
    masked, statistics = mask_statistics(formula)
    factors = (factor.xreplace(statistics) for factor in sympy.Mul.make_args(sympy.factor(masked)))
    return sympy.Mul(*(model.region.prove_sign(factor) or factor for factor in factors))
