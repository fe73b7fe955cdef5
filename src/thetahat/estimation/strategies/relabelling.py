"""Resolve label switching: number the components of a mixture that can be exchanged without changing the model."""

import math

import numpy as np

from thetahat.core.arrays import Floats, Numbers
from thetahat.estimation.diagnosis.responsibilities import compute_responsibilities
from thetahat.estimation.problem import Problem


def relabel_components(problem: Problem, theta: Floats) -> Floats:
    """Permute exchangeable components to match `problem.reference_theta`, or without one into order of median."""
    model, groups = problem.model, _group_exchangeable(problem, theta)
    if not groups:
        return theta
    order = np.arange(len(model.components))
    if problem.reference_theta is None:
        by_median = model.order_components(theta, problem.dataset.response.max_trials)
        for group in groups:
            order[group] = [index for index in by_median if index in group]
    else:
        order = _match_components(problem, groups, problem.reference_theta, theta)
    if (np.diff(order) > 0).all() or (permuted := model.permute_components(theta, order.tolist())) is None:
        return theta
    # The last weight is a difference, so moving it could change a fixed weight by a rounding error.
    return np.array([problem.fixed.get(name, value) for name, value in zip(model.params, permuted, strict=True)])


def has_switched_labels(problem: Problem, reference_theta: Floats, theta: Floats) -> bool:
    """Whether a permutation of the components of `theta` matches `reference_theta` better than their present order."""
    order = _match_components(problem, _group_exchangeable(problem, theta), reference_theta, theta)
    return bool((np.diff(order) < 0).any())


def _match_components(problem: Problem, groups: list[list[int]], reference_theta: Floats, theta: Floats) -> Numbers:
    """For each component of `reference_theta`, the index of its counterpart in `theta`, within the same group."""
    from scipy.optimize import linear_sum_assignment

    agreement = _compute_agreement(problem, reference_theta, theta)
    order = np.arange(len(agreement))
    for group in groups:
        order[group] = order[group][linear_sum_assignment(agreement[np.ix_(group, group)], maximize=True)[1]]
    return order


def _group_exchangeable(problem: Problem, theta: Floats) -> list[list[int]]:
    """The indices of each set of two or more components with the same family, fixed values and formulas."""
    components, fixed = problem.model.components, dict(problem.fixed)
    if all(f"weight_{number}" in fixed for number in range(1, len(components))):
        fixed[f"weight_{len(components)}"] = math.exp(problem.model.compute_log_weights(theta, None)[-1])
    formula_texts = problem.model.formulas.texts if problem.model.predictors else {}
    groups: dict[object, list[int]] = {}
    for index, family in enumerate(components):
        fixed_weight = round(fixed.get(f"weight_{index + 1}", math.inf), 12)
        fixed_values = tuple(fixed.get(f"{name}_{index + 1}") for name in family.params)
        formulas = tuple(formula_texts.get(f"{name}_{index + 1}") for name in family.params)
        groups.setdefault((family.compilation_key, fixed_weight, fixed_values, formulas), []).append(index)
    return [group for group in groups.values() if len(group) > 1]


def _compute_agreement(problem: Problem, reference_theta: Floats, theta: Floats) -> Floats:
    """Entry (i, j) is the expected number of rows assigned to component i by `reference_theta` and to j by `theta`.

    Both use equal weights, so that components which overlap are matched by shape and not by size.
    """
    model, component_count = problem.model, len(problem.model.components)
    agreement = np.zeros((component_count, component_count))
    for block in problem.blocks:
        if not block.is_truncation:
            reference, refitted = (
                compute_responsibilities(model, point, block, use_equal_weights=True)
                for point in (reference_theta, theta)
            )
            agreement += (reference * block.row_weights) @ refitted.T
    return agreement
