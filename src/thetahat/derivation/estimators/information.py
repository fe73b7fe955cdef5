"""Fisher information, the Cramér-Rao bound and the asymptotic distribution of the maximum likelihood estimator."""

import itertools
from collections.abc import Mapping
from typing import NamedTuple

import sympy

from thetahat.derivation.algebra.model import SymbolicModel
from thetahat.derivation.algebra.simplification import measure_complexity
from thetahat.derivation.algebra.statistics import Expression
from thetahat.derivation.algebra.terms import depends_on
from thetahat.derivation.expectations.expectation import ExpectationCalculator, compute_partial_expectation
from thetahat.derivation.expectations.integral_table import NoClosedFormError
from thetahat.derivation.steps import Line, Step, make_formula, make_notation, make_sentence

_INFORMATION_TITLE = "Fisher information"
_BOUND_TITLE = "Cramér-Rao bound"

# Limits on what is displayed.
_MAX_DISPLAYED_ROW_COMPLEXITY = 32
_MAX_DISPLAYED_INTEGRAND_COMPLEXITY = 30
_MAX_DISPLAYED_BOUND_COMPLEXITY = 40
# Limits on what is simplified.
_MAX_COMPLEXITY_TO_SIMPLIFY_COVARIANCE = 60
_MAX_UNMASKED_ENTRY_COMPLEXITY = 25
_MAX_MASKS_TO_SIMPLIFY_INVERSE = 3


class Normal(NamedTuple):
    """The asymptotic normal distribution of the estimator."""

    mean: Expression
    covariance: Expression


class FisherInformation(NamedTuple):
    """The information in one observation, and what follows from it for a sample."""

    matrix: Expression | None = None  # None if the model is not regular.
    inverse: Expression | None = None  # None also if the matrix is singular.
    steps: tuple[Step, ...] = ()
    cramer_rao_bounds: Mapping[Expression, Expression] = {}
    asymptotic_distribution: Normal | None = None


def derive_information(model: SymbolicModel) -> FisherInformation:
    if not model.is_regular:
        return FisherInformation(steps=(Step(_INFORMATION_TITLE, (_explain_irregularity(model),)),))
    params = model.unknowns
    entries = {pair: _compute_entry(model, *pair) for pair in itertools.combinations_with_replacement(params, 2)}
    matrix = sympy.ImmutableMatrix([[entries.get((a, b), entries.get((b, a))) for b in params] for a in params])
    information_step = _build_information_step(model, matrix, entries)
    inverse = _invert_matrix(model, matrix)
    if inverse is None:
        text = "The information is singular: the unknowns cannot all be identified, and there is no bound."
        return FisherInformation(matrix, steps=(information_step, Step(_BOUND_TITLE, (make_sentence(text),))))
    covariance = inverse.applyfunc(lambda entry: _divide_by_sample_size(model, entry))
    return FisherInformation(
        matrix,
        inverse,
        steps=(information_step, _build_bound_step(model, covariance), _build_asymptotic_step(model, covariance)),
        cramer_rao_bounds={param: covariance[index, index] for index, param in enumerate(params)},
        asymptotic_distribution=Normal(sympy.ImmutableMatrix(params), covariance),
    )


def compute_cramer_rao_bound(model: SymbolicModel, inverse_information: Expression, target: Expression) -> Expression:
    """Return the lower bound on the variance of an unbiased estimator of `target`, a function of the parameters."""
    gradient = sympy.Matrix([target.diff(param) for param in model.unknowns])
    return (gradient.T * inverse_information * gradient)[0] / model.n


def _divide_by_sample_size(model: SymbolicModel, entry: Expression) -> Expression:
    if measure_complexity(entry) < _MAX_COMPLEXITY_TO_SIMPLIFY_COVARIANCE:
        return model.simplify(entry / model.n)
    return entry / model.n


def _build_integrand(model: SymbolicModel, first: Expression, second: Expression) -> Expression:
    """Return a function of x whose expectation is the information entry, without differentiating a kink twice."""
    if model.has_kink(first) and model.has_kink(second):
        return model.compute_score(first) * model.compute_score(second)
    if model.has_kink(second):
        return -model.differentiate(model.compute_score(second), first)
    return -model.differentiate(model.compute_score(first), second)


def _compute_entry(model: SymbolicModel, first: Expression, second: Expression) -> Expression:
    """Try minus the expected Hessian, then the covariance of the scores. Otherwise leave an integral or a sum."""
    integrand = _build_integrand(model, first, second)
    for term in dict.fromkeys([integrand, model.compute_score(first) * model.compute_score(second)]):
        calculator = ExpectationCalculator(model)
        try:
            entry = calculator.compute_expectation(term)
        except NoClosedFormError:
            continue
        if not calculator.conditions:
            return model.simplify(entry)
    return compute_partial_expectation(model, integrand)


def _invert_matrix(model: SymbolicModel, matrix: Expression) -> Expression | None:
    """Invert by the adjugate, treating complex entries as symbols. Return None if `matrix` is singular."""
    masks = {
        entry: sympy.Dummy(real=True) for entry in matrix if measure_complexity(entry) > _MAX_UNMASKED_ENTRY_COMPLEXITY
    }
    originals = {mask: entry for entry, mask in masks.items()}
    masked = matrix.applyfunc(lambda entry: masks.get(entry, entry))
    determinant = masked.det(method="berkowitz")
    if not _is_unevaluated(matrix) and model.region.decide_equality(determinant.xreplace(originals), sympy.S.Zero):
        return None
    inverse = masked.adjugate(method="berkowitz") / determinant
    if len(masks) > _MAX_MASKS_TO_SIMPLIFY_INVERSE:
        return inverse.xreplace(originals)
    return inverse.applyfunc(lambda entry: model.simplify(entry).xreplace(originals))


