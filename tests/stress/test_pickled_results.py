"""Pickling of fits, likelihoods and families."""

import pickle

import numpy as np
import pytest
from scipy import stats
from stress_helpers import TABLE, X, linux_only
from subprocesses import run_python

import thetahat as th

pytestmark = linux_only


UNPICKLE_PROGRAM = """
import pathlib, pickle, thetahat as th
for subject, expression, expected in pickle.loads(pathlib.Path("pickled").read_bytes()):
    assert eval(expression, {"subject": subject, "th": th}) == expected, expression
    print("ok")
"""


@pytest.mark.slow
def test_pickles_load_in_new_process(tmp_path):
    user_family = th.Family("3 rate exp(-3 rate x)", "x > 0", ["rate > 0"])
    cases = [
        (th.fit("weibull", X, event=X < 1.2), "tuple(subject.quantile(0.1))"),
        (th.fit("weibull", "x", data=TABLE, formulas={"scale": "z"}), "tuple(subject.estimate('scale.z'))"),
        (th.fit(user_family, X), "tuple(subject.estimate('rate'))"),
        (th.fit(stats.expon, X), "subject.dist.mean()"),
        (th.likelihood("weibull", X), "subject.log(shape=2, scale=1), subject.fit().params"),
        (user_family, "th.fit(subject, [1, 2, 6]).params"),
    ]
    records = [(subject, expression, eval(expression, {"subject": subject, "th": th})) for subject, expression in cases]
    (tmp_path / "pickled").write_bytes(pickle.dumps(records))
    assert run_python(UNPICKLE_PROGRAM, tmp_path, PYTHONHASHSEED="1") == "ok\n" * len(cases)


class CustomExponential(stats.rv_continuous):
    def _pdf(self, x, k):
        return k * np.exp(-k * x)


def test_fit_of_custom_scipy_distribution_is_picklable():
    fit = th.fit(CustomExponential(a=0, name="custom"), X, fixed={"scale": 1})
    assert pickle.loads(pickle.dumps(fit)).params == fit.params
