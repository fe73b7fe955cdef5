"""The rule that selects a solution, on hand-made runs and boundaries."""

from types import SimpleNamespace

import pytest

from thetahat.estimation.diagnosis.termination import TerminationReason
from thetahat.estimation.search.selection import choose_candidate
from thetahat.estimation.search.strategy import ClassifiedRun


def rank_runs(*results):
    runs = [ClassifiedRun(SimpleNamespace(loglik=loglik), TerminationReason[reason]) for reason, loglik in results]
    return sorted(runs, key=lambda entry: -entry.run.loglik)


def build_boundary(loglik, limit_status="ok"):
    return SimpleNamespace(loglik=loglik, limit_solution=SimpleNamespace(status=limit_status))


def describe_selection(selection):
    if selection.boundary:
        return "boundary", selection.boundary.loglik
    return selection.runs[0].reason.name, selection.runs[0].run.loglik


CASES = {
    "highest maximum": ([("CONVERGED", -12), ("CONVERGED", -10)], [], ("CONVERGED", -10)),
    "maximum above boundary": ([("CONVERGED", -10)], [-10.001], ("CONVERGED", -10)),
    "boundary above maximum": ([("CONVERGED", -10)], [-11, -9], ("boundary", -9)),
    "tie goes to boundary": ([("CONVERGED", -10 + 1e-8)], [-10], ("boundary", -10)),
    "unbounded run loses to maximum": ([("UNBOUNDED", 50), ("CONVERGED", -10)], [], ("CONVERGED", -10)),
    "unbounded run loses to boundary": ([("UNBOUNDED", 50)], [-10], ("boundary", -10)),
    "degenerate run loses to maximum": ([("DEGENERATE", 5), ("CONVERGED", -10)], [], ("CONVERGED", -10)),
    "pruned run is ignored": ([("PRUNED", -30), ("CONVERGED", -10)], [], ("CONVERGED", -10)),
    "higher stalled run overrides maximum": ([("STALLED", -9), ("CONVERGED", -10)], [], ("STALLED", -9)),
    "higher plateau overrides boundary": ([("PLATEAU", -9)], [-10], ("PLATEAU", -9)),
    "plateau within rounding of boundary": ([("PLATEAU", -10 + 1e-4)], [-10], ("boundary", -10)),
    "stalled run within rounding of maximum": ([("STALLED", -10 + 1e-6), ("CONVERGED", -10)], [], ("CONVERGED", -10)),
    "plateau explains tied stalled run": ([("STALLED", -9), ("PLATEAU", -9.0001)], [], ("PLATEAU", -9.0001)),
    "lower plateau does not explain stalled run": ([("STALLED", -9), ("PLATEAU", -12)], [], ("STALLED", -9)),
    "stalled run lags unbounded run": ([("UNBOUNDED", 50), ("STALLED", 20)], [], ("UNBOUNDED", 50)),
    "only degenerate runs": ([("DEGENERATE", 5), ("DEGENERATE", 7)], [], ("DEGENERATE", 7)),
    "only infeasible starts": ([("INFEASIBLE_START", float("-inf"))], [], ("INFEASIBLE_START", float("-inf"))),
}


@pytest.mark.parametrize("case", CASES)
def test_selected_candidate(case):
    results, boundary_logliks, expected = CASES[case]
    selection = choose_candidate(rank_runs(*results), [build_boundary(loglik) for loglik in boundary_logliks])
    assert describe_selection(selection) == expected


def test_limit_of_limit_does_not_stand_against_unbounded_run():
    selection = choose_candidate(rank_runs(("UNBOUNDED", 50)), [build_boundary(-10, limit_status="boundary")])
    assert describe_selection(selection) == ("UNBOUNDED", 50)


def test_tolerance_grows_with_loglik():
    """At -1e12, a difference of 0.01 is rounding."""
    selection = choose_candidate(rank_runs(("STALLED", -1e12 + 0.01), ("CONVERGED", -1e12)), [])
    assert describe_selection(selection) == ("CONVERGED", -1e12)


def test_tied_plateau_runs_are_all_returned():
    selection = choose_candidate(rank_runs(("PLATEAU", -9), ("PLATEAU", -9 - 1e-6), ("PLATEAU", -9.0002)), [])
    assert [entry.run.loglik for entry in selection.runs] == [-9, -9 - 1e-6]
