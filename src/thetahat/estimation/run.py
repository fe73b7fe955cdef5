"""The results of local maximisation."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from thetahat.core.arrays import Floats
from thetahat.estimation.data_bounds import Bounds
from thetahat.optimize.objective import MAX_ITERATIONS
from thetahat.optimize.state import CONVERGED, ITERATION_COUNT, SE, STATUS, VALUE


class Run:
    """Where one run of the solver over `free_names` ended. `state` is laid out as in `optimize.state`."""

    __slots__ = ("free_names", "has_collapsed", "loglik", "state", "status", "termination_reason", "theta")

    def __init__(self, free_names: tuple[str, ...], theta: Floats, state: Floats) -> None:
        self.free_names = free_names
        self.theta = theta
        self.state = state
        self.status: float = state.item(0, STATUS)
        self.loglik: float = state.item(0, VALUE)
        self.termination_reason: Any = None  # Cached by `classify_run`.
        self.has_collapsed: bool | None = None  # Cached by `has_collapsed_component`.

    @property
    def converged(self) -> bool:
        return self.status == CONVERGED

    @property
    def iteration_count(self) -> int:
        return int(self.state.item(0, ITERATION_COUNT))

    @property
    def reached_iteration_limit(self) -> bool:
        return self.iteration_count >= MAX_ITERATIONS and not self.converged

    @property
    def se(self) -> dict[str, float]:
        """The standard errors, if the run converged."""
        return self.get_state_row(SE)

    def get_state_row(self, row: int) -> dict[str, float]:
        """A row of `state` that holds a value for each free parameter."""
        return dict(zip(self.free_names, self.state[row].tolist(), strict=False))

    def with_theta(self, theta: Floats) -> "Run":
        """The same run at a point that has the same log-likelihood."""
        run = Run(self.free_names, theta, self.state)
        run.status, run.termination_reason = self.status, self.termination_reason
        return run


@dataclass(frozen=True)
class NonsmoothMaximum:
    """The best point where some parameters lie at breakpoints or take only integer values."""

    run: Run  # Over the other parameters.
    # For each parameter whose profile is constant at its maximum, the ends of that interval. An end may be infinite.
    flat_intervals: Bounds = field(default_factory=dict)
    # Integer parameters in which the likelihood rises without a maximum, with their limits.
    diverging_parameters: Mapping[str, float] = field(default_factory=dict)


def rank_by_loglik(runs: list[Run]) -> list[Run]:
    """The highest first."""
    return sorted(runs, key=lambda run: -run.loglik)
