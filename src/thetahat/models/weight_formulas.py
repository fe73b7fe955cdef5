"""Formulas on the weights of a mixture, whose link is the multinomial logit log(weight_j / weight_K).

The last component, K, is the reference. Any coefficients give positive weights that sum to 1. If one weight depends on
covariates then so do all, so each weight before the last has a formula, and none is a parameter under its own name.
"""

from collections.abc import Collection, Mapping

from thetahat.core.errors import ModelError
from thetahat.models.model import Model


def complete_weight_formulas(
    response: Model, formulas: Mapping[str, str], fixed_names: Collection[str] = ()
) -> dict[str, str]:
    """`formulas`, and if any is on a weight, "1" for each other weight before the last."""
    formula_names = [name for name in response.weight_names if name in formulas]
    if not formula_names:
        return dict(formulas)
    *leading_names, last_name = response.weight_names
    if last_name in formulas:
        raise ModelError(
            f"{last_name} cannot have a formula: the last component is the reference, and its weight is 1 minus the "
            f"others. Give the formula to {' or '.join(leading_names)}."
        )
    for name in response.weight_names:
        if name in fixed_names:
            raise ModelError(
                f"{name} cannot be fixed: the formula on {formula_names[0]} makes every weight depend on the "
                f"covariates. Fix a coefficient instead, such as {leading_names[-1]}.Intercept."
            )
    return dict.fromkeys(leading_names, "1") | dict(formulas)


def format_link(response: Model, name: str) -> str:
    """The function of the parameter `name` that its formula predicts, such as "log(scale)"."""
    if name in response.weight_names and len(response.weight_names) > 2:
        return f"log({name}/{response.weight_names[-1]})"
    return response.params[name].format_link(name)
