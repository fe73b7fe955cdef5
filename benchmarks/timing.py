"""Timers, table output and the command line that the benchmark scripts share."""

import subprocess
import sys
import time
from typing import Any, NamedTuple

import numpy as np

MIN_SECONDS = 0.5  # `time_warm_call` repeats a call for this long.
LOGLIK_TOLERANCE = 0.01  # Two fits whose log-likelihoods are this close reached the same maximum.


class Timing(NamedTuple):
    seconds: float
    result: Any


def time_single_call(call):
    start_time = time.perf_counter()
    result = call()
    return Timing(time.perf_counter() - start_time, result)


def measure_median_seconds(call, min_seconds=0.05):
    """The median time of `call`, repeated for `min_seconds` and at least once. It includes freeing the result."""
    durations = []
    deadline = time.perf_counter() + min_seconds
    while not durations or time.perf_counter() < deadline:
        start_time = time.perf_counter()
        call()
        durations.append(time.perf_counter() - start_time)
    return float(np.median(durations))


def time_warm_call(call):
    """The median time of `call` after one warm-up call, and its last result."""
    call()
    durations = []
    deadline = time.perf_counter() + MIN_SECONDS
    while not durations or time.perf_counter() < deadline:
        start_time = time.perf_counter()
        result = call()
        durations.append(time.perf_counter() - start_time)
    return Timing(float(np.median(durations)), result)


def measure_process_seconds(*arguments, environment=None):
    """The wall time of a new Python process with these command-line `arguments`."""
    start_time = time.perf_counter()
    subprocess.run([sys.executable, *arguments], env=environment, check=True, capture_output=True)
    return time.perf_counter() - start_time


def format_duration(seconds):
    if seconds >= 1:
        return f"{seconds:.3g} s"
    if seconds >= 1e-3:
        return f"{seconds / 1e-3:.3g} ms"
    return f"{seconds / 1e-6:.3g} µs"


def print_row(*cells):
    """Print a row of a Markdown table."""
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def run_sections(sections):
    """Call the functions in the dict `sections` that the command line names, or else all of them."""
    for name in sys.argv[1:] or sections:
        sections[name]()
        print()
