"""Gauss quadrature nodes in place of many rows."""

import numpy as np
import pytest
from scipy import stats

from thetahat.data.compression import compute_gauss_nodes


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize(
    "distribution",
    [stats.norm(1e6), stats.cauchy(), stats.gamma(0.3, scale=1e-200)],
    ids=["offset", "heavy tails", "pole"],
)
def test_nodes_preserve_extremes_total_weight_and_loglik(distribution, is_weighted):
    rng = np.random.default_rng(0)
    x = distribution.rvs(100_000, random_state=rng)
    weights = rng.exponential(size=len(x)) if is_weighted else np.ones(len(x))
    nodes, node_weights = compute_gauss_nodes(x, weights if is_weighted else None)
    assert len(nodes) < 4000
    assert (nodes.min(), nodes.max()) == (x.min(), x.max())
    assert (node_weights > 0).all()
    assert node_weights.sum() == pytest.approx(weights.sum(), rel=1e-12)
    assert node_weights @ distribution.logpdf(nodes) == pytest.approx(weights @ distribution.logpdf(x), abs=1e-4)


def test_few_distinct_values_are_kept_exactly():
    nodes, weights = compute_gauss_nodes(np.repeat([3.5, 0.1, 2.0], [500, 20_000, 1]), None)
    assert (nodes.tolist(), weights.tolist()) == ([0.1, 2.0, 3.5], [20_000, 1, 500])
