"""The model arguments of `fit` and `likelihood`: family names, fixed values and starting values."""

import numpy as np
import pytest
from scipy import stats

import thetahat as th

X = np.array([3.0, 5.0, 8.0, 13.0, 21.0, 34.0])


@pytest.mark.parametrize(
    ("family", "options", "message"),
    [
        ("wiebull", {}, "Did you mean 'weibull'"),
        ("binomial", {}, "trials"),
        ("weibull", {"fixed": {"k": 1}}, r"weibull\(shape, scale\)"),
        ("weibull", {"fixed": {"shape": -1}}, "shape > 0"),
        ("weibull", {"start": {"shape": "2"}}, "one number"),
        ("weibull", {"missing": "omit"}, "'raise' or 'drop'"),
    ],
)
def test_invalid_model_error_names_cause(family, options, message):
    with pytest.raises(th.ModelError, match=message):
        th.fit(family, X, **options)


@pytest.mark.parametrize("start", [{"shape": 1e-3}, {"shape": 500, "scale": 1e-5}, {"scale": 1e30}])
def test_estimate_is_independent_of_starting_values(start):
    assert th.fit("Weibull", X, start=start).params == pytest.approx(th.fit("weibull", X).params)


def test_likelihood_broadcasts_and_is_zero_outside_the_domain():
    likelihood = th.likelihood("normal", X)
    grid = likelihood.log(mu=[[0], [10]], sigma=[-1, 0, 5])
    assert grid[:, :2].tolist() == [[-np.inf] * 2] * 2
    assert grid[:, 2] == pytest.approx([stats.norm.logpdf(X, mu, 5).sum() for mu in (0, 10)])
    assert likelihood.information(mu=[[0], [10]], sigma=[1, 2, 5]).shape == (2, 3, 2, 2)
    assert likelihood.fit().params == pytest.approx({"mu": X.mean(), "sigma": X.std()})
