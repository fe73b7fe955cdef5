"""How often the search misses the highest maximum, beside scikit-learn and SciPy's differential evolution.

python benchmarks/multimodal.py [--count 200] [--peer-count 30] [--first-seed 1000] [kind ...]
"""

import argparse
import functools
from collections import Counter

import numpy as np
from multimodal_problems import KINDS, draw_problem
from timing import LOGLIK_TOLERANCE, format_duration, print_row, time_single_call

import thetahat as th

PEERS = dict.fromkeys(KINDS, "differential_evolution") | {"mixture": "GaussianMixture, 10 starts"}


def run_fit(problem):
    """The log-likelihood, or the error."""
    try:
        return problem.fit().loglik
    except th.Error as error:
        return error


def classify_result(result, reference):
    if isinstance(result, th.NoMaximumError) and reference.may_diverge:
        return "no maximum"
    if isinstance(result, th.Error):
        return "error"
    if result < reference.loglik - LOGLIK_TOLERANCE:
        return "miss"
    return "higher" if result > reference.loglik + LOGLIK_TOLERANCE else "equal"


def measure_kind(kind, seeds, peer_count):
    """Print the kind's row, and return a description of each miss or error. The peer runs on the first problems."""
    counts, seconds, failures = Counter(), [], []
    for seed in seeds:
        problem = draw_problem(kind, seed)
        reference = problem.compute_reference()
        timing = time_single_call(functools.partial(run_fit, problem))
        outcome = classify_result(timing.result, reference)
        counts[outcome] += 1
        if outcome in ("miss", "error"):
            failures.append(f"{kind} {seed}: {timing.result}, against {reference.loglik}")
        if len(seconds) < peer_count:
            peer_timing = time_single_call(problem.run_peer)
            counts["peer miss"] += not peer_timing.result > reference.loglik - LOGLIK_TOLERANCE
            seconds.append((timing.seconds, peer_timing.seconds))
    outcome_counts = [counts[outcome] for outcome in ("equal", "higher", "no maximum", "miss", "error")]
    median_seconds, peer_seconds = np.median(seconds, axis=0)
    peer_cells = PEERS[kind], f"{counts['peer miss']} of {len(seconds)}", f"{peer_seconds / median_seconds:.2g}×"
    print_row(kind, *outcome_counts, format_duration(median_seconds), *peer_cells)
    return failures


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kinds", nargs="*", default=list(KINDS))
    parser.add_argument("--count", type=int, default=200, help="problems of each kind")
    parser.add_argument("--peer-count", type=int, default=30, help="problems of each kind that the peer solves")
    parser.add_argument("--first-seed", type=int, default=1000)
    arguments = parser.parse_args()
    seeds = range(arguments.first_seed, arguments.first_seed + arguments.count)
    header = ["Kind", "Equal", "Higher", "No maximum", "Missed", "Error", "Time", "Peer", "Its misses", "Ratio"]
    print_row(*header)
    print_row(*["---"] * len(header))
    failures = [failure for kind in arguments.kinds for failure in measure_kind(kind, seeds, arguments.peer_count)]
    print("", *failures, sep="\n")


if __name__ == "__main__":
    main()
