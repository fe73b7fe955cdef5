"""The summary of a regression shows the link of each formula."""

import pytest

import thetahat as th


@pytest.mark.parametrize(
    ("family", "x", "name", "line"),
    [
        ("poisson", [1, 3], "rate", "log(rate) ~ 1"),
        ("bernoulli", [0, 1], "p", "logit(p) ~ 1"),
        ("zipf", [1, 3], "exponent", "log(exponent - 1) ~ 1"),
    ],
)
def test_summary_names_link_of_each_formula(family, x, name, line):
    assert line in repr(th.fit(family, x, formulas={name: "1"})).splitlines()
