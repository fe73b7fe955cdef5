"""Compiled fits: vectorisation, memory use, threads, forks and imports."""

import os
import platform
import re
import tracemalloc

import numpy as np
import pytest
from subprocesses import run_python

import thetahat as th
from thetahat.compiler import cache
from thetahat.data import array_scans
from thetahat.family import kernels
from thetahat.family.catalogue import CATALOGUE

FIT_PROGRAM = "import thetahat as th; print(th.fit('weibull', th.datasets.load('bearings')).params['shape'])"


@pytest.mark.parametrize("family", ["normal", "gamma", "weibull", "student_t"])
def test_results_are_independent_of_thread_count(family, monkeypatch):
    x = np.random.default_rng(0).lognormal(0, 0.3, 700_001)
    results = []
    for thread_count in ("1", "2", "5"):
        monkeypatch.setenv("THETAHAT_THREADS", thread_count)
        fits = th.fit(family, x), th.fit(family, x[:150_000], event=x[-150_000:] < 1.5)
        results.append([(fit.params, fit.se, fit.loglik) for fit in fits])
    assert results[0] == results[1] == results[2]


@pytest.mark.parametrize("family", ["normal", "gamma", "beta", "lognormal", "inverse_gaussian", "von_mises"])
def test_exponential_family_fit_does_not_copy_data(family):
    x = np.random.default_rng(0).beta(2, 5, 2 * 10**6)
    th.fit(family, x)
    tracemalloc.start()
    th.fit(family, x)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < x.nbytes / 50


@pytest.mark.skipif(platform.machine() not in ("x86_64", "AMD64"), reason="reads x86 instructions")
@pytest.mark.parametrize("family", ["weibull", "logistic", "cauchy", "student_t", "gev", "rice"])
def test_kernels_are_vectorized(family, monkeypatch):
    declaration = CATALOGUE[family]
    step = kernels.get_sum_kernels.__wrapped__(declaration, declaration.log_pdf).step
    monkeypatch.setattr(cache, "read", lambda key: None)  # Loaded code cannot be inspected.
    assert re.search(r"(fmadd\d+|mul)pd\b", step.compiled._library.get_asm_str())


@pytest.mark.parametrize("size", [1, 4097, 600_001])
def test_extent_matches_numpy(size):
    x = np.random.default_rng(0).integers(-99, 99, size) / 2
    extent = array_scans.compute_extent(x)
    assert extent[:4] == (x.min(), x.max(), x.sum(), np.count_nonzero(x % 1))
    x[-1] = np.nan
    assert not array_scans.compute_extent(x).is_finite


@pytest.mark.slow
def test_cached_fit_imports_no_slow_library():
    run_python(FIT_PROGRAM)
    list_slow_imports = "import sys; print({'sympy', 'matplotlib', 'pandas', 'scipy.stats'} & set(sys.modules))"
    assert run_python(f"{FIT_PROGRAM}; {list_slow_imports}").endswith("set()\n")


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.slow
def test_forked_child_can_use_thread_pool():
    code = """
import os, warnings, numpy as np, thetahat as th
warnings.simplefilter("ignore", DeprecationWarning)
x = np.random.default_rng(0).weibull(2, 10**6)
fit = th.fit("weibull", x)
if os.fork() == 0:
    os._exit(th.fit("weibull", x).params != fit.params)
print(os.wait()[1])
"""
    assert run_python(code, THETAHAT_THREADS="2") == "0\n"


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.slow
def test_fork_with_contended_compiler_lock_does_not_deadlock():
    code = """
import os, signal, threading, warnings, thetahat as th
from numba.core.compiler_lock import global_compiler_lock
from thetahat.family import kernels
warnings.simplefilter("ignore", DeprecationWarning)
th.fit("exponential", [1, 2, 4])
with global_compiler_lock:
    thread = threading.Thread(target=lambda: kernels.Kernel([]).address)
    thread.start()
    thread.join(0.2)
    child = os.fork()
if child == 0:
    signal.alarm(120)
    os._exit(th.fit("normal", [1, 2, 4]).status != "ok")
print(os.wait()[1])
"""
    assert run_python(code) == "0\n"
