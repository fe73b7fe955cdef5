"""The normalising constant of a density that was specified without one."""

import contextlib
from dataclasses import replace

import sympy
from sympy import S

from thetahat.derivation.algebra.model import SymbolicModel
from thetahat.derivation.algebra.statistics import Expression
from thetahat.derivation.expectations.evaluation_points import build_test_points
from thetahat.derivation.expectations.integral_table import NoClosedFormError
from thetahat.derivation.expectations.substitutions import integrate_by_substitution

_TOTAL_MASS_TOLERANCE = 1e-3


def evaluate_normalizing_constant(model: SymbolicModel) -> SymbolicModel:
    """Replace the normalising integral or sum by its closed form. Return `model` if none is found."""
    (constant,) = model.density.formula.atoms(sympy.Integral, sympy.Sum)

    def replace_constant(value: Expression) -> SymbolicModel:
        formula = model.density.formula.xreplace({constant: value})
        return replace(model, density=replace(model.density, formula=formula))

    unnormalized = replace_constant(S.One)
    if not model.is_discrete:
        with contextlib.suppress(NoClosedFormError):
            return replace_constant(unnormalized.simplify(integrate_by_substitution(unnormalized, S.One).formula))
        if constant.has(S.Infinity, -S.Infinity):
            return model
    value = constant.doit()
    if isinstance(value, sympy.Piecewise):
        value = value.args[0].expr
    if value.has(sympy.Integral, sympy.Sum, sympy.Piecewise):
        return model
    # SymPy's result may hold for only some parameter values, so check that the total mass is 1.
    candidate = replace_constant(unnormalized.simplify(value))
    total_masses = [point.masses.sum() for point in build_test_points(candidate)]
    if total_masses and all(abs(mass - 1) < _TOTAL_MASS_TOLERANCE for mass in total_masses):
        return candidate
    return model
