"""Time thetahat and its peers: python benchmarks/speed.py [SECTION ...]

The sections are fits, censored, typed, own_density, inference, memory and startup.
A ratio is a peer's time divided by ours. A peer has a ratio only if it reached the same maximum.
"""

import os
import sys
import tempfile
import tracemalloc
from functools import partial
from pathlib import Path

import numpy as np
import peers
from shared import Problem, reference
from timing import (
    LOGLIK_TOLERANCE,
    format_duration,
    measure_process_seconds,
    print_row,
    run_sections,
    time_single_call,
    time_warm_call,
)

import thetahat as th

TRUE_PARAMS = {
    "weibull": {"shape": 1.7, "scale": 120.0},
    "logistic": {"loc": 3.0, "scale": 2.0},
    "cauchy": {"loc": 3.0, "scale": 2.0},
    "normal": {"mu": 10.0, "sigma": 2.0},
    "gamma": {"shape": 2.5, "rate": 0.4},
    "beta": {"a": 2.0, "b": 5.0},
    "lognormal": {"mu": 1.0, "sigma": 0.7},
}
COMPLETE_SAMPLE_FAMILIES = ("weibull", "logistic", "cauchy", "normal", "gamma", "beta")
RANKED_FAMILIES = [
    "normal",
    "logistic",
    "gumbel",
    "gev",
    "exponential",
    "gamma",
    "weibull",
    "lognormal",
    "loglogistic",
    "inverse_gaussian",
    "nakagami",
    "burr",
]
# The arguments of `th.Family`.
TYPED_DENSITIES = {
    "weibull": ("(k/s) (x/s)^(k-1) exp(-(x/s)^k)", "x > 0", ["k > 0", "s > 0"]),
    "gamma": ("b^a x^(a-1) exp(-b x)/Gamma(a)", "x > 0", ["a > 0", "b > 0"]),
    "cauchy": ("1/(pi s (1 + ((x-m)/s)^2))", None, ["m", "s > 0"]),
}


def draw_sample(family, n, seed=0):
    return reference(family, TRUE_PARAMS[family]).rvs(size=n, random_state=np.random.default_rng([n, seed]))


def draw_censored_sample(family, n):
    """The values and event indicators of a sample in which about half the rows are right-censored."""
    lifetimes = draw_sample(family, n)
    censoring_times = draw_sample(family, n, seed=1)
    return np.minimum(lifetimes, censoring_times), lifetimes <= censoring_times


def compare_with_peers(family, x, event=None):
    """Print our time and each peer's ratio. SciPy's log-likelihood evaluates all the estimates."""
    seconds, fit = time_warm_call(lambda: th.fit(family, x, event=event))
    problem = Problem(family, "", {}, x, x if event is None else np.where(event, x, np.inf))
    loglik = problem.loglik(fit.params)
    entries = []
    for name, time_peer in peers.FIT_TIMERS.items():
        peer = time_peer(family, x, event)
        if peer is None:
            continue
        loglik_deficit = loglik - problem.loglik(dict(zip(fit.params, peer.result, strict=True)))
        if loglik_deficit < -1e-5:
            sys.exit(f"{name} found a higher {family} likelihood than thetahat, by {-loglik_deficit:g}.")
        is_below_maximum = loglik_deficit >= LOGLIK_TOLERANCE
        outcome = f"stopped {loglik_deficit:.2g} below" if is_below_maximum else f"{peer.seconds / seconds:.1f}×"
        entries.append((is_below_maximum, peer.seconds, f"{name} {outcome}"))
    print_row(family, f"{len(x):,}", format_duration(seconds), ", ".join(text for *_, text in sorted(entries)))


def benchmark_complete_samples():
    print("| Family | n | thetahat | Peers, fastest first |\n|---|--:|--:|---|")
    for family in COMPLETE_SAMPLE_FAMILIES:
        for n in (100, 10**4, 10**6):
            compare_with_peers(family, draw_sample(family, n))


def benchmark_censored_samples():
    print("| Family, half right-censored | n | thetahat | Peers, fastest first |\n|---|--:|--:|---|")
    for family in ("weibull", "lognormal", "gamma"):
        for n in (100, 10**5):
            compare_with_peers(family, *draw_censored_sample(family, n))


def compare_typed_with_built_in(name, n, is_censored):
    x, event = draw_censored_sample(name, n) if is_censored else (draw_sample(name, n), None)
    typed = time_warm_call(partial(th.fit, th.Family(*TYPED_DENSITIES[name]), x, event=event))
    built_in = time_warm_call(partial(th.fit, name, x, event=event))
    assert abs(typed.result.loglik - built_in.result.loglik) < LOGLIK_TOLERANCE
    label = f"{name}, half censored" if is_censored else name
    ratio = typed.seconds / built_in.seconds
    print_row(label, f"{n:,}", format_duration(typed.seconds), format_duration(built_in.seconds), f"{ratio:.1f}")


def benchmark_typed_densities():
    print("| Typed density | n | Typed | Built-in | Typed over built-in |\n|---|--:|--:|--:|--:|")
    for name in TYPED_DENSITIES:
        for n, is_censored in ((100, False), (10**6, False), (10**5, True)):
            compare_typed_with_built_in(name, n, is_censored)


