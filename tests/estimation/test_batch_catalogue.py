"""Batch fits of every built-in family, against single fits."""

import numpy as np
import pytest
from problems import draw_problem, reference
from pytest import approx

import thetahat as th
from thetahat.data.dataset import Dataset
from thetahat.data.response import Response
from thetahat.estimation.batch.batch_fit import fit_batch
from thetahat.estimation.batch.batch_problem import Batch
from thetahat.estimation.solution import NO_MAXIMUM, STATUSES
from thetahat.family.catalogue import CATALOGUE
from thetahat.models.family_model import build_family_model

COMPETING_MAXIMA_COUNTS = {"johnson_su": 6, "burr": 1}


@pytest.mark.parametrize("family", CATALOGUE)
def test_batch_fit_matches_single_fits(family, fallback_sizes):
    problem = draw_problem(7, family, "complete", 8, wild=False)
    samples = np.asarray(reference(family, problem.truth).rvs(size=(8, 25), random_state=0), float)
    x = samples.ravel()
    dataset = Dataset(Response(x, x, trials=problem.fixed.get("trials")), group_offsets=np.arange(9) * 25)
    solutions = fit_batch(Batch(build_family_model(CATALOGUE[family]), dataset, {}))
    # Only a diagnosis, or a sample with competing maxima, is left to a single fit.
    max_fallback_count = (solutions.status == NO_MAXIMUM).sum() + COMPETING_MAXIMA_COUNTS.get(family, 0)
    assert len(fallback_sizes) <= max_fallback_count < len(samples)
    for group, sample in enumerate(samples):
        status = STATUSES[solutions.status[group]]
        try:
            fit = th.fit(family, sample, fixed=problem.fixed)
        except th.NoMaximumError:
            assert status == "no_maximum"
            continue
        assert status == fit.status
        assert solutions.loglik[group] == approx(fit.loglik, abs=1e-6)
        assert solutions.se[group] == approx(list(fit.se.values()), rel=1e-2, nan_ok=True)
