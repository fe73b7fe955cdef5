"""Rankings of families by information criteria."""

import numpy as np
import pytest
from pytest import approx

import thetahat as th
from thetahat.family.catalogue import CATALOGUE

BEARINGS = th.datasets.load("bearings")
HORSE_KICKS = th.datasets.load("horse_kicks")


def test_ranking_has_order_weights_and_failures():
    ranking = th.compare(BEARINGS, ["normal", "gamma", "beta", "weibull"], criterion="bic")
    table = ranking.table()
    assert table.family.tolist() == ["gamma", "weibull", "normal"]
    assert ranking.best.params == th.fit("gamma", BEARINGS).params
    likelihood_ratios = np.exp(table.loglik - table.loglik[0])
    assert table.weight.tolist() == approx((likelihood_ratios / likelihood_ratios.sum()).tolist())
    assert "beta could not be fitted. beta needs 0 < x < 1" in str(ranking)


def test_default_candidates_match_support_of_data():
    count_ranking = th.compare(HORSE_KICKS)
    real_ranking = th.compare(np.random.default_rng(0).normal(size=200))
    assert count_ranking.best.family == "poisson"
    assert real_ranking.fits["normal"].aicc < real_ranking.best.aicc + 4
    assert all(CATALOGUE[name].support.is_discrete for name in count_ranking.fits)
    assert not {"weibull", "poisson", "von_mises"} & {*real_ranking.fits, *real_ranking.failures}
    with pytest.raises(th.ModelError, match="mass cannot be ranked"):
        th.compare(HORSE_KICKS, ["poisson", "normal"])


def test_lack_of_fit_of_best_family_is_noted():
    bimodal = np.random.default_rng(0).normal(size=300) + np.tile([0, 8], 150)
    assert "fits badly" in th.compare(bimodal, ["normal", "logistic"]).notes[0]
    assert th.compare(BEARINGS, ["gamma", "normal"]).notes == []


def test_lack_of_fit_is_noted_with_large_weights():
    bimodal = np.random.default_rng(0).normal(size=300) + np.tile([0, 8], 150)
    assert "fits badly" in th.compare(bimodal, ["normal"], weights=np.full(300, 10**6)).notes[0]


def test_single_family_is_accepted_and_empty_list_is_rejected():
    typed = th.Family("theta exp(-theta x)", "x > 0", "theta > 0")
    assert th.compare(BEARINGS, typed).best.params == approx({"theta": 1 / BEARINGS.mean()})
    with pytest.raises(th.ModelError, match="empty"):
        th.compare(BEARINGS, [])