def _is_unevaluated(formula: Expression) -> bool:
    return bool(formula.has(sympy.Integral, sympy.Sum))


def _is_too_wide(matrix: Expression) -> bool:
    max_row_complexity = max(sum(map(measure_complexity, row)) for row in matrix.tolist())
    return max_row_complexity > _MAX_DISPLAYED_ROW_COMPLEXITY or _is_unevaluated(matrix)


def _explain_irregularity(model: SymbolicModel) -> Line:
    if model.support_unknowns:
        text = (
            "The support depends on {}, so the model is not regular. The proof of the Cramér-Rao bound "
            "differentiates the density's integral under the integral sign, and here the limits move too. So "
            "the bound does not apply, nor does the usual normal limit, and an estimator may well do better."
        )
        return make_sentence(text, model.support_unknowns)
    text = (
        "The likelihood is not a smooth function of {}, so the model is not regular. There is no Fisher "
        "information, and neither the Cramér-Rao bound nor the usual normal limit applies."
    )
    return make_sentence(text, [param for param in model.unknowns if not model.is_regular_in(param)])


def _build_information_step(
    model: SymbolicModel, matrix: Expression, entries: dict[tuple[Expression, ...], Expression]
) -> Step:
    """`entries` holds the upper triangle of `matrix`, by pair of parameters."""
    params = list(model.unknowns)
    label = make_notation("information", params)
    text = (
        "The support does not depend on {}, so the model is regular. The Fisher information in one "
        "observation is the variance of its score."
    )
    lines: list[Line] = [make_sentence(text, params)]
    if nonsmooth_params := list(filter(model.has_kink, params)):
        text = "The log-density has a kink in {}, so this is not minus the expected second derivative."
        lines.append(make_sentence(text, nonsmooth_params))
    if len(params) == 1:
        lines.append(make_formula(label, "=", *_build_definition_chain(model, params[0]), "=", matrix[0]))
    elif _is_too_wide(matrix):
        lines += [make_formula(make_notation("entry", *pair), "=", entry) for pair, entry in entries.items()]
    else:
        lines.append(make_formula(label, "=", matrix))
    if _is_unevaluated(matrix):
        text = "What has no closed form is left to be evaluated: put in numbers, and call `evalf`."
        lines.append(make_sentence(text))
    return Step(_INFORMATION_TITLE, tuple(lines))


def _build_definition_chain(model: SymbolicModel, param: Expression) -> list[object]:
    """Return the formula parts for the information's definition, and for its integrand if that is short."""
    notation_kind = "squared score" if model.has_kink(param) else "negative hessian"
    definition = make_notation("expectation", make_notation(notation_kind, param))
    integrand = _build_integrand(model, param, param)
    if depends_on(integrand, [model.x]) and measure_complexity(integrand) < _MAX_DISPLAYED_INTEGRAND_COMPLEXITY:
        return [definition, "=", make_notation("expectation", integrand)]
    return [definition]


def _build_bound_step(model: SymbolicModel, covariance: Expression) -> Step:
    params = list(model.unknowns)
    estimator = make_notation("estimator")
    variance = make_notation("variance", estimator)
    covariance_label = make_notation("inverse information", params, model.n)
    lines: list[Line] = []
    if len(params) == 1:
        lines.append(make_sentence("Every unbiased estimator {} of {} has", estimator, *params))
        lines.append(make_formula(variance, "≥", covariance_label if _is_too_wide(covariance) else covariance[0]))
    else:
        text = "For an unbiased estimator {} of any one unknown, the bound is its diagonal entry in {}."
        lines.append(make_sentence(text, estimator, covariance_label))
        for index, param in enumerate(params):
            bound = covariance[index, index]
            if measure_complexity(bound) < _MAX_DISPLAYED_BOUND_COMPLEXITY and not _is_unevaluated(bound):
                lines.append(make_formula(variance, "≥", bound, "for", param))
    return Step(_BOUND_TITLE, tuple(lines))


def _build_asymptotic_step(model: SymbolicModel, covariance: Expression) -> Step:
    params = list(model.unknowns)
    estimators = [make_notation("hat", param) for param in params]
    covariance_label = make_notation("inverse information", params, model.n)
    text = "If the true value is inside the parameter space, then for large {} the estimator is close to normal."
    lines: list[Line] = [make_sentence(text, model.n)]
    if len(params) == 1:
        variance = covariance_label if _is_too_wide(covariance) else covariance[0]
        lines.append(make_formula(estimators[0], "≈", make_notation("normal", params[0], variance)))
    else:
        distribution = make_notation("normal", make_notation("vector", params), covariance_label)
        lines.append(make_formula(make_notation("vector", estimators), "≈", distribution))
        if not _is_too_wide(covariance):
            lines.append(make_formula(covariance_label, "=", covariance))
    return Step("Asymptotic normality", tuple(lines))
