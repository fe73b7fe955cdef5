"""Time groups, regressions and mixtures, and their peers: python benchmarks/models.py [SECTION ...]

The sections are groups, scaling, regressions, mixtures and partitions. A ratio is a peer's time divided by ours.
"""

import tempfile
import tracemalloc
import warnings
from functools import partial
from unittest import mock

import numpy as np
import pandas as pd
from peers import fit_with_scipy, time_r_call
from scipy import special, stats
from timing import LOGLIK_TOLERANCE, Timing, format_duration, print_row, run_sections, time_single_call, time_warm_call

import thetahat as th

LOOPED_GROUP_COUNT = 200  # A peer's loop is timed on this many groups, and extrapolated to all.


def print_comparison_header():
    print("| Task | thetahat | Peer | Its time | Ratio |\n|---|--:|---|--:|--:|")


def print_comparison(task, seconds, peer_name, peer_seconds):
    print_row(
        task, format_duration(seconds), peer_name, format_duration(peer_seconds), f"{peer_seconds / seconds:.1f}×"
    )


def time_loop(fit_sample, samples):
    """The extrapolated time for all `samples`, and the results for the first `LOOPED_GROUP_COUNT`."""
    fit_sample(samples[0])
    seconds, results = time_single_call(lambda: [fit_sample(x) for x in samples[:LOOPED_GROUP_COUNT]])
    return Timing(seconds * len(samples) / LOOPED_GROUP_COUNT, np.array(results))


def draw_count_groups(group_count, group_size, rng):
    """A quarter of the groups are underdispersed, and one in fifty is all zero."""
    means = np.exp(rng.normal(1, 0.8, (group_count, 1)))
    x = rng.poisson(means * rng.gamma(2, 0.5, (group_count, group_size)))
    x[::4] = rng.binomial(8, 0.4, x[::4].shape)
    x[1::50] = 0
    return x


def draw_groups(family, group_count, group_size, rng):
    """An array with a row for each group. Each group has its own parameters."""
    if family == "negative_binomial":
        return draw_count_groups(group_count, group_size, rng)
    if family == "gev":
        shapes = rng.uniform(-0.3, 0.2, (group_count, 1))
        return stats.genextreme.rvs(shapes, 30, 8, (group_count, group_size), random_state=rng)
    shapes = rng.uniform(0.7, 4, (group_count, 1))
    return rng.weibull(shapes, (group_count, group_size)) * rng.uniform(10, 1000, (group_count, 1))


def compare_weibull_groups(rng):
    x = draw_groups("weibull", 10_000, 50, rng)
    seconds, table = time_warm_call(partial(th.fit_groups, "weibull", x, axis=1))
    peer = time_r_call("Rfast", "colweibull.mle(m)", "sum(fit[, 3])", x, None, "m <- matrix(x, 50)")
    if peer is None:
        return
    assert table.loglik.sum() > peer.result[0] - LOGLIK_TOLERANCE
    print_comparison("10,000 Weibull groups of 50", seconds, "Rfast `colweibull.mle`", peer.seconds)
    keys = rng.permutation(np.repeat(np.arange(10_000), 50))
    ranks = np.argsort(np.argsort(keys, kind="stable"))
    data = pd.DataFrame({"key": keys, "x": x.ravel()[ranks]})
    seconds, _ = time_warm_call(partial(th.fit_groups, "weibull", "x", data=data, by="key"))
    print_comparison("The same, from a shuffled table", seconds, "The same, from its matrix", peer.seconds)


def compare_gev_groups(group_size, rng):
    x = draw_groups("gev", 10_000, group_size, rng)
    seconds, table = time_warm_call(partial(th.fit_groups, "gev", x, axis=1))
    peer = time_loop(partial(fit_with_scipy, "gev"), x)
    loc, scale, shape = np.hsplit(peer.result, 3)
    peer_logliks = stats.genextreme.logpdf(x[:LOOPED_GROUP_COUNT], -shape, loc, scale).sum(axis=1)
    is_peer_higher = peer_logliks > table.loglik[:LOOPED_GROUP_COUNT] + LOGLIK_TOLERANCE
    assert not is_peer_higher[shape.ravel() > -1].any()  # Below -1 the likelihood is unbounded.
    print_comparison(f"10,000 GEV groups of {group_size}", seconds, "Loop of SciPy fits", peer.seconds)


