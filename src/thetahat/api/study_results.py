"""The record of a simulation study, from which its table and its plots are built."""

from collections.abc import Callable
from typing import NamedTuple

from thetahat.inference.simulation.error_accumulator import ErrorAccumulator


class StudyResults(NamedTuple):
    description: str  # The family and its true parameters.
    reps: int
    level: float
    accumulators: dict[tuple[int, str, str], ErrorAccumulator]  # By sample size, estimator and target.
    # Each target's Cramér-Rao bound for one observation. It is computed on the first call, and cached.
    get_bounds: Callable[[], dict[str, float]]
