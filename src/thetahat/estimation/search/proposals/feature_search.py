"""Runs that put an oscillation or a peak of a typed density where the data show one."""

from thetahat.core.arrays import Floats
from thetahat.estimation.initialization.initial_points import compute_initial_point
from thetahat.estimation.problem import Problem
from thetahat.estimation.run import Run
from thetahat.estimation.search.proposals.frequency_scan import list_frequency_scans
from thetahat.estimation.search.proposals.peak_scan import PeakScan
from thetahat.models.component_names import list_component_names

_MAX_LINK_DRIFT = 6  # A parameter that has moved further on a run that did not converge has diverged.


def place_features(problem: Problem, run: Run) -> list[Run]:
    """`run` gives the starting values of the parameters that do not belong to a feature."""
    runs: list[Run] = []
    for scan in list_frequency_scans(problem):
        runs += scan.maximize(_reset_diverged_parameters(problem, run), max([run, *runs], key=lambda r: r.loglik))
    for family, names in list_component_names(problem.model):
        for peak in family.hints.peaks:
            if names.get(peak.location) in problem.free_names:
                runs += PeakScan(problem, peak, names).maximize(_reset_diverged_parameters(problem, run), run)
    return runs


def _reset_diverged_parameters(problem: Problem, run: Run) -> Floats:
    """An amplitude that has gone to 0 would hide its feature wherever that is placed."""
    theta, initial_theta = run.theta.copy(), compute_initial_point(problem)[0]
    if not run.converged:
        for index, domain in enumerate(problem.model.params.values()):
            if not abs(domain.link(theta[index]) - domain.link(initial_theta[index])) < _MAX_LINK_DRIFT:
                theta[index] = initial_theta[index]
    return theta
