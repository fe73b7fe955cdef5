"""Method-of-moments estimators in closed form."""

from typing import NamedTuple

import numpy as np
import sympy

from thetahat.derivation.algebra.model import SymbolicModel
from thetahat.derivation.algebra.numeric import evaluate_array, evaluate_scalar
from thetahat.derivation.algebra.simplification import measure_complexity
from thetahat.derivation.algebra.solving import find_roots
from thetahat.derivation.algebra.statistics import Expression, Mean
from thetahat.derivation.algebra.terms import depends_on
from thetahat.derivation.expectations.evaluation_points import build_test_points
from thetahat.derivation.expectations.expectation import ExpectationCalculator, build_inequality
from thetahat.derivation.expectations.integral_table import DivergenceError, NoClosedFormError
from thetahat.derivation.steps import Line, Notation, Step, make_formula, make_notation, make_sentence

_TITLE = "Method of moments"
_MAX_REDUNDANT_MOMENTS = 2
_RANK_TOLERANCE = 1e-12
# A root is accepted if it recovers its parameter within this tolerance at more than this fraction of random points.
_RECOVERY_TOLERANCE = 1e-7
_MIN_RECOVERED_FRACTION = 0.9


class MomentEstimators(NamedTuple):
    formulas: dict[Expression, Expression]  # For the unknowns that have a closed form.
    step: Step | None = None


class _MomentEquation(NamedTuple):
    label: Notation
    population_moment: Expression
    sample_moment: Expression


class _CandidateRoot(NamedTuple):
    residual: Expression  # The left-hand side of the equation residual = 0 that `root` solves.
    param: Expression
    root: Expression


def derive_moment_estimators(model: SymbolicModel) -> MomentEstimators:
    """Match the lowest moments that give one independent equation for each unknown."""
    calculator = ExpectationCalculator(model)
    unknown_count = len(model.unknowns)
    equations: list[_MomentEquation] = []
    lines: list[Line] = []
    for order in range(1, unknown_count + _MAX_REDUNDANT_MOMENTS + 1):
        if len(equations) == unknown_count:
            break
        raw_label = make_notation("expectation", model.x**order)
        is_mean_matched = bool(equations) and equations[0].sample_moment == Mean(model.x, model.x)
        build_equation = _build_central_equation if is_mean_matched else _build_raw_equation
        try:
            equation = build_equation(calculator, order)
        except DivergenceError:
            return _report_failure(make_sentence("{} is not finite, so the method does not apply.", raw_label))
        except NoClosedFormError:
            text = "No closed form was found for {}, so the moments would have to be matched numerically."
            return _report_failure(make_sentence(text, raw_label))
        if _is_independent(model, equation, equations):
            equations.append(equation)
        else:
            moment = make_formula(equation.label, "=", equation.population_moment)
            lines.append(make_sentence("{} says nothing new about the unknowns.", moment))
    if len(equations) < unknown_count:
        return _report_failure(*lines, make_sentence("The first moments do not determine the unknowns."))

    noun = "moments" if len(equations) > 1 else "moment"
    lines.append(make_sentence(f"Set the model's {noun} equal to the sample's."))
    lines += [make_formula(label, "=", population, "=", sample) for label, population, sample in equations]
    if conditions := calculator.find_strongest_conditions():
        lines.append(make_sentence("This needs {}.", list(map(build_inequality, conditions))))
    formulas = _solve_equations(model, equations, conditions)
    lines += [make_formula(make_notation("tilde", param), "=", formula) for param, formula in formulas.items()]
    if unsolved := [param for param in model.unknowns if param not in formulas]:
        lines.append(make_sentence("No closed form was found for {}.", unsolved))
    return MomentEstimators(formulas, Step(_TITLE, tuple(lines)))


def _report_failure(*lines: Line) -> MomentEstimators:
    return MomentEstimators({}, Step(_TITLE, lines))


def _build_raw_equation(calculator: ExpectationCalculator, order: int) -> _MomentEquation:
    model = calculator.model
    power = model.x**order
    sample_moment = model.simplify_statistic(model.sample.build_sum(power) / model.n)
    return _MomentEquation(make_notation("expectation", power), calculator.compute_expectation(power), sample_moment)


