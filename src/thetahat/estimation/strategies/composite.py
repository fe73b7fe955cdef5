"""What the searches of regressions and mixtures share. They have many parameters, so each extra run is costly."""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import replace

from thetahat.core.text import join_words
from thetahat.estimation.diagnosis.fit_errors import format_limits
from thetahat.estimation.diagnosis.solution_builders import build_solution, remove_standard_errors, restate_as_boundary
from thetahat.estimation.diagnosis.termination import TerminationReason, classify_run
from thetahat.estimation.initialization.perturbation import perturb_parameter
from thetahat.estimation.problem import Problem
from thetahat.estimation.run import Run
from thetahat.estimation.search.strategy import ClassifiedRun, SearchStrategy
from thetahat.estimation.solution import Solution
from thetahat.estimation.tolerances import IMPROVEMENT_TOLERANCE, RELATIVE_ROUNDING
from thetahat.optimize.state import INFEASIBLE

_MAX_RESTARTS = 3
_BOUNDARY_PROBE_STEP = 3  # In the link: a factor of 20.


class CompositeStrategy(SearchStrategy):
    keeps_local_maximum = True

    def classify_runs(self, problem: Problem, runs: list[Run]) -> list[ClassifiedRun]:
        """Only the runs down to the first that is not degenerate are examined, since that one decides."""
        runs = sorted(runs, key=lambda run: -run.loglik - IMPROVEMENT_TOLERANCE * run.converged)
        ranked = []
        for position, run in enumerate(runs):
            ranked.append(self._classify_run(problem, run))
            if ranked[-1].reason not in (TerminationReason.DEGENERATE, TerminationReason.INFEASIBLE_START):
                is_maximum = ranked[-1].reason is TerminationReason.CONVERGED
                lower_maxima = [lower for lower in runs[position + 1 :] if lower.converged and is_maximum]
                return ranked[-1:] + [ClassifiedRun(lower, TerminationReason.CONVERGED) for lower in lower_maxima]
        return ranked

    def _classify_run(self, problem: Problem, run: Run) -> ClassifiedRun:
        if run.status == INFEASIBLE:
            return ClassifiedRun(run, TerminationReason.INFEASIBLE_START)
        if self.is_degenerate(problem, run):
            return ClassifiedRun(run, TerminationReason.DEGENERATE)
        continued = run
        for _ in range(_MAX_RESTARTS):
            if continued.reached_iteration_limit or classify_run(problem, continued) is TerminationReason.STALLED:
                (continued,) = problem.maximize(continued.theta[None])
        if continued is not run and self.is_degenerate(problem, continued):
            return ClassifiedRun(run, TerminationReason.DEGENERATE)
        reason = classify_run(problem, continued)
        if problem.model.may_have_constraints and not continued.converged:  # It may be continued along a constraint.
            continued = self.canonicalize(problem, continued)
        return ClassifiedRun(continued, reason)

    def resolve_plateau(self, problem: Problem, run: Run) -> Solution:
        """The supremum, if the run was approaching limiting models that the components declare."""
        canonical = self.canonicalize(problem, run)
        reached = [
            (limit, bounds)
            for limit, bounds in problem.model.list_boundary_limits()
            if _is_at_bounds(problem, canonical, bounds)
        ]
        if reached:
            (boundary_run,) = problem.maximize(canonical.theta[None], [next(iter(bounds)) for _, bounds in reached])
            if boundary_run.converged and boundary_run.loglik <= canonical.loglik + 1e-3:
                limits = {name: bound for _, bounds in reached for name, bound in bounds.items()}
                descriptions = join_words(list(dict.fromkeys(limit.model.description for limit, _ in reached)))
                return self._build_boundary_solution(problem, boundary_run, limits, descriptions)
        raise self.build_error(problem, run, TerminationReason.PLATEAU)

    def _build_boundary_solution(
        self, problem: Problem, run: Run, limits: dict[str, float], descriptions: str
    ) -> Solution:
        limit = replace(remove_standard_errors(build_solution(problem, run), list(limits)), notes=())
        note = (
            f"The likelihood is highest on a boundary, as {format_limits(limits)}. {self.describe_limit(descriptions)}."
        )
        return restate_as_boundary(limit, limits, note)

    def canonicalize(self, problem: Problem, run: Run) -> Run:
        """Of all the points that give the same distribution, the one that is reported."""
        return run

    @abstractmethod
    def describe_limit(self, descriptions: str) -> str:
        """A sentence that says what the model becomes on a boundary."""


def _is_at_bounds(problem: Problem, run: Run, bounds: Mapping[str, float]) -> bool:
    """Whether moving much closer to these bounds would leave the log-likelihood unchanged."""
    if not bounds.keys() <= set(problem.free_names):
        return False
    theta = run.theta
    for name, bound in bounds.items():
        direction = 1 if bound == problem.model.params[name].upper else -1
        theta = perturb_parameter(problem, theta, name, direction * _BOUNDARY_PROBE_STEP, 1.0)
    change = abs(problem.objective.compute_values(theta[None])[0] - run.loglik)
    return bool(change < IMPROVEMENT_TOLERANCE + RELATIVE_ROUNDING * abs(run.loglik))
