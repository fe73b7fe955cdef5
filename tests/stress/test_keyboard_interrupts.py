"""Ctrl-C during fitting, compilation and imports."""

import inspect
import signal
import sys
from pathlib import Path

import numpy as np
import pytest
from stress_helpers import X, fit_user_family, linux_only
from subprocesses import run_python

import thetahat as th

pytestmark = linux_only


PACKAGE_DIRECTORY = str(Path(th.__file__).parent)


def count_calls(function, path_fragment, interrupt_at=None):
    """Count the calls from `function` into files matching `path_fragment`. Raise SIGINT at call `interrupt_at`."""
    call_count = 0

    def trace_call(frame, *_):
        nonlocal call_count
        # Python drops an exception in a generator that it is discarding.
        if path_fragment in frame.f_code.co_filename and not frame.f_code.co_flags & inspect.CO_GENERATOR:
            call_count += 1
            if call_count == interrupt_at:
                signal.raise_signal(signal.SIGINT)

    previous_tracer, previous_handler = sys.gettrace(), signal.signal(signal.SIGINT, signal.default_int_handler)
    sys.settrace(trace_call)
    try:
        function()
    finally:
        sys.settrace(previous_tracer)
        signal.signal(signal.SIGINT, previous_handler)
    return call_count


TASKS = {
    "fit": lambda: tuple(th.fit("weibull", X, event=X < 1.2).quantile(0.1)),
    "groups": lambda: th.fit_groups("weibull", np.outer(np.arange(1, 500), X), axis=1).to_dict("list"),
    "function": lambda: th.maximize(lambda mu: -((X - mu) ** 2), {"mu": 0}).params,
}


@pytest.mark.parametrize("task", TASKS.values(), ids=TASKS)
def test_interrupt_propagates_and_leaves_no_state(task, monkeypatch):
    monkeypatch.setenv("THETAHAT_THREADS", "1")  # The count of calls is then the same in every run.
    expected = task()
    for call in np.linspace(1, count_calls(task, PACKAGE_DIRECTORY), 15).astype(int):
        with pytest.raises(KeyboardInterrupt):
            count_calls(task, PACKAGE_DIRECTORY, call)
        assert task() == expected


@pytest.mark.slow
def test_fit_succeeds_after_interrupted_compilation(tmp_path, monkeypatch):
    fit_user_family("warm")
    monkeypatch.setenv("THETAHAT_CACHE", str(tmp_path))
    for stage in ("family/kernel_source.py", "numba/core/typeinfer.py", "numba/core/lowering.py"):
        with pytest.raises(KeyboardInterrupt):
            count_calls(lambda: fit_user_family("interrupted"), stage, 5)
    fit_user_family("interrupted")


INTERRUPT_PROGRAM = """
import signal, sys, thetahat as th
signal.signal(signal.SIGINT, signal.default_int_handler)
th.fit

def trace_call(frame, *_):
    if %s:
        sys.settrace(None)
        signal.raise_signal(signal.SIGINT)

def fit():
    return th.fit(%s, [1, 2, 6])

try:
    sys.settrace(trace_call)
    fit()
except KeyboardInterrupt:
    print(fit().status)
"""

USER_FAMILY_SOURCE = "th.Family('3 rate exp(-3 rate x)', 'x > 0', ['rate > 0'])"

IS_LOADING_CACHE = "frame.f_code.co_name == '_raw_object_cache_getbuffer' and next(hooks) == 3"

INTERRUPT_STAGES = {
    "loading": (IS_LOADING_CACHE, "'exponential'"),
    "importing": ("frame.f_code.co_filename.endswith('sympy/core/symbol.py')", USER_FAMILY_SOURCE),
}


@pytest.mark.parametrize("stage", INTERRUPT_STAGES.values(), ids=INTERRUPT_STAGES)
@pytest.mark.slow
def test_fit_succeeds_after_interrupted_first_fit(stage, tmp_path):
    th.fit("exponential", [1, 2, 6])
    assert run_python("hooks = iter(range(1, 10**6))" + INTERRUPT_PROGRAM % stage, tmp_path) == "ok\n"