def _build_central_equation(calculator: ExpectationCalculator, order: int) -> _MomentEquation:
    model = calculator.model
    x = model.x
    mean = calculator.compute_expectation(x)
    binomial_terms = [
        calculator.compute_expectation(x**k) * sympy.binomial(order, k) * (-mean) ** (order - k)
        for k in range(order + 1)
    ]
    label = make_notation("variance", x) if order == 2 else make_notation("central moment", x, order)
    sample_moment = model.sample.build_sum((x - Mean(x, x)) ** order) / model.n
    return _MomentEquation(label, model.simplify(sympy.Add(*binomial_terms)), sample_moment)


def _is_independent(model: SymbolicModel, equation: _MomentEquation, earlier: list[_MomentEquation]) -> bool:
    """Whether the Jacobian of the moments still has full row rank with `equation`, at some test point."""
    if not depends_on(equation.population_moment, model.unknowns):
        return False
    if not earlier:
        return True
    moments = sympy.Matrix([member.population_moment for member in (*earlier, equation)])
    jacobian = moments.jacobian(model.unknowns)
    for point in build_test_points(model):
        values = jacobian.applyfunc(lambda entry, params=point.params: evaluate_scalar(entry, params))
        if values.has(sympy.nan) or abs((values * values.T).det()) > _RANK_TOLERANCE * values.norm() ** 2:
            return True
    return False


def _solve_equations(
    model: SymbolicModel, equations: list[_MomentEquation], conditions: list[Expression]
) -> dict[Expression, Expression]:
    """Eliminate one unknown at a time, with a dummy symbol for each sample moment."""
    population_moments = {}
    sample_moments = {}
    for equation in equations:
        is_positive = model.region.prove_sign(equation.population_moment) == 1
        mask = sympy.Dummy(positive=True) if is_positive else sympy.Dummy(real=True)
        population_moments[mask] = equation.population_moment
        sample_moments[mask] = equation.sample_moment
    residuals = [moment - mask for mask, moment in population_moments.items()]
    solution: dict[Expression, Expression] = {}
    while candidates := _find_candidate_roots(model, residuals, population_moments, conditions):
        best = min(
            candidates, key=lambda candidate: (len(candidate.root.free_symbols), measure_complexity(candidate.root))
        )
        substitution = {best.param: best.root}
        solution = {param: formula.xreplace(substitution) for param, formula in solution.items()} | substitution
        residuals = [model.simplify(other.xreplace(substitution)) for other in residuals if other != best.residual]
    return {
        param: model.simplify(model.simplify(solution[param]).xreplace(sample_moments))
        for param in model.unknowns
        if param in solution and not depends_on(solution[param], model.unknowns)
    }


def _find_candidate_roots(
    model: SymbolicModel,
    residuals: list[Expression],
    population_moments: dict[Expression, Expression],
    conditions: list[Expression],
) -> list[_CandidateRoot]:
    """Return the Fisher-consistent roots: those that map the population moments back to their parameter."""
    candidates = []
    for residual in residuals:
        for param in model.unknowns:
            if not depends_on(residual, [param]):
                continue
            for root in find_roots(residual, param, model.region) or []:
                if _equals_param(model, root.xreplace(population_moments), param, conditions):
                    candidates.append(_CandidateRoot(residual, param, root))
    return candidates


def _equals_param(model: SymbolicModel, formula: Expression, param: Expression, conditions: list[Expression]) -> bool:
    points = model.region.random_points
    errors = abs(evaluate_array(formula, points) - points[param]) / (1 + abs(points[param]))
    # The formulas for the moments are meaningless where the moments do not exist.
    condition_masks = [evaluate_array(condition, points) > 0 for condition in conditions]
    valid_mask = np.all([np.isfinite(points[param]), *condition_masks], axis=0)
    return bool(valid_mask.any() and (errors[valid_mask] < _RECOVERY_TOLERANCE).mean() > _MIN_RECOVERED_FRACTION)
