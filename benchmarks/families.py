"""Time every family, complete and censored, and its fastest peer: python benchmarks/families.py [SECTION ...]

The sections are table, passes and cold. The true parameters are drawn at random.
"""

import contextlib
import os
import signal
import tempfile
import time
import warnings
from functools import partial
from typing import NamedTuple
from unittest import mock

import numpy as np
import peers
import timing
from scipy import stats
from shared import draw_parameters, reference
from timing import format_duration, measure_median_seconds, measure_process_seconds, print_row, run_sections

import thetahat as th
from thetahat.family.catalogue import CATALOGUE
from thetahat.objectives.log_likelihood import LogLikelihood

# The sample size of each column, and whether the sample is censored.
COLUMNS = [(100, False), (3000, False), (10**6, False), (100, True), (3000, True), (10**5, True)]
# SciPy's timeout is this many seconds, or this multiple of our time if that is longer.
MIN_TIMEOUT_SECONDS = 2.0
TIMEOUT_RATIO = 12
# For `scipy.stats.fit`, which takes counts but no censoring: the distribution and its parameters' bounds.
SCIPY_DISCRETE_FAMILIES = {
    "bernoulli": (stats.bernoulli, {}),
    "poisson": (stats.poisson, {"mu": (0, 50)}),
    "geometric": (stats.geom, {}),
    "logseries": (stats.logser, {}),
    "zipf": (stats.zipf, {"a": (1, 20)}),
    "negative_binomial": (stats.nbinom, {"n": (1, 100)}),
}


class PeerTime(NamedTuple):
    seconds: float  # The timeout, if the call did not finish.
    has_finished: bool
    suffix: str = ""  # Identifies the peer in the table. SciPy has none.


class PeerTimeout(BaseException):
    """Not an `Exception`, which SciPy would catch."""


def draw_sample(family, n, is_censored):
    """The arguments `x`, `event` and `fixed` of a fit."""
    rng = np.random.default_rng(2027)
    truth = draw_parameters(family, rng, wild=False)
    x, censoring_limits = reference(family, truth).rvs(size=(2, n), random_state=rng).astype(float)
    if family == "von_mises":
        x, censoring_limits = (np.angle(np.exp(1j * angles)) for angles in (x, censoring_limits))
    fixed_values = {"trials": truth["trials"]} if "trials" in truth else None
    if is_censored:
        return np.minimum(x, censoring_limits), x <= censoring_limits, fixed_values
    return x, None, fixed_values


def raise_timeout(signal_number, frame):
    raise PeerTimeout


def time_with_timeout(call, timeout):
    signal.signal(signal.SIGALRM, raise_timeout)
    signal.setitimer(signal.ITIMER_REAL, timeout)
    try:
        with warnings.catch_warnings(action="ignore"):
            return PeerTime(measure_median_seconds(call), has_finished=True)
    except PeerTimeout:
        return PeerTime(timeout, has_finished=False)
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)


def time_scipy(family, n, is_censored, our_seconds=0.0):
    """A `PeerTime`, or None if SciPy cannot fit this sample."""
    x, event, _ = draw_sample(family, n, is_censored)
    if family in peers.SCIPY_FAMILIES:
        data = stats.CensoredData.right_censored(x, ~event) if is_censored else x
        timeout = max(MIN_TIMEOUT_SECONDS, TIMEOUT_RATIO * our_seconds)
        with contextlib.suppress(Exception):  # Some of its fits reject censored data.
            return time_with_timeout(partial(peers.fit_with_scipy, family, data), timeout)
    elif family in SCIPY_DISCRETE_FAMILIES and not is_censored:
        distribution, bounds = SCIPY_DISCRETE_FAMILIES[family]
        return time_with_timeout(partial(stats.fit, distribution, x, bounds), MIN_TIMEOUT_SECONDS)
    return None


def meets_speed_threshold(family, x, is_censored, seconds, scipy_seconds):
    """Whether our time, `seconds`, meets the threshold relative to SciPy that docs/benchmarks.md defines."""
    if time_scipy(family, 100, is_censored).seconds > 1e-3:
        return scipy_seconds >= 10 * seconds
    if len(x) == 10**6:
        is_memory_bound = scipy_seconds < 3 * measure_median_seconds(x.sum)
        return scipy_seconds >= seconds * (1 if is_memory_bound else 2)
    return seconds <= max(scipy_seconds, time_scipy("weibull", 100, is_censored=False).seconds / 20)


