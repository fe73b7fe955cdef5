"""The maximum likelihood estimator: order statistics first, then the score equations for the other unknowns."""

from dataclasses import dataclass
from typing import Any, Literal

import sympy
from sympy import S

from thetahat.derivation.algebra.model import SymbolicModel
from thetahat.derivation.algebra.statistics import Expression
from thetahat.derivation.algebra.terms import depends_on
from thetahat.derivation.estimators.boundaries import constrain_root
from thetahat.derivation.estimators.implicit_equations import Equation, rearrange_score_equation
from thetahat.derivation.estimators.order_statistics import find_order_estimates
from thetahat.derivation.estimators.score_equations import Elimination, explain_solution, solve_score_equations
from thetahat.derivation.estimators.second_order import justify_maximum
from thetahat.derivation.estimators.sufficiency import is_full_rank_exponential_family
from thetahat.derivation.expectations.evaluation_points import build_test_points
from thetahat.derivation.steps import Line, Step, make_formula, make_notation, make_sentence

EstimatorKind = Literal["closed", "order_statistic", "implicit"]
Formulas = dict[Expression, Expression]  # By parameter.


@dataclass(frozen=True)
class MaximumLikelihood:
    """The derived estimator.

    Attributes:
        formulas: In terms of the data, and of any unknowns that have no formula.
        equations: The reduced score equations for the unknowns that have no formula.
        is_consistent: True if the model's structure proves that an implicit estimator is consistent.
        test_samples: Simulated samples, each with its parameter values, on which to verify the formulas.
    """

    kind: EstimatorKind
    formulas: Formulas
    equations: tuple[Expression, ...] = ()
    steps: tuple[Step, ...] = ()
    is_unique: bool = True
    is_consistent: bool | None = None
    test_samples: tuple[dict[Expression, Any], ...] = ()


def derive_mle(model: SymbolicModel) -> MaximumLikelihood:
    order_estimates = find_order_estimates(model)
    score_params = [param for param in model.unknowns if param not in order_estimates.formulas]
    elimination = solve_score_equations(model, score_params)
    unsolved = list(elimination.unsolved_scores)

    roots, solution_lines = _constrain_and_explain_roots(model, elimination, score_params)
    formulas = _back_substitute(model, order_estimates.formulas | roots)
    explicit_formulas = select_explicit_formulas(model, formulas)
    equations = {
        param: rearrange_score_equation(model, score.xreplace(explicit_formulas), unsolved)
        for param, score in elimination.unsolved_scores.items()
        if not model.is_integer_param(param)
    }
    solution_lines += _explain_equations(equations, is_partly_solved=bool(elimination.solutions))
    solution_lines += _explain_irregular_params(model, unsolved)

    steps = [Step("Order statistics", tuple(order_estimates.lines))]
    if score_params:
        steps += [
            _build_score_step(model, score_params),
            Step("Solution", tuple(solution_lines)),
            Step("Why it is a maximum", tuple(justify_maximum(model, elimination))),
        ]
    steps.append(_build_result_step(model, formulas, unsolved))

    kind: EstimatorKind = "closed"
    if unsolved:
        kind = "implicit"
    elif order_estimates.formulas:
        kind = "order_statistic"
    return MaximumLikelihood(
        kind,
        formulas,
        equations=tuple(
            sympy.Eq(*equation, evaluate=False) for param, equation in equations.items() if not model.has_kink(param)
        ),
        steps=tuple(step for step in steps if step.lines),
        is_unique=order_estimates.is_unique,
        is_consistent=True if unsolved and is_full_rank_exponential_family(model) else None,
        test_samples=tuple(point.params_and_sample for point in build_test_points(model)),
    )


def select_explicit_formulas(model: SymbolicModel, formulas: Formulas) -> Formulas:
    """Return the formulas that contain no unknown parameter."""
    return {param: formula for param, formula in formulas.items() if not depends_on(formula, model.unknowns)}


