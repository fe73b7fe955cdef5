"""The time limit of a derivation, and what is reported when a stage fails."""

import importlib
import time
from dataclasses import replace

import pytest
from derivation_helpers import derive

import thetahat as th
from thetahat.derivation import worker
from thetahat.derivation.estimators.information import derive_information
from thetahat.derivation.estimators.maximum_likelihood import derive_mle
from thetahat.derivation.pipeline import TimeBudget


def test_timed_out_stage_is_omitted_and_not_cached(monkeypatch):
    original_call = worker.call_with_timeout

    def hang_in_information(timeout, function, *arguments):
        if function is derive_information:
            return original_call(0.1, time.sleep, 1000)
        return original_call(timeout, function, *arguments)

    with monkeypatch.context() as patch:
        patch.setattr(worker, "call_with_timeout", hang_in_information)
        derivation = derive("poisson")
    expected_note = "The Fisher information was cut short: it ran out of time."
    assert derivation.notes == (expected_note,)
    for text in (str(derivation), derivation.latex(), derivation.markdown()):
        assert expected_note in text
    assert derivation.information is None
    assert derivation.verdicts["rate"].attains_bound is None
    assert derivation.bias["rate"] == 0
    assert derive("poisson").information is not None


def test_model_step_remains_if_every_stage_times_out():
    derivation = th.derive("normal", time_limit=1e-9)
    assert [step.title for step in derivation.steps] == ["Model"]
    assert derivation.estimator == {"mu": None, "sigma": None}
    assert derivation.notes
    assert all("cut short" in note for note in derivation.notes)


def test_estimator_that_contradicts_numerical_fit_is_withheld(monkeypatch):
    original_call = worker.call_with_timeout

    def inflate_estimator(timeout, function, *arguments):
        result = original_call(timeout, function, *arguments)
        if function is not derive_mle:
            return result
        return replace(result, formulas={param: formula * 101 / 100 for param, formula in result.formulas.items()})

    monkeypatch.setattr(worker, "call_with_timeout", inflate_estimator)
    derivation = derive("poisson")
    assert derivation.estimator["rate"] is None
    assert derivation.bias["rate"] is None
    assert "withheld" in derivation.notes[0]


@pytest.mark.slow
def test_budget_excludes_imports_of_restarted_worker(tmp_path, monkeypatch):
    (tmp_path / "slow_import.py").write_text(
        "import sys, time\nif 'pytest' not in sys.modules: time.sleep(2)\ndef get_answer(): return 42\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(worker, "_IDLE_WORKERS", [])
    get_answer = importlib.import_module("slow_import").get_answer
    budget = TimeBudget(2)
    assert budget.run_stage("The first stage", time.sleep, 1000, default=None) is None
    assert budget.run_stage("The second stage", get_answer, default=None) == 42
    assert budget.run_stage("The third stage", get_answer, default=None) == 42
    assert budget.run_stage("The fourth stage", time.sleep, 1000, default=None) is None
    assert budget.run_stage("The fifth stage", get_answer, default=None) is None
    assert budget.notes[-1] == "The fifth stage was cut short: no time was left for it."
