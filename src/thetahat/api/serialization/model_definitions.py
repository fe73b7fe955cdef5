"""Build models from their definitions: a typed density, an entry in a stored fit, or a pickle."""

import copyreg
import functools
import json
from collections.abc import Mapping
from typing import Any

import numpy as np

from thetahat.core.interrupts import defer_interrupts
from thetahat.data.design.predictors import Predictor
from thetahat.estimation.diagnosis import user_model_checks
from thetahat.family import catalogue
from thetahat.family.declaration import Family
from thetahat.models.family_model import FamilyModel, build_family_model
from thetahat.models.function_model import FunctionModel, build_stored_function_model
from thetahat.models.mixture_model import MixtureModel, build_mixture_model
from thetahat.models.model import Model
from thetahat.models.regression_model import PREDICTOR_ARRAYS, RegressionModel, build_regression_model
from thetahat.models.scipy_model import ScipyModel, build_scipy_model, find_scipy_model


def build_typed_model(
    density: Any, support: str | None, params: Any, *, discrete: bool, normalize: bool, name: str
) -> Model:
    """Parse and verify a typed density. The arguments are those of the public `Family`."""
    with defer_interrupts():
        from thetahat.expressions.parsing import user_parser  # Loads SymPy.

    parsed_density = user_parser.parse_density(density, support, params, discrete)
    definition = {
        "density": density if isinstance(density, str) else user_parser.format_expression(parsed_density.formula),
        "support": support,
        "params": [params] if isinstance(params, str) else list(params or ()),
        "discrete": bool(discrete),
        "normalize": bool(normalize),
        "name": str(name),
    }
    return build_family_model(_build_typed_family(parsed_density, json.dumps(definition)))


@functools.lru_cache(maxsize=256)
def _build_typed_family(parsed_density: Any, definition_json: str) -> Family:
    """Equal definitions give the same `Family` object, and so share its compiled code. JSON makes them hashable."""
    from thetahat.family.typed.translation import Translation  # Loads SymPy.

    definition = json.loads(definition_json)
    translation = Translation(parsed_density, definition["normalize"])
    return user_model_checks.verify_family(
        translation.build_family(definition["name"], definition),
        translation.list_tail_candidates(),
        translation.list_test_points(),
    )


def restore_model(definition: Mapping[str, Any]) -> Model:
    """The inverse of `Model.describe`. The keys are those of stored format 1."""
    match definition:
        case {"mixture": list(components)}:
            return build_mixture_model(*map(_restore_family, components))
        case {"regression": response, "predictors": dict(predictors), "formulas": dict(texts), "learnt": dict(state)}:
            return _restore_regression(response, predictors, texts, state)
        case {"typed": dict(arguments)}:
            return build_typed_model(**arguments)
        case {"scipy": str(name)}:
            return find_scipy_model(name)
        case {"function": list(names)}:
            return build_stored_function_model(names, definition.get("domains", {}))
    return build_family_model(catalogue.FAMILIES_WITH_LIMITS[definition["catalogue"]])


def _restore_regression(
    response_definition: Mapping[str, Any],
    predictor_definitions: Mapping[str, Any],
    formula_texts: Mapping[str, str],
    formula_state: dict[str, Any],
) -> Model:
    """`formula_state` is what the formulas learned from the data: factor levels, and the constants of transforms."""
    from thetahat.data.design.formulas import Formulas  # Loads Formulaic.

    predictors = {name: _restore_predictor(definition) for name, definition in predictor_definitions.items()}
    response_model = restore_model(response_definition)
    # In the order of the parameters, in case a tool has sorted the keys.
    ordered_texts = {name: formula_texts[name] for name in response_model.params if name in formula_texts}
    return build_regression_model(response_model, predictors, Formulas(ordered_texts, formula_state))


def _restore_predictor(definition: Mapping[str, Any]) -> Predictor:
    arrays = [np.array(definition[key], np.float64) for key in PREDICTOR_ARRAYS]
    return Predictor(slice(*definition["columns"]), tuple(definition["names"]), tuple(definition["free"]), *arrays)


def _restore_family(definition: Mapping[str, Any]) -> Family:
    (family,) = restore_model(definition).components
    return family


def _reduce_model(model: Model) -> tuple[Any, ...]:
    return restore_model, (model.describe(),)


def _reduce_scipy_model(model: ScipyModel) -> tuple[Any, ...]:
    """A user-defined SciPy distribution cannot be looked up by name, so the object itself is pickled."""
    return _reduce_model(model) if model.is_builtin else (build_scipy_model, (model.distribution,))


def _reduce_family(family: Family) -> tuple[Any, ...]:
    return _restore_family, (build_family_model(family).describe(),)


# Models hold lambdas, and their caches are keyed by identity, so they are pickled as their definitions.
for _model_type in (FamilyModel, MixtureModel, RegressionModel, FunctionModel):
    copyreg.pickle(_model_type, _reduce_model)
copyreg.pickle(ScipyModel, _reduce_scipy_model)
copyreg.pickle(Family, _reduce_family)
