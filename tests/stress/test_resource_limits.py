"""Memory leaks and oversized requests."""

import gc
import weakref

import numpy as np
import pytest
from stress_helpers import TABLE, X, linux_only
from subprocesses import run_python

import thetahat as th

pytestmark = linux_only


REPEATED_FITS = {
    "fits": (500, lambda x: th.fit("weibull", x)),
    "regressions": (50, lambda x: th.fit("weibull", "x", data=TABLE | {"x": x}, formulas={"scale": "z"})),
    "functions": (50, lambda x: th.maximize(lambda mu: -((x - mu) ** 2), {"mu": 0})),
}


@pytest.mark.parametrize(("repetitions", "fit"), REPEATED_FITS.values(), ids=REPEATED_FITS)
def test_repeated_fits_do_not_leak_objects(repetitions, fit):
    fit(X)
    gc.collect()
    initial_object_count, samples = len(gc.get_objects()), []
    for seed in range(repetitions):
        x = np.random.default_rng(seed).weibull(2, 40)
        samples.append(weakref.ref(x))
        fit(x)
    del x
    gc.collect()
    assert not any(sample() is not None for sample in samples)
    del samples
    assert len(gc.get_objects()) - initial_object_count < repetitions


OVERSIZED_REQUEST_PROGRAM = """
import resource, numpy as np, thetahat as th
fit, true_params, rows = th.fit("exponential", [1, 2, 6]), {"rate": 1}, np.arange(10.0**5)

def regress(formula):
    th.fit("normal", "x", data={"x": rows, "a": rows % 400, "b": rows // 400}, formulas={"mu": formula})

with open("/proc/self/statm") as sizes:
    resource.setrlimit(resource.RLIMIT_AS, (int(sizes.read().split()[0]) * resource.getpagesize() + 2**31,) * 2)
for request in requests:
    try:
        print("accepted", type(eval(request)))
    except th.Error as error:
        print(repr(str(error)))
"""

EXPECTED_ERRORS = {
    "th.Family('x+' * 10**6 + 'x')": "limit is 2,000",
    "th.Family('x', params=[f'a{i}' for i in range(10**5)])": "limit is 20",
    "th.mixture('normal', 10**12)": "1 to 20 components",
    "regress('a+' * 10**6 + 'a')": "10,000 characters",
    "regress('C(x)')": "limit is 500",
    "regress('C(a):C(b)')": "limit is 500",
    "regress('*'.join(f'I(a+{i})' for i in range(40)))": "more than 50,000 products",
    "regress('(a + b)^1000000000')": "more than 50,000 products",
    "regress('poly(a, 1000000000)')": "from 1 to 20",
    "regress(':'.join(f'C(a + {i} > 200)' for i in range(13)))": "limit is 500",
    "regress('+'.join(f'bs(a + {i}, 100)' for i in range(400)))": "limit is 500",
    "th.maximize(lambda **_: 0, {f'a{i}': 1 for i in range(20000)})": "allows 100",
    "th.simulate('exponential', true_params, n=10**7, reps=10**10)": "draws at most",
    "fit.gof(reps=10**400)": "to 10,000,000,",
    "fit.gof(reps=10**9)": "to 10,000,000,",
    "fit.bias_corrected(reps=10**9)": "to 10,000,000,",
    "fit.mean(method='bootstrap', reps=10**9)": "to 10,000,000,",
    "th.fit('exponential', [1.1, 2.3], weights=[10**9] * 2).gof()": "too large to simulate",
    "th.simulate('exponential', true_params, n=10**12)": "to 10,000,000,",
    "th.simulate('exponential', true_params, n=10, reps=10**12)": "to 10,000,000,000,",
}


@pytest.mark.slow
def test_oversized_requests_are_rejected_within_memory_limit(tmp_path):
    messages = run_python(f"requests = {list(EXPECTED_ERRORS)}{OVERSIZED_REQUEST_PROGRAM}", tmp_path).splitlines()
    for (request, expected_text), message in zip(EXPECTED_ERRORS.items(), messages, strict=True):
        assert expected_text in message, request


def test_log_density_of_long_sum_has_bounded_size():
    n = 10
    density = "+".join(f"exp(-(x-a{i})^2/2)/sqrt(2 pi)/{n}" for i in range(n))
    assert len(th.Family(density, params=[f"a{i}" for i in range(n)])._model.family.log_pdf) < 5000
