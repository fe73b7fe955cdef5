"""The method of moments for one sample: the choice of starting points, and the errors if no solution exists."""

import contextlib
import math

import numpy as np

from thetahat.core.arrays import Floats
from thetahat.core.errors import DataError, Error, ModelError
from thetahat.distributions.distribution import BaseDistribution, name_parameters
from thetahat.estimation import pipeline
from thetahat.estimation.initialization import initial_points
from thetahat.estimation.initialization.perturbation import perturb_parameter
from thetahat.estimation.problem import Problem
from thetahat.estimation.search.boundaries import limiting_models
from thetahat.inference.moments.moment_estimator import MOMENT_NAMES, MomentEstimator

_PERTURBATION_STEPS = (1, -1, 2.5, -2.5, 5, -5)  # In a parameter's link.
_RESTART_COUNT = 6  # Approximate: the restarts are evenly spaced among the starting points.


def estimate_by_moments(problem: Problem) -> tuple[BaseDistribution, Floats]:
    """The distribution whose moments equal the sample's, and the covariance of its free parameters."""
    model, dataset = problem.model, problem.dataset
    trials = dataset.response.trials if isinstance(dataset.response.trials, float) else math.inf
    starts = _list_starting_points(problem)
    x = np.asarray(dataset.response.lower, np.float64)[None]
    unmatched_moments: list[str] = []
    for first_index in range(0, len(starts), max(1, len(starts) // _RESTART_COUNT)):
        try:
            estimator = MomentEstimator(
                model, trials, problem.fixed, np.array(starts[first_index:]), problem.summary_statistics.sd
            )
        except ModelError:
            if not unmatched_moments:
                raise
            break
        theta = estimator.estimate_parameters(x, dataset.weights)[0]
        if not np.isnan(theta).any():
            params = name_parameters(model, theta, trials)
            if boundary := limiting_models.find_limiting_model(model, params):
                raise DataError(
                    f"The moments are those of {boundary[0].model.description}, on the boundary of {model.name}. "
                    "Use fit."
                )
            distribution = model.build_distribution(params)
            return distribution, estimator.compute_covariance(distribution, theta, dataset.n)
        unmatched_moments = [MOMENT_NAMES[order - 1] for order in estimator.orders]
    raise DataError(f"No {model.name} distribution has the {' and '.join(unmatched_moments)} of this sample. Use fit.")


def _list_starting_points(problem: Problem) -> list[Floats]:
    """The MLE if it exists, the likelihood's initial point, and then perturbations of both."""
    points = [initial_points.compute_initial_point(problem)[0]]
    with contextlib.suppress(Error):
        mle = pipeline.fit_problem(problem)
        if mle.status == "ok":
            points.insert(0, mle.theta)
    # The tails at those points may be too heavy for the moments to exist.
    return points + [
        perturb_parameter(problem, point, name, step, 1.0)
        for step in _PERTURBATION_STEPS
        for name in problem.free_names
        for point in points
    ]
