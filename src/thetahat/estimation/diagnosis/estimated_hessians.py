"""Conclusions that a finite-difference Hessian alone does not justify.

Such a Hessian is nearly singular both on a flat ridge and at an ill-conditioned maximum. The profile likelihood tells
them apart. Where it does not, the result is a `ConvergenceError`, which claims neither.
"""

import math

import numpy as np

from thetahat.core.arrays import Floats
from thetahat.core.domains import REAL
from thetahat.core.errors import ConvergenceError
from thetahat.estimation.diagnosis.fit_errors import build_unidentified_error
from thetahat.estimation.diagnosis.termination import TerminationReason, classify_run
from thetahat.estimation.initialization.initial_points import compute_initial_point
from thetahat.estimation.problem import Problem
from thetahat.estimation.run import Run
from thetahat.estimation.solution import Solution
from thetahat.estimation.tolerances import LOGLIK_TOLERANCE, RELATIVE_ROUNDING

_PROBE_STEP_IN_SE = 0.1
# A probe moves no parameter by more than this fraction of its magnitude. A real one's is at least some conditional SEs.
_MAX_RELATIVE_PROBE_STEP = 0.2
_MIN_MAGNITUDE_IN_CONDITIONAL_SE = 100
_MAX_DROP_ERROR = 0.2  # Relative to the drop that the standard errors predict.
_MIN_DIVERGENCE = 15.0  # As `_measure_divergence` gives it.
_CONCLUSIVE_DIVERGENCE = 33.0  # A factor of 2e14, close to the precision of float64.
_MAX_SPIKE_GAIN = 3.0  # For each unit of divergence. A spike gains 1 for each row on which it sits.


def require_confirmed_curvature(problem: Problem, solution: Solution) -> None:
    """If the estimates are too collinear for the Hessian's precision, raise unless the profile falls as it predicts."""
    min_eigenvalue = problem.objective.min_reliable_eigenvalue
    if not (min_eigenvalue and len(solution.correlations)):
        return
    if np.linalg.eigvalsh(solution.correlation_matrix)[0] > min_eigenvalue:
        return
    probe = _RidgeProbe(problem, solution)
    if not probe.confirms_curvature():
        if probe.is_flat():
            raise build_unidentified_error(problem)
        raise _build_ill_conditioned_error(problem, solution.theta)


def classify_function_run(problem: Problem, run: Run, rival_loglik: float = math.inf) -> TerminationReason:
    """A run also rises steadily along a long ridge, so a function is unbounded only if a parameter has gone far.

    A run that exceeds `rival_loglik` by more than a spike could gain may be close to a nearly exact fit of all rows.
    """
    if (reason := classify_run(problem, run)) is not TerminationReason.UNBOUNDED:
        return reason
    divergence = _measure_divergence(problem, run)
    exceeds_spike = run.loglik - rival_loglik > _MAX_SPIKE_GAIN * divergence
    is_doubtful = divergence < _MIN_DIVERGENCE or (exceeds_spike and not has_exhausted_precision(problem, run))
    return TerminationReason.STALLED if is_doubtful else reason


def has_exhausted_precision(problem: Problem, run: Run) -> bool:
    """Whether a parameter has gone so far that no maximum can lie beyond. A nearly exact fit has a tiny scale too."""
    return _measure_divergence(problem, run) > _CONCLUSIVE_DIVERGENCE


def _measure_divergence(problem: Problem, run: Run) -> float:
    """The logarithm of the greatest factor by which a parameter, or its distance from a bound, has changed."""
    start, divergences = compute_initial_point(problem)[0], []
    for domain, first, last in zip(problem.model.params.values(), start, run.theta, strict=True):
        distance = 0.0 if first == last else abs(domain.link(last) - domain.link(first))
        divergences.append(math.log1p(distance / (1 + abs(first))) if domain == REAL else distance)
    return max(divergences)


def _build_ill_conditioned_error(problem: Problem, theta: Floats) -> ConvergenceError:
    point = ", ".join(f"{name} = {value:.8g}" for name, value in problem.model.to_public_parameters(theta).items())
    return ConvergenceError(
        f"No maximum of the {problem.model.name} likelihood could be verified. The search stopped at {point}, where "
        "the Hessian is too ill-conditioned for finite differences. Centre the covariates, or reparameterise."
    )


class _RidgeProbe:
    """The profile likelihood along the flattest eigenvector of the Hessian at a solution."""

    def __init__(self, problem: Problem, solution: Solution) -> None:
        self._problem, self._theta, self._loglik = problem, solution.theta, solution.loglik
        self._tolerance = problem.objective.get_noise_margin(self._loglik) + RELATIVE_ROUNDING * abs(self._loglik)
        self._names = [name for name, se in solution.se.items() if not math.isnan(se)]
        domains = [problem.model.params[name] for name in self._names]
        values = np.array([solution.params[name] for name in self._names])
        se = np.array([solution.se[name] for name in self._names])
        link_se = se / [domain.inverse_link_derivative(value) for domain, value in zip(domains, values, strict=True)]
        # The parameter with the greatest variance inflation is profiled, and the others follow their correlations.
        eigenvalues, eigenvectors = np.linalg.eigh(solution.correlation_matrix)
        inflation_factors = eigenvectors**2 @ (1 / np.maximum(eigenvalues, np.finfo(np.float64).eps))
        position = inflation_factors.argmax()
        self._profiled_name = self._names[position]
        self._direction = solution.correlation_matrix[position] * link_se  # For a step of one standard error.
        min_magnitudes = _MIN_MAGNITUDE_IN_CONDITIONAL_SE * link_se / np.sqrt(inflation_factors)
        magnitudes = np.where([domain == REAL for domain in domains], np.maximum(np.abs(values), min_magnitudes), 1)
        self._max_step = _MAX_RELATIVE_PROBE_STEP / np.abs(self._direction / magnitudes).max()

    def confirms_curvature(self) -> bool:
        step = min(_PROBE_STEP_IN_SE, self._max_step)
        drops = self._compute_drops(step)
        return bool(drops.min() > self._tolerance and abs(drops.sum() / step**2 - 1) < _MAX_DROP_ERROR)

    def is_flat(self) -> bool:
        """Whether a clearly different point, on either side, has the same log-likelihood."""
        return bool((np.abs(self._compute_drops(self._max_step)) < LOGLIK_TOLERANCE + self._tolerance).any())

    def _compute_drops(self, step: float) -> Floats:
        problem, points = self._problem, np.tile(self._theta, (2, 1))
        for name, offset in zip(self._names, (step * self._direction).tolist(), strict=True):
            domain, index = problem.model.params[name], problem.get_index(name)
            points[:, index] = [domain.step_in_link(self._theta.item(index), sign * offset) for sign in (1, -1)]
        fixed_names = {self._profiled_name, *(name for name in problem.free_names if name not in self._names)}
        return np.array([self._loglik - run.loglik for run in problem.maximize(points, fixed_names)])