def format_ratio(seconds, peer):
    prefix = "" if peer.has_finished else ">"
    decimals = 1 if peer.seconds < 10 * seconds else 0
    text = f"{prefix}{peer.seconds / seconds:.{decimals}f}×{peer.suffix}"
    return f"**{text}**" if peer.seconds < seconds else text


def measure_table_cell(family, n, is_censored):
    """Our time and the ratio of the fastest peer, as text."""
    x, event, fixed_values = draw_sample(family, n, is_censored)
    run_fit = partial(th.fit, family, x, event=event, fixed=fixed_values)
    run_fit()
    seconds = measure_median_seconds(run_fit)
    peer_times = []
    footnote_mark = ""
    if scipy_time := time_scipy(family, n, is_censored, seconds):
        peer_times.append(scipy_time)
        if not meets_speed_threshold(family, x, is_censored, seconds, scipy_time.seconds):
            footnote_mark = " †"
    for suffix, time_peer in ((" R", peers.time_rfast), (" R", peers.time_survreg), (" s", peers.time_surpyval)):
        if peer := time_peer(family, x, event):
            peer_times.append(PeerTime(peer.seconds, has_finished=True, suffix=suffix))
    if not peer_times:
        return format_duration(seconds)
    return f"{format_duration(seconds)}, {format_ratio(seconds, min(peer_times))}{footnote_mark}"


def benchmark_families():
    timing.MIN_SECONDS = 0.1
    print_row("Family", *(f"Censored, {n:,}" if is_censored else f"{n:,}" for n, is_censored in COLUMNS))
    print("|---|" + "--:|" * len(COLUMNS))
    for family in CATALOGUE:
        print_row(family, *(measure_table_cell(family, n, is_censored) for n, is_censored in COLUMNS))


def measure_pass_durations(family, x, fixed_values):
    """The time of each evaluation of the derivatives on all of `x` during a warm fit."""
    accumulate_derivatives = LogLikelihood.accumulate_derivatives
    durations = []

    def accumulate_and_time(self, theta, active_mask, out):
        start_time = time.perf_counter()
        accumulate_derivatives(self, theta, active_mask, out)
        if self.row_count == len(x):
            seconds = time.perf_counter() - start_time
            point_count = int(active_mask.sum())
            durations.extend(seconds / point_count for _ in range(point_count))

    th.fit(family, x, fixed=fixed_values)
    with mock.patch.object(LogLikelihood, "accumulate_derivatives", accumulate_and_time):
        th.fit(family, x, fixed=fixed_values)
    return durations


def benchmark_passes(n=10**6):
    """Count and time the passes over the data after validation and preparation, on one thread like `np.log`."""
    os.environ["THETAHAT_THREADS"] = "1"
    print("| Family, n = 10^6 | Newton passes | A pass, over `np.log` | The fit, over `np.log` |\n|---|--:|--:|--:|")
    for name, family in CATALOGUE.items():
        x, _, fixed_values = draw_sample(name, n, is_censored=False)
        durations = measure_pass_durations(name, x, fixed_values)
        if durations and not family.support.is_discrete:
            log_seconds = measure_median_seconds(partial(np.log, np.abs(x) + 1, np.empty(n)))
            fit_seconds = measure_median_seconds(partial(th.fit, name, x))
            pass_ratio = np.median(durations) / log_seconds
            print_row(name, len(durations), f"{pass_ratio:.1f}", f"{fit_seconds / log_seconds:.0f}")
    del os.environ["THETAHAT_THREADS"]


def benchmark_cold_cache():
    script = "import thetahat as th; print(th.compare(th.datasets.load('bearings')))"
    with tempfile.TemporaryDirectory() as cache_directory:
        environment = os.environ | {"THETAHAT_CACHE": cache_directory}
        for cache_state in ("cold", "warm"):
            seconds = measure_process_seconds("-c", script, environment=environment)
            print(f"Ranking the bearings in a new process, with a {cache_state} cache: {format_duration(seconds)}")


if __name__ == "__main__":
    run_sections({"table": benchmark_families, "passes": benchmark_passes, "cold": benchmark_cold_cache})
