"""Whether the fixed values and the truncation bounds let a model reach one of its limits."""

from collections.abc import Mapping

from thetahat.models.model import LimitingModel, Model


def restate_fixed_values(
    model: Model, limit: LimitingModel, fixed: Mapping[str, float], lowest_truncation_bound: float
) -> dict[str, float] | None:
    """The fixed values of the limiting model, or None if it is out of reach."""
    if not limit.retained_names.keys() >= fixed.keys():
        return None
    limit_fixed = {limit.retained_names[name]: value for name, value in fixed.items()}
    if limit.requires_truncation:
        lower, is_discrete = model.support.lower, model.support.is_discrete
        if lowest_truncation_bound < lower or (lowest_truncation_bound == lower and not is_discrete):
            return None
        if limit.truncation_parameter:
            limit_fixed[limit.truncation_parameter] = lowest_truncation_bound
    return limit_fixed
