"""Targets stated in the public parameters of a model, as functions of its internal parameters."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from thetahat.core.arrays import Floats
from thetahat.core.domains import PROBABILITY, REAL
from thetahat.core.errors import ModelError
from thetahat.core.messages import Argument
from thetahat.distributions.distribution import BaseDistribution
from thetahat.family.declaration import Parameterization, remove_ridge
from thetahat.inference.quantities import targets
from thetahat.inference.quantities.targets import InnerTarget, Target
from thetahat.models.conditional_distribution import ConditionalDistribution
from thetahat.models.model import Model
from thetahat.models.parameter_map import ParameterMap

_MAX_LISTED_COEFFICIENTS = 12


def build_public_target(model: Model, text: str, trials: Any) -> Target:
    """The target for `text`, which is a public parameter's name or a formula in the public parameters."""
    needs_aliases = model.is_reparameterized or not all(name.isidentifier() for name in model.params)
    if not needs_aliases or not isinstance(text, str):
        return targets.build_parameter_target(model, text, trials)
    parameter_map = model.parameter_map
    if text in parameter_map.names and text in model.params and text in model.response.params:
        return targets.build_parameter_target(model, text, trials)
    formula, aliases = _substitute_aliases(text, parameter_map.names)
    for name, predictor in model.predictors.items():
        if re.search(rf"\b{name}\b", formula):
            coefficients = ", ".join(predictor.names[:_MAX_LISTED_COEFFICIENTS])
            raise ModelError(
                f"{name} depends on covariates. Give their values as ",
                Argument("at"),
                f", or name a coefficient: {coefficients}.",
            )
    # A public parameter that is not internal is a mixture weight or a regression coefficient.
    domains = {
        alias: model.params.get(name, PROBABILITY if name in model.weight_names else REAL)
        for name, alias in aliases.items()
    }
    aliased = Parameterization(name=model.name, description="", params=domains, trials_name=model.trials_name)
    try:
        target = targets.build_parameter_target(aliased, formula, trials)
    except ModelError:
        raise ModelError(
            f"{text!r} is not a parameter or a formula in them. They are {', '.join(parameter_map.names)}."
        ) from None
    indices = [parameter_map.names.index(name) for name in aliases]
    submap = ParameterMap(tuple(aliases), parameter_map.matrix[indices], parameter_map.shift[indices])
    # An internal parameter keeps its link, and a real combination of real ones has none. A last weight is neither.
    is_linear_in_links = all(name in model.params or domains[alias] == REAL for name, alias in aliases.items())
    link_jacobian = submap.matrix if is_linear_in_links else None
    return _compose_target(replace(target, label=text), aliased, submap.apply, link_jacobian)


def condition_on_covariates(
    model: Model, target: Target, covariates: Floats, trials: float, covariate_label: str
) -> Target:
    """A `target` of a regression's response model, at one row of `covariates`."""

    def compute_parameters(theta: Floats) -> Floats:
        return model.compute_response_parameters(theta, covariates)

    def evaluate_on_distribution(distribution: BaseDistribution) -> float:
        assert isinstance(distribution, ConditionalDistribution) and target.evaluate_on_distribution
        return target.evaluate_on_distribution(distribution.condition_on(covariates, trials))

    return replace(
        _compose_target(target, model.response, compute_parameters, model.compute_link_jacobian(covariates)),
        label=f"{target.label} at {covariate_label}" if covariate_label else target.label,
        evaluate_on_distribution=evaluate_on_distribution if target.evaluate_on_distribution else None,
    )


def _substitute_aliases(text: str, names: Sequence[str]) -> tuple[str, dict[str, str]]:
    """Replace each of `names` in `text` by an identifier, since `scale.C(site)[T.b]` and the like cannot be parsed.

    Returns the new text, and the alias of each name that occurs.
    """
    aliases: dict[str, str] = {}

    def assign_alias(match: re.Match[str]) -> str:
        return aliases.setdefault(match[0], f"p_{len(aliases) + 1}")

    alternatives = "|".join(map(re.escape, sorted(names, key=len, reverse=True)))
    # A name may follow a digit, as in 2scale, but must not be part of a longer name.
    return re.sub(rf"(?<![^\W\d])(?:{alternatives})(?![\w.])", assign_alias, text), aliases


def _compose_target(
    target: Target,
    parameterization: Parameterization,
    compute_parameters: Callable[[Floats], Floats],
    link_jacobian: Floats | None,
) -> Target:
    """`target` composed with `compute_parameters`. `link_jacobian` is None unless that map is linear in the links."""
    divisor = None
    if target.divisor:
        divisor = _compose_target(target.divisor, parameterization, compute_parameters, link_jacobian)

    def build_constraint(position: float) -> tuple[Target, float]:
        assert target.build_constraint
        constraint, constraint_position = target.build_constraint(position)
        return _compose_target(constraint, parameterization, compute_parameters, link_jacobian), constraint_position

    inner = None
    if link_jacobian is not None:
        inner = InnerTarget(remove_ridge(parameterization), target, compute_parameters, link_jacobian)
    return replace(
        target,
        compute_link=lambda theta: target.compute_link(compute_parameters(theta)),
        parameter_name=None,
        build_for_model=None,
        build_constraint=build_constraint if target.build_constraint else None,
        formula_names=None,
        divisor=divisor,
        inner=inner,
    )
