"""Maximum likelihood estimators that are order statistics: extremes for the ends of the support, and the median."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import sympy
from sympy import S

from thetahat.derivation.algebra.model import SymbolicModel
from thetahat.derivation.algebra.solving import solve_by_inversion
from thetahat.derivation.algebra.statistics import Expression, Largest, Median, Smallest
from thetahat.derivation.algebra.terms import collect_terms, depends_on, split_factors, split_summands
from thetahat.derivation.estimators.boundaries import clip_to_range
from thetahat.derivation.steps import Formula, Line, make_formula, make_notation, make_sentence


class OrderEstimates(NamedTuple):
    """Estimators that do not depend on the other unknowns, with their justification."""

    formulas: dict[Expression, Expression]
    lines: Sequence[Line]
    is_unique: bool = True


class _FeasibleRange(NamedTuple):
    """The values of a parameter that keep the data in the support. An unbounded end is None."""

    lower: Expression | None
    upper: Expression | None


def find_order_estimates(model: SymbolicModel) -> OrderEstimates:
    support = model.support
    support_unknowns = set(model.support_unknowns)
    are_ends_coupled = any(len(end.free_symbols & support_unknowns) > 1 for end in (support.lower, support.upper))
    results = [_estimate_both_ends(model)] if are_ends_coupled else []
    for param in model.unknowns:
        if param not in support_unknowns:
            results.append(_estimate_by_median(model, param))
        elif not are_ends_coupled:
            results.append(_estimate_support_end(model, param))
    estimates = [result for result in results if result is not None]
    formulas = {param: formula for estimate in estimates for param, formula in estimate.formulas.items()}
    lines = [line for estimate in estimates for line in estimate.lines]
    if formulas.keys() & support_unknowns and not (support.lower_closed or support.upper_closed):
        text = "Strictly, the supremum is attained only if the support includes its end, as is usually agreed."
        lines.append(make_sentence(text))
    return OrderEstimates(formulas, lines, all(estimate.is_unique for estimate in estimates))


def _state_estimator(param: Expression, formula: Expression) -> Formula:
    return make_formula(make_notation("hat", param), "=", formula)


def _estimate_support_end(model: SymbolicModel, param: Expression) -> OrderEstimates | None:
    """Handle a parameter of the support in which the likelihood is monotone or constant."""
    score_sign = model.region.prove_sign(model.compute_score(param))
    feasible_range = _find_feasible_range(model, param)
    if score_sign is None or feasible_range is None:
        return None
    lower, upper = feasible_range
    if (lower is None and score_sign <= 0) or (upper is None and score_sign >= 0):
        return None
    inequality: list[Any] = [param]
    if lower is not None:
        inequality = [lower, "≤", *inequality]
    if upper is not None:
        inequality = [*inequality, "≤", upper]
    lines: list[Line] = [make_sentence("The likelihood is positive only where {}.", make_formula(*inequality))]
    if score_sign == 0:
        midpoint = (clip_to_range(model, param, lower).formula + clip_to_range(model, param, upper).formula) / 2
        text = "There it is constant, so the estimate is not unique: we take the midpoint of those values."
        lines += [make_sentence(text), _state_estimator(param, midpoint)]
        return OrderEstimates({param: midpoint}, lines, is_unique=False)
    if score_sign > 0:
        estimate, relation = upper, ">"
        text = "There it increases with {}, so the maximum is at the largest value allowed."
    else:
        estimate, relation = lower, "<"
        text = "There it decreases with {}, so the maximum is at the smallest value allowed."
    clipped = clip_to_range(model, param, estimate)
    lines += [
        make_formula(make_notation("score", param), "=", model.compute_sample_score(param), relation, S.Zero),
        make_sentence(text, param),
        _state_estimator(param, estimate),
        *clipped.lines,
    ]
    return OrderEstimates({param: clipped.formula}, lines)


def _find_feasible_range(model: SymbolicModel, param: Expression) -> _FeasibleRange | None:
    """Return None if an end of the support is not an invertible monotone function of `param`."""
    x = model.x
    lower_bounds: list[Expression] = []
    upper_bounds: list[Expression] = []
    ends = ((model.support.lower, Smallest(x, x), -1), (model.support.upper, Largest(x, x), 1))
    for end, extreme, outward_sign in ends:
        if not depends_on(end, [param]):
            continue
        direction = model.region.prove_sign(end.diff(param))
        solutions = solve_by_inversion(end, param, extreme, model.region)
        if not direction or len(solutions) != 1:
            return None
        (bound,) = solutions
        # If the support widens as the parameter increases, the data bound the parameter from below.
        is_lower_bound = direction == outward_sign
        if model.is_integer_param(param) and not bound.xreplace({extreme: x}).is_integer:
            bound = sympy.ceiling(bound) if is_lower_bound else sympy.floor(bound)
        if is_lower_bound:
            lower_bounds.append(bound)
        else:
            upper_bounds.append(bound)
    return _FeasibleRange(_combine_bounds(lower_bounds, sympy.Max, x), _combine_bounds(upper_bounds, sympy.Min, x))


def _combine_bounds(bounds: list[Expression], select_tightest: Expression, x: Expression) -> Expression | None:
    """Return the tightest bound, or None if there is none. A symmetric pair is written with max|x|."""
    if len(bounds) == 2 and bounds[0] == bounds[1].xreplace({Largest(x, x): -Smallest(x, x)}):
        return bounds[1].xreplace({Largest(x, x): Largest(abs(x), x)})
    return select_tightest(*bounds) if bounds else None


def _estimate_both_ends(model: SymbolicModel) -> OrderEstimates | None:
    """Handle two unknowns of which both ends of the support are linear functions, by reparameterising to the ends."""
    x = model.x
    params = model.support_unknowns
    lower, upper = model.support.lower, model.support.upper
    if len(params) != 2 or not (depends_on(lower, params) and depends_on(upper, params)):
        return None
    jacobian = sympy.Matrix([lower, upper]).jacobian(params)
    if depends_on(jacobian, params) or jacobian.det() == 0:
        return None
    end_scores = sympy.Matrix([list(map(model.compute_score, params))]) * jacobian.inv()
    if [model.region.prove_sign(score) for score in end_scores] != [1, -1]:
        return None
    residuals = sympy.Matrix([Smallest(x, x) - lower, Largest(x, x) - upper])
    solution = sympy.Matrix(params) + jacobian.inv() * residuals
    formulas = dict(zip(params, map(model.simplify, solution), strict=True))
    if any(clip_to_range(model, param, formula).lines for param, formula in formulas.items()):
        return None  # Clipping one estimate would change the other too.
    text = "The likelihood increases as either end of the support moves inwards, until it meets an observation."
    lines: list[Line] = [
        make_sentence(text),
        make_formula(lower, "=", Smallest(x, x), "and", upper, "=", Largest(x, x)),
        *(_state_estimator(param, formula) for param, formula in formulas.items()),
    ]
    return OrderEstimates(formulas, lines)


def _estimate_by_median(model: SymbolicModel, param: Expression) -> OrderEstimates | None:
    """Handle a parameter that enters the log-density only through -c |g(x) - h(param)|, with c > 0."""
    x = model.x
    coefficient, deviation = split_factors(split_summands(model.log_density, [param]).dependent, [param])
    if not isinstance(deviation, sympy.Abs) or depends_on(coefficient, [x]):
        return None
    if model.region.prove_sign(coefficient) != -1:
        return None
    terms = collect_terms(deviation.args[0], x, model.unknowns)
    offset = terms.pop(S.One, S.Zero)
    if len(terms) != 1:
        return None
    ((term, scale),) = terms.items()
    solutions = solve_by_inversion(model.simplify(-offset / scale), param, Median(term, x), model.region)
    if len(solutions) != 1 or depends_on(solutions[0], model.unknowns) or depends_on(scale, [param]):
        return None
    (estimate,) = solutions
    clipped = clip_to_range(model, param, estimate)
    lines: list[Line] = [
        make_sentence(
            "The log-likelihood is not differentiable at the observations. It is largest where {} is smallest. "
            "That sum decreases while more observations lie ahead than behind, and increases after, so it is "
            "least at the median.",
            model.sample.build_sum(deviation),
        ),
        make_sentence(
            "If {} is even the estimate is not unique: anything between the two middle values will do, "
            "and we take their midpoint.",
            model.n,
        ),
        _state_estimator(param, estimate),
        *clipped.lines,
    ]
    return OrderEstimates({param: clipped.formula}, lines, is_unique=False)
