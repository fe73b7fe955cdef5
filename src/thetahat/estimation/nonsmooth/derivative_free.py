"""Maxima of a Python function at a kink or a discontinuity, where finite differences are no guide."""

import numpy as np

from thetahat.core.arrays import Floats
from thetahat.core.errors import NoMaximumError
from thetahat.core.messages import Argument
from thetahat.estimation.initialization.perturbation import perturb_parameter
from thetahat.estimation.problem import Problem
from thetahat.estimation.run import Run
from thetahat.optimize.state import INFEASIBLE, STOPPED

_SIMPLEX_SIZES = (0.1, -0.01, 1e-4)  # The Nelder-Mead method can stall, so it is restarted with each.
_MAX_EVALUATIONS_PER_PARAMETER = 600
_MAX_STEP = 50


def refine_derivative_free(problem: Problem, runs: list[Run]) -> list[Run]:
    """The `runs` if the best is a smooth maximum or has no kink near it, or else a run at that kink."""
    objective = problem.objective
    margin = objective.get_noise_margin(max(run.loglik for run in runs))
    best = max(runs, key=lambda run: run.loglik + margin * run.converged)
    if best.status == INFEASIBLE:
        return runs
    probe = _FunctionProbe(problem)
    if best.converged and probe.is_smooth_maximum(best):
        # A run that stalled within the noise of the maximum is no evidence of anything higher.
        return [run for run in runs if run.converged or abs(run.loglik - best.loglik) >= margin]
    for run in runs:
        if run.converged and not probe.is_smooth_maximum(run):
            run.status = STOPPED
    theta = probe.run_nelder_mead(best.theta)
    kink_names = [
        name
        for name in probe.list_nonsmooth_names(theta)
        if problem.model.params[name].contains(theta[problem.get_index(name)])
        and probe.falls_on_both_sides(theta, name)
    ]
    if any(probe.is_pole(theta, name) for name in kink_names):
        if converged_runs := [run for run in runs if run.converged]:
            return converged_runs
        raise NoMaximumError(
            "The likelihood has no interior maximum: it grows without limit at a single value of "
            f"{' and '.join(kink_names)}. Fix a parameter with ",
            Argument("fixed"),
            ", or narrow its range.",
        )
    (kink_run,) = problem.maximize(theta[None], kink_names)
    loglik = objective.compute_value(theta)
    is_maximum = kink_run.converged and kink_run.loglik < loglik + 1e-6 + objective.get_noise_margin(loglik)
    return [kink_run] if kink_names and is_maximum else runs


class _FunctionProbe:
    """Examines a log-likelihood around a point by its values alone."""

    def __init__(self, problem: Problem) -> None:
        self._problem, self._objective = problem, problem.objective
        self._unit = problem.summary_statistics.robust_scale

    def list_nonsmooth_names(self, theta: Floats) -> list[str]:
        problem = self._problem
        return [name for name in problem.free_names if not self._objective.is_smooth(theta, problem.get_index(name))]

    def is_smooth_maximum(self, run: Run) -> bool:
        """Whether a maximum is smooth, and the likelihood is not zero within a thousandth of a standard error."""
        for name, se in run.se.items():
            step = 1e-3 * se * np.eye(len(run.theta))[self._problem.get_index(name)]
            if self._objective.compute_values(np.array([run.theta - step, run.theta + step])).min() == -np.inf:
                return False
        return not self.list_nonsmooth_names(run.theta)

    def run_nelder_mead(self, theta: Floats) -> Floats:
        from scipy import optimize

        def apply_steps(steps: Floats, origin: Floats) -> Floats:
            for name, step in zip(self._problem.free_names, np.clip(steps, -_MAX_STEP, _MAX_STEP), strict=True):
                origin = perturb_parameter(self._problem, origin, name, step, self._unit)
            return origin

        def compute_loss(steps: Floats, origin: Floats) -> float:
            return min(-self._objective.compute_value(apply_steps(steps, origin)), 1e300)

        dimension = len(self._problem.free_names)
        options = {"xatol": 1e-13, "fatol": 1e-11, "maxfev": _MAX_EVALUATIONS_PER_PARAMETER * dimension}
        for size in _SIMPLEX_SIZES:
            simplex = size * np.eye(dimension + 1, dimension, -1)
            result = optimize.minimize(
                compute_loss, simplex[0], (theta,), "Nelder-Mead", options={"initial_simplex": simplex, **options}
            )
            theta = apply_steps(result.x, theta)
        return theta

    def falls_on_both_sides(self, theta: Floats, name: str) -> bool:
        """True beside a kink or a flat maximum, and false on the way to a boundary."""
        return any(self._compute_min_drop(theta, name, step) > 1e-5 for step in (0.1, 1, 5))

    def is_pole(self, theta: Floats, name: str) -> bool:
        """Beside a kink the drop shrinks with the step. Beside a pole it hardly does."""
        near_drop, far_drop = (self._compute_min_drop(theta, name, step) for step in (1e-9, 1e-7))
        return near_drop > max(1e-3, 0.1 * far_drop)

    def _compute_min_drop(self, theta: Floats, name: str, step: float) -> float:
        neighbors = np.array(
            [perturb_parameter(self._problem, theta, name, sign * step, self._unit) for sign in (1, -1)]
        )
        loglik = self._objective.compute_value(theta)
        return (
            loglik - float(self._objective.compute_values(neighbors).max()) - self._objective.get_noise_margin(loglik)
        )
