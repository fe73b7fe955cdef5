"""Detect a peak of a typed density that has shrunk on to one value, where the likelihood is unbounded."""

import numpy as np

from thetahat.core.arrays import Floats
from thetahat.estimation.problem import Problem
from thetahat.models.component_names import list_component_names

# The nearest value is within a few widths of a collapsed peak, and the next one is very many widths away.
_MAX_NEAREST_DISTANCE, _MIN_NEXT_DISTANCE = 10.0, 1e3


def has_collapsed_peak(problem: Problem, theta: Floats) -> bool:
    model = problem.model
    if not model.response.hints.peaks:  # A mixture has its own rule for its components.
        return False
    if problem.exact_block is None or model.support.is_discrete or len(problem.distinct_values) < 2:
        return False
    for family, names in list_component_names(model):
        for peak in family.hints.peaks:
            for name, power in peak.width_powers.items():
                if peak.location in names and names.get(name) in problem.free_names:
                    location = theta[problem.get_index(names[peak.location])]
                    width = abs(theta[problem.get_index(names[name])]) ** power
                    nearest, next_nearest = np.partition(np.abs(problem.distinct_values - location), 1)[:2]
                    if nearest <= _MAX_NEAREST_DISTANCE * width and next_nearest > _MIN_NEXT_DISTANCE * width:
                        return True
    return False
