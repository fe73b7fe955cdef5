"""Solution of the score equations, by eliminating one unknown at a time."""

from typing import NamedTuple

import sympy
from sympy import S

from thetahat.derivation.algebra.model import SymbolicModel
from thetahat.derivation.algebra.numeric import evaluate_scalar
from thetahat.derivation.algebra.simplification import expand_products, measure_complexity
from thetahat.derivation.algebra.solving import find_roots
from thetahat.derivation.algebra.statistics import Expression, Total
from thetahat.derivation.algebra.terms import depends_on, find_statistics, is_finite
from thetahat.derivation.estimators.implicit_equations import rearrange_score_equation
from thetahat.derivation.expectations.evaluation_points import build_test_points
from thetahat.derivation.steps import Line, make_formula, make_sentence


class ScoreSolution(NamedTuple):
    """The only admissible root of one score equation."""

    param: Expression
    score: Expression  # With the earlier roots substituted, and `param` outside every sum.
    root: Expression
    rejected_roots: list[tuple[Expression, str]]  # Each with the reason.


class Elimination(NamedTuple):
    solutions: list[ScoreSolution]  # In order of elimination.
    unsolved_scores: dict[Expression, Expression]  # The profile score of each remaining unknown.


def solve_score_equations(model: SymbolicModel, params: list[Expression]) -> Elimination:
    """Solve for as many of `params` as possible. Prefer a root that is free of the others, then a simple one."""
    solutions: list[ScoreSolution] = []
    scores = {param: model.compute_sample_score(param) for param in params}
    while True:
        attempts = (_solve_score(model, param, scores[param]) for param in filter(model.is_differentiable_in, scores))
        candidates = [solution for solution in attempts if solution is not None]
        if not candidates:
            return Elimination(solutions, scores)
        best = min(
            candidates, key=lambda solution: (depends_on(solution.root, scores), measure_complexity(solution.root))
        )
        solutions.append(best)
        del scores[best.param]
        # A root that is free of the remaining unknowns is a constant in their equations, and reads better as a symbol.
        if depends_on(best.root, scores):
            scores = {param: _substitute_root(model, score, best) for param, score in scores.items()}


def _solve_score(model: SymbolicModel, param: Expression, score: Expression) -> ScoreSolution | None:
    """Return None unless exactly one root can be the maximum."""
    score = _move_out_of_sums(model, score, param)
    roots = find_roots(score, param, model.region)
    if not roots or (roots[0].has(sympy.atan2) and not _covers_full_circle(model, param)):
        return None
    infeasible_roots = [root for root in roots if _is_out_of_range(model, param, root)]
    rejected_roots = [(root, "lies outside the parameter's range") for root in infeasible_roots]
    candidates = [root for root in roots if root not in infeasible_roots]
    if len(candidates) > 1:
        second_derivative = score.diff(param)
        minima = [
            root for root in candidates if _is_positive_at_test_points(model, second_derivative.xreplace({param: root}))
        ]
        rejected_roots += [(root, "is a minimum on simulated samples") for root in minima]
        candidates = [root for root in candidates if root not in minima]
    return ScoreSolution(param, score, candidates[0], rejected_roots) if len(candidates) == 1 else None


def _covers_full_circle(model: SymbolicModel, param: Expression) -> bool:
    """Whether the range of `param` contains (-π, π), the range of atan2."""
    limits = model.ranges[param]
    return bool(
        (-limits.lower - sympy.pi).is_extended_nonnegative and (limits.upper - sympy.pi).is_extended_nonnegative
    )


def _move_out_of_sums(model: SymbolicModel, score: Expression, param: Expression) -> Expression:
    """Expand the sums that contain `param` until it is outside them, where possible. Leave the other sums intact."""
    dependent_sums = [total for total in find_statistics(score) if depends_on(total, [param])]
    return score.xreplace({total: model.sample.expand_sums(total, [param]) for total in dependent_sums})


def _is_out_of_range(model: SymbolicModel, param: Expression, root: Expression) -> bool:
    limits = model.ranges[param]
    if is_finite(limits.lower) and model.region.prove_sign(limits.lower - root) in (0, 1):
        return True
    if is_finite(limits.upper) and model.region.prove_sign(root - limits.upper) in (0, 1):
        return True
    return bool(root.has(S.ImaginaryUnit))


def _is_positive_at_test_points(model: SymbolicModel, formula: Expression) -> bool:
    values = [evaluate_scalar(formula, point.params_and_sample) for point in build_test_points(model)]
    return bool(values) and all(value > 0 for value in values)


def _substitute_root(model: SymbolicModel, score: Expression, solution: ScoreSolution) -> Expression:
    """Return the least complex form of `score` with the solved parameter profiled out."""
    score = _move_out_of_sums(model, score, solution.param).xreplace({solution.param: solution.root})
    score = score.replace(
        lambda node: isinstance(node, Total), lambda total: model.sample.build_sum(model.simplify(total.term))
    )
    simplified_termwise = sympy.Add(*map(model.simplify, sympy.Add.make_args(score)))
    return min(score, simplified_termwise, expand_products(score), key=measure_complexity)


def explain_solution(
    model: SymbolicModel, solution: ScoreSolution, earlier_solutions: list[ScoreSolution], unsolved: list[Expression]
) -> list[Line]:
    """Describe one elimination step. `unsolved` lists the unknowns that remain after it."""
    param = solution.param
    lines: list[Line] = []
    if substituted := [earlier.param for earlier in earlier_solutions if depends_on(earlier.root, [param])]:
        lines.append(make_sentence("With {} substituted, the score equation for {} becomes", substituted, param))
        lines.append(rearrange_score_equation(model, solution.score, [param]).to_formula())
    unsolved_first = dict.fromkeys([*unsolved, *model.unknowns])
    if given_params := [other for other in unsolved_first if depends_on(solution.root, [other])]:
        lines.append(make_sentence("For any given {}, solving for {} gives", given_params, param))
    else:
        lines.append(make_sentence("Solving for {} gives", param))
    lines.append(make_formula(param, "=", model.simplify_statistic(solution.root)))
    for root, reason in solution.rejected_roots:
        lines.append(make_sentence(f"Another root, {{}}, {reason} and is discarded.", model.simplify_statistic(root)))
    return lines
