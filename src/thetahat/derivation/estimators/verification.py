"""Verification of derived estimators against the numerical fit, which shares none of their algebra."""

from collections.abc import Mapping

import numpy as np
import sympy

from thetahat.core.errors import Error
from thetahat.data import validation
from thetahat.derivation.algebra.model import SymbolicModel
from thetahat.derivation.algebra.numeric import Point, evaluate_array, evaluate_scalar
from thetahat.derivation.algebra.statistics import Expression
from thetahat.derivation.estimators.maximum_likelihood import MaximumLikelihood
from thetahat.estimation import pipeline
from thetahat.family.declaration import Family
from thetahat.models.family_model import build_family_model

# An equation holds if its residual is at most _EQUATION_RTOL · (sum of the terms' magnitudes + _MAGNITUDE_OFFSET).
_EQUATION_RTOL = 1e-5
_MAGNITUDE_OFFSET = 1e-3
_LOGLIK_TOLERANCE = 1e-7


def compare_with_numerical_fit(
    family: Family, model: SymbolicModel, fixed: Mapping[str, float], mle: MaximumLikelihood
) -> list[bool]:
    """Return whether the two agree, for each test sample on which the comparison is conclusive."""
    agreements = []
    for point in mle.test_samples:
        fixed_values = {**fixed, **{param.name: point[param] for param in model.ranges if param not in model.unknowns}}
        trials = fixed_values.pop(family.trials_name) if family.trials_name else None
        try:
            solution = pipeline.fit_model(
                build_family_model(family), validation.read_dataset(point[model.x], trials=trials), fixed_values, {}
            )
        except Error:
            continue
        fitted_point = point | {param: solution.params[param.name] for param in model.unknowns}
        if mle.kind == "implicit":
            if solution.status == "ok":
                agreements.append(_satisfies_derivation(model, mle, fitted_point))
        elif _satisfies_derivation(model, mle, fitted_point):
            agreements.append(True)
        else:
            derived_point = point | {param: evaluate_scalar(formula, point) for param, formula in mle.formulas.items()}
            loglik_gain = _compute_loglik(model, derived_point) - _compute_loglik(model, fitted_point)
            if loglik_gain > _LOGLIK_TOLERANCE:
                continue  # The numerical fit missed the maximum, so the comparison is inconclusive.
            agreements.append(not mle.is_unique and abs(loglik_gain) <= _LOGLIK_TOLERANCE)
    return agreements


def _satisfies_derivation(model: SymbolicModel, mle: MaximumLikelihood, point: Point) -> bool:
    equations = list(mle.formulas.items())
    # If the support depends on an unknown, the maximum need not be a root of the score.
    if not model.support_unknowns:
        equations += [equation.args for equation in mle.equations]
    return all(_satisfies_equation(left, right, point) for left, right in equations)


def _satisfies_equation(left: Expression, right: Expression, point: Point) -> bool:
    terms = [evaluate_scalar(term, point) for term in (*sympy.Add.make_args(left), *sympy.Add.make_args(-right))]
    return bool(abs(sum(terms)) <= _EQUATION_RTOL * (np.abs(terms).sum() + _MAGNITUDE_OFFSET))


def _compute_loglik(model: SymbolicModel, point: Point) -> float:
    """Return -inf if the data are outside the support, or a parameter is outside its range."""
    ranges = {model.x: model.support} | {param: model.ranges[param] for param in model.unknowns}
    for symbol, limits in ranges.items():
        values = point[symbol]
        if np.min(values) < evaluate_scalar(limits.lower, point) or np.max(values) > evaluate_scalar(
            limits.upper, point
        ):
            return -np.inf
    densities = np.broadcast_to(evaluate_array(model.density.formula, point), point[model.x].shape)
    return float(np.log(densities).sum()) if np.all(densities > 0) else -np.inf