def _constrain_and_explain_roots(
    model: SymbolicModel, elimination: Elimination, params: list[Expression]
) -> tuple[Formulas, list[Line]]:
    """Return each root constrained to its parameter's range, and the lines that derive them."""
    formulas: Formulas = {}
    lines: list[Line] = []
    unsolved = list(params)
    for index, solution in enumerate(elimination.solutions):
        param = solution.param
        unsolved.remove(param)
        lines += explain_solution(model, solution, elimination.solutions[:index], unsolved)
        constrained = constrain_root(model, param, solution.root, solution.score)
        if constrained.lines and depends_on(solution.root, unsolved):
            # The remaining equations were derived from the unconstrained root.
            formulas[param] = solution.root
            text = "That holds where it is in the range of {}. Otherwise the maximum is on the boundary."
            lines.append(make_sentence(text, param))
        else:
            formulas[param] = constrained.formula
            lines += constrained.lines
    return formulas, lines


def _back_substitute(model: SymbolicModel, formulas: Formulas) -> Formulas:
    for _ in range(len(formulas)):
        formulas = {param: formula.xreplace(formulas) for param, formula in formulas.items()}
    return {param: model.simplify_statistic(formulas[param]) for param in model.unknowns if param in formulas}


def _build_score_step(model: SymbolicModel, params: list[Expression]) -> Step:
    continuous_params = [param for param in params if not model.is_integer_param(param)]
    lines: list[Line] = []
    if continuous_params:
        lines.append(make_sentence("At a smooth maximum inside the parameter space, the score is zero."))
    for param in continuous_params:
        lines.append(make_formula(make_notation("score", param), "=", model.compute_sample_score(param), "=", S.Zero))
    return Step("Score equations" if len(continuous_params) > 1 else "Score equation", tuple(lines))


def _explain_equations(equations: dict[Expression, Equation], is_partly_solved: bool) -> list[Line]:
    if not equations:
        return []
    if is_partly_solved:
        introduction = "What is left reduces to"
    elif len(equations) > 1:
        introduction = "These equations reduce to"
    else:
        introduction = "This equation reduces to"
    return [
        make_sentence("No closed form was found for {}. " + introduction, list(equations)),
        *(equation.to_formula() for equation in equations.values()),
    ]


def _explain_irregular_params(model: SymbolicModel, unsolved: list[Expression]) -> list[Line]:
    """Say why a root of the score may not be the estimate of an integer, support or nonsmooth parameter."""
    integer_params, continuous_params = sympy.sift(unsolved, model.is_integer_param, binary=True)
    support_params, other_params = sympy.sift(continuous_params, model.affects_support, binary=True)
    nonsmooth_params = list(filter(model.has_kink, other_params))
    lines: list[Line] = []
    if integer_params:
        text = (
            "An integer parameter has no derivative to take. For {}, compare the likelihoods of the values that "
            "the data allow."
        )
        lines.append(make_sentence(text, integer_params))
    if support_params:
        text = (
            "The support depends on {}, but the likelihood was not shown to be monotone. So the estimate "
            "need not be an extreme observation: a root must keep every observation in the support, and be "
            "compared with the likelihood at the ends of that range."
        )
        lines.append(make_sentence(text, support_params))
    if nonsmooth_params:
        text = "The log-likelihood is not differentiable everywhere in {}, so the score may jump past zero."
        lines.append(make_sentence(text, nonsmooth_params))
    return lines


def _build_result_step(model: SymbolicModel, formulas: Formulas, unsolved: list[Expression]) -> Step:
    labels = {param: make_notation("hat", param) for param in model.unknowns}
    lines: list[Line] = []
    if unsolved:
        lines.append(make_sentence("Find {} numerically, as `fit` does.", [labels[param] for param in unsolved]))
    for param, formula in formulas.items():
        substitutions = [make_formula(other, "=", labels[other]) for other in unsolved if depends_on(formula, [other])]
        if substitutions:
            lines.append(make_formula(labels[param], "=", formula, "at", substitutions))
        else:
            lines.append(make_formula(labels[param], "=", formula))
    return Step("Maximum likelihood estimator", tuple(lines))
