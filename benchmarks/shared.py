"""The random problems and the checks that the benchmarks share with the tests."""

import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "tests"))

from optimality import FAULTS, check_optimality, fit_with_status
from problems import FAMILIES, Problem, compute_seed, draw_parameters, draw_problem, reference

__all__ = [
    "FAMILIES",
    "FAULTS",
    "Problem",
    "check_optimality",
    "compute_seed",
    "draw_parameters",
    "draw_problem",
    "fit_with_status",
    "reference",
]
