"""How maxima, boundaries and unresolved runs compare. A log-likelihood is a number, or an array for a batch."""

import math
from typing import Any

import numpy as np

from thetahat.estimation.tolerances import (
    BOUNDARY_LOGLIK_TOLERANCE,
    CERTAIN_LOGLIK,
    IMPROVEMENT_TOLERANCE,
    LOGLIK_TOLERANCE,
    RELATIVE_ROUNDING,
)
from thetahat.models.model import Model

MAX_NEARBY_EXCESS = 2.0  # A maximum right beside a boundary exceeds it by less log-likelihood than this.


def is_certain(model: Model, loglik: Any) -> Any:
    """Whether the data have the probability 1, which nothing can exceed."""
    return model.support.is_discrete & (loglik > CERTAIN_LOGLIK)


def compare_with_boundary(maximum: Any, boundary: Any) -> tuple[Any, Any]:
    """Whether the highest maximum wins, and the log-likelihood above which an unresolved run overrules the winner.

    A candidate that does not exist is -inf.
    """
    maximum_wins = maximum > boundary + LOGLIK_TOLERANCE
    boundary_threshold = np.where(maximum_wins, -math.inf, boundary + BOUNDARY_LOGLIK_TOLERANCE)
    threshold = np.maximum(maximum + IMPROVEMENT_TOLERANCE, boundary_threshold)
    return maximum_wins, threshold * (1 + RELATIVE_ROUNDING * np.sign(threshold))