def benchmark_user_density_peers():
    """Tools in which users write their own density, on a Cauchy, which numba-stats has as Student's t."""
    print("| Typed Cauchy | thetahat | Peers, fastest first |\n|---|--:|---|")
    family = th.Family(*TYPED_DENSITIES["cauchy"])
    for n in (100, 3000, 10**6):
        x = draw_sample("cauchy", n)
        seconds, fit = time_warm_call(partial(th.fit, family, x))
        timings = {"numba-stats with iminuit": peers.time_numba_minuit(x), "JAX Newton": peers.time_jax_newton(x)}
        timings = {name: peer for name, peer in timings.items() if peer is not None}
        assert all(np.allclose(peer.result, list(fit.params.values()), rtol=1e-2) for peer in timings.values())
        names = sorted(timings, key=lambda name: timings[name].seconds)
        ratios = [f"{name} {timings[name].seconds / seconds:.1f}×" for name in names]
        print_row(f"n = {n:,}", format_duration(seconds), ", ".join(ratios))


def print_inference_row(task, timing, peer_name, peer_timing, are_equivalent):
    """Print nothing if `peer_timing` is None. `are_equivalent` takes our result and the peer's."""
    if peer_timing is not None:
        assert are_equivalent(timing.result, peer_timing.result), task
        print_row(task, format_duration(timing.seconds), peer_name, f"{peer_timing.seconds / timing.seconds:.0f}×")


def benchmark_inference():
    print("| Task | thetahat | Peer | Ratio |\n|---|--:|---|--:|")
    print_inference_row(
        "10,000 Poisson estimates, n = 4",
        time_warm_call(lambda: th.simulate("poisson", {"rate": 8}, 4, seed=1).estimates[4, "mle", "rate"]),
        "R loop over `optimize`",
        peers.time_r_optimize_loop(),
        lambda estimates, peer_variance: abs(estimates.var() - peer_variance[0]) < 0.2,
    )

    x = draw_sample("weibull", 200)
    print_inference_row(
        "999-replicate Weibull test, n = 200",
        time_warm_call(lambda: th.fit("weibull", x).gof(seed=1)["ad"]),
        "`scipy.stats.goodness_of_fit`",
        peers.time_scipy_goodness_of_fit(x),
        lambda test, peer_test: abs(test.statistic - peer_test.statistic) < 1e-3,
    )

    x = draw_sample("gamma", 10**4)
    print_inference_row(
        "Ranking 12 families, n = 10,000",
        time_warm_call(lambda: th.compare(x, RANKED_FAMILIES)),
        "loop of SciPy fits",
        time_warm_call(lambda: {name: peers.fit_with_scipy(name, x) for name in RANKED_FAMILIES}),
        lambda ranking, peer_params: np.allclose(list(ranking.fits["gamma"].params.values()), peer_params["gamma"]),
    )

    for n in (100, 10**4):
        x = draw_sample("weibull", n)
        timing = time_warm_call(partial(th.fit("weibull", x).estimate, "shape"))
        for name, time_peer in (("iminuit", peers.time_minos_interval), ("surpyval", peers.time_surpyval_interval)):
            print_inference_row(
                f"Profile likelihood interval for a Weibull shape, n = {n:,}",
                timing,
                name,
                time_peer(x),
                lambda estimate, peer_interval: np.allclose([estimate.lower, estimate.upper], peer_interval, rtol=1e-2),
            )


def benchmark_memory(n=10**8):
    print("| Family, n = 10^8 | Time | Memory beyond the input, over its size |\n|---|--:|--:|")
    x = np.random.default_rng(0).beta(2, 5, n)
    for family in COMPLETE_SAMPLE_FAMILIES:
        th.fit(family, x[: 10**6])
        tracemalloc.start()
        seconds = time_single_call(partial(th.fit, family, x)).seconds
        _, peak_bytes = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        print_row(family, format_duration(seconds), f"{peak_bytes / x.nbytes:.3f}")


def benchmark_startup():
    first_fit_script = "import thetahat as th; th.fit('weibull', th.datasets.load('bearings'))"
    peer_script = "import sys, pandas, scipy.stats; scipy.stats.weibull_min.fit(pandas.read_csv(sys.argv[1]).x, floc=0)"
    with tempfile.TemporaryDirectory() as directory:
        environment = os.environ | {"THETAHAT_CACHE": directory}

        def measure_min_seconds(*arguments, run_count=3):
            return min(measure_process_seconds(*arguments, environment=environment) for _ in range(run_count))

        def print_comparison(task, seconds, peer_name, peer_seconds):
            ratio = f"{peer_seconds / seconds:.2f}×"
            print_row(task, format_duration(seconds), peer_name, format_duration(peer_seconds), ratio)

        print("| Whole process | thetahat | Peer | Its time | Ratio |\n|---|--:|---|--:|--:|")
        seconds = measure_min_seconds("-c", first_fit_script, run_count=1)
        peer_seconds = measure_min_seconds("-c", "import pandas, scipy.stats")
        print_comparison("First fit, compiling", seconds, "`import pandas, scipy.stats`", peer_seconds)
        for n in (100, 10**6, 10**7):
            csv_path = Path(directory, "x.csv")
            np.savetxt(csv_path, draw_sample("weibull", n), "%.6g", header="x", comments="")
            seconds = measure_min_seconds("-m", "thetahat", "fit", "weibull", csv_path)
            peer_seconds = measure_min_seconds("-c", peer_script, csv_path, run_count=3 if n < 10**7 else 1)
            print_comparison(f"The command, {n:,} rows", seconds, "pandas and SciPy script", peer_seconds)


if __name__ == "__main__":
    run_sections(
        {
            "fits": benchmark_complete_samples,
            "censored": benchmark_censored_samples,
            "typed": benchmark_typed_densities,
            "own_density": benchmark_user_density_peers,
            "inference": benchmark_inference,
            "memory": benchmark_memory,
            "startup": benchmark_startup,
        }
    )
