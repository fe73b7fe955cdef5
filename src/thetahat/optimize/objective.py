"""The interface of the functions that the solver maximises."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Any

import numpy as np

from thetahat.compiler.abi import count_packed_derivatives
from thetahat.core.arrays import Floats, Numbers

MAX_ITERATIONS = 300


class Objective(ABC):
    """A batch of twice-differentiable functions. Each row of `theta` holds the parameters of one problem.

    Derivatives are packed as the value, the gradient and the Hessian's lower triangle by rows. They are taken with
    respect to the link of each parameter's domain: the identity on the real line, the log of the distance to a single
    bound (negated for an upper bound), and the logit between two bounds.
    """

    n: Any  # The sample size, shared or one per problem. It scales the solver's tolerances.
    max_iterations = MAX_ITERATIONS
    max_restart_count = 20  # Of a run that is still improving when it reaches `max_iterations`.
    # Of the estimates' correlation matrix. Below it, the Hessian's errors could hide a flat ridge or imitate one.
    min_reliable_eigenvalue = 0.0
    # If not, only its values are known: it may have kinks anywhere, and its rounding error must be measured.
    has_analytic_derivatives = True
    row_count: int  # The number of data rows that one evaluation reads.

    @property
    def evaluation_cost(self) -> float:
        """The work of one evaluation, in rows of a compiled loop. It includes any work that is independent of rows."""
        return self.row_count

    @abstractmethod
    def accumulate_derivatives(self, theta: Floats, active_mask: Numbers, out: Floats) -> None:
        """Add the packed derivatives at `theta[i]` to `out[0, i]`, for each i where `active_mask` is true."""

    def get_call_table(self) -> Numbers | None:
        """Call tables (see `compiler.call_tables`), shared or one per problem, if evaluation needs only kernels.

        With them, the solver runs all its iterations without returning to Python.
        """
        return None

    def prepare_runs(self, free_indices: Iterable[int]) -> "Objective":
        """The objective for one batch of the solver's runs, which move only the parameters at `free_indices`.

        It may keep state for each run, and approximate the Hessian wherever the convergence test cannot pass.
        """
        return self

    def calibrate_noise(self, theta: Floats) -> bool:
        """Look for noise around the point `theta`, near a maximum. Return whether the derivatives have changed."""
        return False

    def is_smooth(self, theta: Floats, index: int) -> bool:
        """Whether the values around `theta` show no kink or discontinuity in the parameter at `index`."""
        return True

    def resolves_noise(self, theta: Floats) -> bool:
        """Whether the values at `theta` are noisy, and yet give a negative definite Hessian well above that noise."""
        return False

    def get_noise_margin(self, loglik: float) -> float:
        """The difference between values near `loglik` that noise beyond the rounding of float64 can explain."""
        return 0.0

    def compute_derivatives(self, theta: Floats) -> Floats:
        """The packed derivatives at each row of `theta`."""
        out = np.zeros((1, len(theta), count_packed_derivatives(theta.shape[1])))
        self.accumulate_derivatives(theta, np.ones(len(theta), np.bool_), out)
        return np.asarray(out[0])

    def compute_value(self, theta: Floats) -> float:
        return float(self.compute_values(theta[None])[0])

    def compute_values(self, theta: Floats) -> Floats:
        """The value at each row of `theta`, or -inf where the value or a derivative is not finite."""
        derivatives = self.compute_derivatives(theta)
        return np.where(np.isfinite(derivatives.sum(axis=1)), derivatives[:, 0], -np.inf)
