"""The profile likelihood of the public parameters around the end of a run that reached a plateau."""

from collections.abc import Collection

import numpy as np

from thetahat.core.arrays import Floats
from thetahat.core.domains import REAL, Domain
from thetahat.estimation.problem import Problem
from thetahat.estimation.run import Run
from thetahat.objectives.packed_derivatives import unpack_derivatives
from thetahat.objectives.rotated_objective import RotatedObjective
from thetahat.optimize.state import PREDICTED_IMPROVEMENT, UNIT

# A bound on the variance of each position keeps the flat directions of unrelated parameters apart. For a real
# parameter it is relative to the squared distance from the typical value.
_MAX_VARIANCE = 1e8
_MIN_EIGENVALUE = 1e-14  # Of the Hessian with a unit diagonal. A smaller one is rounding error.
_MAX_REMAINING_IMPROVEMENT = 1e-4


def bound_remaining_improvement(run: Run) -> float:
    """How far below a plateau a run may have stopped. On an exponential tail, the quadratic model predicts half."""
    predicted = 0.0 if run.converged else abs(run.state.item(0, PREDICTED_IMPROVEMENT))
    return min(_MAX_REMAINING_IMPROVEMENT, 3 * predicted)


class PlateauProfile:
    """Positions are in the link of each public parameter, in units that change a row's log-likelihood by about 1.

    Attributes:
        names: The public parameters that the run could move.
        bounds: The bounds of each.
        variances: Of the positions at `run.theta`, from the Hessian. They are very large in a flat direction.
    """

    def __init__(self, problem: Problem, run: Run, typical_theta: Floats) -> None:
        self._problem, self._free_names = problem, run.free_names
        self._indices = np.array([problem.get_index(name) for name in run.free_names], int)
        self._domains = [Domain(*problem.get_bounds(name)) for name in run.free_names]
        self._is_real = np.array([domain == REAL for domain in self._domains])
        self._fixed_names = set(problem.free_names) - set(run.free_names)
        (typical_run,) = problem.maximize(typical_theta[None], self._fixed_names, max_iterations=1)
        solver_units = typical_run.state[UNIT, : len(self._indices)]
        self._units = np.where(self._is_real & (solver_units > 0), solver_units, 1.0)

        self.names: list[str] = []
        self.bounds: list[Domain] = []
        rows = []
        for name, row in zip(*problem.model.parameter_map[:2], strict=True):
            row = row[self._indices]
            is_combination = row.any() and self._is_real[row != 0].all()
            if is_combination or name in run.free_names:  # A mixture's last weight is neither.
                self.names.append(name)
                self.bounds.append(REAL if is_combination else Domain(*problem.get_bounds(name)))
                rows.append(row * self._units / np.hypot.reduce(row * self._units))
        self._matrix = np.reshape(rows, (-1, len(self._indices)))  # From the scaled links to the positions.
        self._axes = np.linalg.pinv(self._matrix)  # Each column changes one position alone.
        distances = np.abs(self.compute_positions(run.theta) - self.compute_positions(typical_theta))
        scales = np.where([bounds == REAL for bounds in self.bounds], np.maximum(distances, 1), 1)
        self._covariances = self._compute_covariance(run.theta, self._matrix / scales[:, None]) @ self._matrix.T
        self.variances = np.einsum("ij,ji->i", self._matrix, self._covariances)

    def compute_positions(self, theta: Floats) -> Floats:
        return np.asarray(self._matrix @ self._compute_scaled_links(theta))

    def maximize_after_step(
        self, theta: Floats, index: int, step: float, fixed_indices: Collection[int], goal: float, max_iterations: int
    ) -> tuple[Floats, float]:
        """The highest point and its log-likelihood, with one position moved by `step` and the fixed ones unchanged.

        A start that already reaches the log-likelihood `goal` is returned as it is.
        """
        along_ridge = self._covariances[:, index] / self.variances[index]
        along_ridge = along_ridge - self._axes[:, list(fixed_indices)] @ (
            self._matrix[list(fixed_indices)] @ along_ridge
        )
        starts = np.array([self._move(theta, step * direction) for direction in (along_ridge, self._axes[:, index])])
        logliks = np.where(self._are_within_bounds(starts), self._problem.objective.compute_values(starts), -np.inf)
        start, loglik = starts[logliks.argmax()], float(logliks.max())
        if loglik >= goal or loglik == -np.inf:
            return start, loglik
        fixed_rows = self._matrix[[index, *fixed_indices]]
        point, loglik = self._maximize(start, fixed_rows, max_iterations)
        if goal - _MAX_REMAINING_IMPROVEMENT < loglik < goal:  # The solver stops when its improvements are small.
            return self._maximize(point, fixed_rows, max_iterations)
        return point, loglik

    def _maximize(self, theta: Floats, fixed_rows: Floats, max_iterations: int) -> tuple[Floats, float]:
        """A coefficient is a combination of internal parameters, so fixing it needs a rotation of those."""
        problem, is_involved = self._problem, fixed_rows.any(axis=0)
        is_fixed, is_rotated = np.array(is_involved), is_involved & self._is_real
        combinations = (fixed_rows / self._units)[fixed_rows[:, is_rotated].any(axis=1)][:, is_rotated]
        rotation = np.eye(len(theta))
        if len(combinations) < is_rotated.sum():
            indices = self._indices[is_rotated]
            rotation[np.ix_(indices, indices)] = np.linalg.qr(combinations.T, "complete")[0]
            is_fixed[np.flatnonzero(is_rotated)[len(combinations) :]] = False
            problem = problem.with_objective(RotatedObjective(problem.objective, rotation))
        fixed_names = self._fixed_names | {self._free_names[index] for index in np.flatnonzero(is_fixed)}
        (run,) = problem.maximize((theta @ rotation)[None], fixed_names, max_iterations=max_iterations)
        return rotation @ run.theta, run.loglik + bound_remaining_improvement(run)

    def _compute_scaled_links(self, theta: Floats) -> Floats:
        links = [domain.link(value) for domain, value in zip(self._domains, theta[self._indices], strict=True)]
        return np.asarray(links / self._units)

    def _move(self, theta: Floats, steps: Floats) -> Floats:
        moved, links = theta.copy(), (self._compute_scaled_links(theta) + steps) * self._units
        moved[self._indices] = [domain.inverse_link(link) for domain, link in zip(self._domains, links, strict=True)]
        return moved

    def _are_within_bounds(self, theta: Floats) -> Floats:
        lower, upper = np.transpose(self._domains)
        return np.asarray(((lower < theta[:, self._indices]) & (theta[:, self._indices] < upper)).all(axis=1))

    def _compute_covariance(self, theta: Floats, prior_rows: Floats) -> Floats:
        """Of the scaled links. Negative curvature is taken as positive, since on a plateau it too is small."""
        problem, model = self._problem, self._problem.model
        hessian = unpack_derivatives(problem.objective.compute_derivatives(theta[None]), len(theta))[1][0]
        if model.ridge:  # The derivative in its first parameter moves the second too.
            leader, follower = map(problem.get_index, model.ridge)
            hessian[leader] -= hessian[follower]
            hessian[:, leader] -= hessian[:, follower]
        jacobian = self._units * [
            bounds.inverse_link_derivative(value) / model.params[name].inverse_link_derivative(value)
            for name, bounds, value in zip(self._free_names, self._domains, theta[self._indices], strict=True)
        ]
        information = np.nan_to_num(-hessian[np.ix_(self._indices, self._indices)] * np.outer(jacobian, jacobian))
        information += prior_rows.T @ prior_rows / _MAX_VARIANCE
        scales = np.sqrt(np.maximum(np.abs(information.diagonal()), np.finfo(float).tiny))
        eigenvalues, eigenvectors = np.linalg.eigh(information / scales / scales[:, None])
        factor = eigenvectors / scales[:, None] / np.sqrt(np.maximum(np.abs(eigenvalues), _MIN_EIGENVALUE))
        return np.asarray(factor @ factor.T)
