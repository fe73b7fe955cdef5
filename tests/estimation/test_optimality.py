"""What a fit says that it established, and fits without a search."""

import json

import numpy as np
import pytest
from scipy import optimize, stats

import thetahat as th

COUNTS = {"y": [1, 0, 3, 4, 2, 7, 5, 9], "t": [0, 1, 2, 3, 4, 5, 6, 7]}
CLUSTERS = np.array([-0.1, 0.0, 0.1, 0.2, 19.9, 20.0, 20.1])


def draw_two_clusters():
    return np.random.default_rng(0).normal(np.repeat([10, 16], 40))


@pytest.mark.parametrize(
    ("family", "expected"),
    [
        ("normal", "global"),
        ("weibull", "global"),
        ("laplace", "global"),
        ("gev", "multistart"),
        (th.mixture("normal", 2), "multistart"),
    ],
)
def test_optimality_is_printed_and_stored(family, expected):
    fit = th.fit(family, draw_two_clusters())
    assert fit.optimality == th.from_json(fit.to_json()).optimality == expected
    assert expected in str(fit).splitlines()[0]


@pytest.mark.parametrize(
    ("family", "formulas", "expected"),
    [
        ("poisson", {"rate": "t"}, "global"),
        ("normal", {"mu": "t"}, "global"),
        ("normal", {"mu": "t", "sigma": "t"}, "multistart"),
    ],
)
def test_regression_is_global_only_where_unimodality_is_proved(family, formulas, expected):
    assert th.fit(family, "y", data=COUNTS, formulas=formulas).optimality == expected


def test_fit_without_search_stays_at_the_maximum_above_its_start():
    arguments = {"fixed": {"scale": 0.1}, "start": {"loc": 20}}
    lower_maximum = optimize.minimize_scalar(
        lambda loc: -stats.cauchy.logpdf(CLUSTERS, loc, 0.1).sum(), bounds=(19.9, 20.1), options={"xatol": 1e-9}
    )
    fit = th.fit("cauchy", CLUSTERS, search=False, **arguments)
    assert (fit.optimality, fit.params["loc"]) == ("local", pytest.approx(lower_maximum.x, abs=1e-6))
    assert abs(th.fit("cauchy", CLUSTERS, **arguments).params["loc"]) < 1


def test_mixture_without_search_is_local():
    mixture, x = th.mixture("normal", 2), draw_two_clusters()
    fit = th.fit(mixture, x, search=False)
    assert (fit.optimality, fit.loglik) == ("local", pytest.approx(th.fit(mixture, x).loglik))


@pytest.mark.parametrize(("family", "expected"), [("weibull", "global"), ("gev", "local")])
def test_stored_fit_without_optimality_claims_only_what_its_model_proves(family, expected):
    document = json.loads(th.fit(family, draw_two_clusters()).to_json())
    del document["optimality"]
    assert th.from_json(json.dumps(document)).optimality == expected


def test_search_must_be_a_boolean():
    with pytest.raises(th.ModelError, match="search must be True or False"):
        th.fit("normal", CLUSTERS, search="no")