def compare_negative_binomial_groups(rng):
    import statsmodels.api as sm

    def compute_peer_loglik(x):
        with warnings.catch_warnings(action="ignore"):
            try:
                return sm.NegativeBinomial(x, np.ones(len(x))).fit(disp=0).llf
            except np.linalg.LinAlgError:
                return np.nan

    x = draw_count_groups(20_000, 50, rng)
    seconds, table = time_warm_call(partial(th.fit_groups, "negative_binomial", x, axis=1))
    peer = time_loop(compute_peer_loglik, x)
    # With its rounding error, the peer's log-likelihood can exceed the supremum.
    assert np.mean(peer.result > table.loglik[:LOOPED_GROUP_COUNT] + LOGLIK_TOLERANCE) < 0.05
    print_comparison("20,000 negative binomial groups of 50", seconds, "Loop of statsmodels fits", peer.seconds)


def benchmark_groups():
    print_comparison_header()
    rng = np.random.default_rng(0)
    compare_weibull_groups(rng)
    for group_size in (30, 50):
        compare_gev_groups(group_size, rng)
    compare_negative_binomial_groups(rng)


def measure_peak_bytes(call):
    tracemalloc.start()
    call()
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return peak_bytes


def benchmark_group_scaling(group_counts=(1000, 10**5, 10**6)):
    """The first of `group_counts` is a warm-up. Memory and outcomes are those of the last."""
    print("| Groups of 20 | 10^5 | 10^6 | Memory over input and result | Outcomes of 10^6 |\n|---|--:|--:|--:|---|")
    for family in ("weibull", "negative_binomial", "gev"):
        durations = []
        for group_count in group_counts:
            rng = np.random.default_rng(group_count)
            order = rng.permutation(20 * group_count)
            data = pd.DataFrame({"key": order // 20, "x": draw_groups(family, group_count, 20, rng).ravel()[order]})
            fit_all_groups = partial(th.fit_groups, family, "x", data=data, by="key")
            seconds, table = time_single_call(fit_all_groups)
            durations.append(seconds)
        memory_ratio = ""
        if family != "gev":  # Tracing makes the groups that are fitted individually very slow.
            table_bytes = data.memory_usage().sum() + table.memory_usage().sum()
            memory_ratio = f"{measure_peak_bytes(fit_all_groups) / table_bytes:.2f}"
        outcomes = ", ".join(f"{count:,} {status}" for status, count in table.status.value_counts().items())
        print_row(family, *map(format_duration, durations[1:]), memory_ratio, outcomes)


def benchmark_regressions(n=10**5):
    import statsmodels.api as sm

    print_comparison_header()
    rng = np.random.default_rng(0)
    covariates = rng.normal(size=(n, 10)) * rng.uniform(0.5, 20, 10) + rng.uniform(0, 50, 10)
    linear_predictor = (covariates - covariates.mean(0)) / covariates.std(0) @ rng.normal(0, 0.2, 10)
    data = pd.DataFrame(covariates).add_prefix("x")
    design_matrix = sm.add_constant(covariates)
    formula = " + ".join(data.columns)

    def time_in_r(package, call, y, event=None):
        setup = f"m <- matrix(x, {n}); y <- m[, 11]; m <- m[, -11]"
        return time_r_call(package, call, "logLik(fit)", np.column_stack([covariates, y]).T.copy(), event, setup)

    def time_in_statsmodels(model_class, y):
        return time_warm_call(lambda: model_class(y, design_matrix).fit(disp=0).llf)

    def compare_with_peers(task, family, parameter_name, y, peer_timers, event=None):
        """Each of `peer_timers` takes `y`, and returns a `Timing` of the log-likelihood or None."""
        seconds, fit = time_warm_call(
            partial(th.fit, family, y, data=data, event=event, formulas={parameter_name: formula})
        )
        for peer_name, time_peer in peer_timers.items():
            if peer := time_peer(y):
                assert abs(np.ravel(peer.result)[0] - fit.loglik) < LOGLIK_TOLERANCE, peer_name
                print_comparison(f"{task}, n = 10^5, 10 covariates", seconds, peer_name, peer.seconds)

    lifetimes = np.exp(linear_predictor) * rng.weibull(1.6, n)
    censoring_times = rng.exponential(1.5, n)
    event = lifetimes <= censoring_times
    peer_timers = {"`survreg`": partial(time_in_r, "survival", "survreg(Surv(y, event) ~ m)", event=event)}
    compare_with_peers(
        "Censored Weibull", "weibull", "scale", np.minimum(lifetimes, censoring_times), peer_timers, event
    )

    counts = rng.poisson(np.exp(1 + linear_predictor))
    peer_timers = {
        "statsmodels `Poisson`": partial(time_in_statsmodels, sm.Poisson),
        "R's `glm`": partial(time_in_r, "stats", "glm(y ~ m, poisson)"),
    }
    compare_with_peers("Poisson", "poisson", "rate", counts, peer_timers)

    successes = (rng.random(n) < special.expit(linear_predictor)).astype(float)
    peer_timers = {
        "statsmodels `Logit`": partial(time_in_statsmodels, sm.Logit),
        "R's `glm`": partial(time_in_r, "stats", "glm(y ~ m, binomial)"),
    }
    compare_with_peers("Logistic", "bernoulli", "p", successes, peer_timers)


def benchmark_mixtures(n=10**5):
    from sklearn.mixture import GaussianMixture

    print_comparison_header()
    rng = np.random.default_rng(0)
    for task, weights, means, sigmas in [
        ("2 normals, separated", [0.4, 0.6], [0, 8], [1, 1.5]),
        ("2 normals, overlapping", [0.3, 0.7], [0, 2.5], [1, 1.5]),
        ("3 normals", [0.2, 0.5, 0.3], [-4, 0, 5], [1, 1.5, 0.8]),
    ]:
        component_indices = rng.choice(len(weights), n, p=weights)
        x = rng.normal(np.take(means, component_indices), np.take(sigmas, component_indices))
        seconds, fit = time_warm_call(partial(th.fit, th.mixture("normal", len(weights)), x))
        peer = time_warm_call(partial(GaussianMixture(len(weights), random_state=0).fit, x[:, None]))
        loglik_deficit = fit.loglik - n * peer.result.score(x[:, None])
        assert loglik_deficit > -1e-6
        peer_name = f"scikit-learn, which stops {loglik_deficit:.2g} below"
        print_comparison(f"{task}, n = 10^5", seconds, peer_name, peer.seconds)


def benchmark_partitions(file_count=600, rows_per_file=10**6, worker_bytes=800 * 10**6):
    """Fit Parquet files on a local Dask cluster of two workers, each limited to `worker_bytes` of memory."""
    import dask
    import dask.dataframe as dd
    from distributed import Client, LocalCluster

    print("| Fit | Passes | Time | A partition, each pass | From the fit in memory |\n|---|--:|--:|--:|--:|")
    x = np.random.default_rng(0).weibull(1.7, (file_count, rows_per_file))
    worker_count = 2
    cluster = LocalCluster(
        n_workers=worker_count,
        threads_per_worker=1,
        memory_limit=worker_bytes,
        dashboard_address=None,
        host="127.0.0.1",
    )
    with tempfile.TemporaryDirectory() as directory, cluster, Client(cluster) as client:
        for index, values in enumerate(x):
            path = f"{directory}/{index:04}.parquet"
            pd.DataFrame({"x": values}).to_parquet(path, compression=None, use_dictionary=False)
        data = dd.read_parquet(directory)
        for family in ("gamma", "weibull"):
            th.fit(family, data.partitions[:8].x)
            scheduler = mock.Mock(wraps=client.get)
            with dask.config.set(scheduler=scheduler):
                seconds, fit = time_single_call(partial(th.fit, family, "x", data=data))
            pass_count = scheduler.call_count
            in_memory_fit = th.fit(family, x.ravel())
            difference = max(
                abs(fit.params[name] - in_memory_fit.params[name]) / se for name, se in in_memory_fit.se.items()
            )
            partition_seconds = worker_count * seconds / pass_count / file_count
            print_row(
                family,
                pass_count,
                format_duration(seconds),
                format_duration(partition_seconds),
                f"{difference:.1g} standard errors",
            )
    print(
        f"\n{x.nbytes / 1e9:.2f} GB in {file_count} files of {rows_per_file:,} rows; "
        f"workers' limits {worker_count * worker_bytes / 1e9:g} GB."
    )


if __name__ == "__main__":
    run_sections(
        {
            "groups": benchmark_groups,
            "scaling": benchmark_group_scaling,
            "regressions": benchmark_regressions,
            "mixtures": benchmark_mixtures,
            "partitions": benchmark_partitions,
        }
    )
