"""The frequencies at which the rows cluster in phase, by the Rayleigh periodogram."""

import math
from typing import NamedTuple

import numpy as np
from numpy.polynomial import Legendre

from thetahat.core.arrays import Floats

MAX_CYCLES = 4096  # The widest band of frequencies that is scanned, in cycles over the range of the data.
_BINS_PER_CYCLE = 8  # At the highest frequency. Binning then loses 5% of the power.
_OVERSAMPLING = 4  # Grid points for each cycle over the range.
_MIN_CYCLES = 64
_BACKGROUND_DEGREE, _BACKGROUND_BINS = 10, 256
_MAX_PEAK_COUNT = 24


class Periodogram(NamedTuple):
    """Its highest local maxima, in decreasing order."""

    frequencies: Floats  # Angular.
    powers: Floats  # Each is about the gain in log-likelihood from a sinusoid with a free phase.
    max_frequency: float  # The end of the scan.


def compute_periodogram(times: Floats, weights: Floats, min_frequency: float, max_frequency: float) -> Periodogram:
    """Scan from `min_frequency` towards `max_frequency`. The times must not all be equal."""
    fractions = (times - times.min()) / np.ptp(times)
    cycle_frequency = math.tau / np.ptp(times)
    # A band of high frequencies is shifted down to 0, so that it needs no more bins than any other.
    first_cycle = min_frequency / cycle_frequency if min_frequency > _MIN_CYCLES * cycle_frequency else 0.0
    cycle_count = min(max_frequency / cycle_frequency - first_cycle, MAX_CYCLES)
    bin_count = _BINS_PER_CYCLE * 2 ** math.ceil(math.log2(max(cycle_count, _MIN_CYCLES)))
    bins = np.minimum(fractions * bin_count, bin_count - 1).astype(int)
    shifted_weights = weights * np.exp(-1j * math.tau * first_cycle * fractions)
    counts = np.bincount(bins, shifted_weights.real, bin_count) + 1j * np.bincount(
        bins, shifted_weights.imag, bin_count
    )
    if not first_cycle:
        counts -= _estimate_background(counts.real)
    grid_size = math.ceil(_OVERSAMPLING * cycle_count) + 2
    powers = np.abs(np.fft.fft(counts, _OVERSAMPLING * bin_count)[:grid_size]) ** 2 / weights.sum()
    frequencies = (first_cycle + np.arange(grid_size) / _OVERSAMPLING) * cycle_frequency

    powers[(frequencies < min_frequency) | (frequencies > max_frequency)] = 0
    rises = np.diff(powers, prepend=0, append=0)
    peaks = np.flatnonzero((rises[:-1] > 0) & (rises[1:] <= 0))
    peaks = peaks[np.argsort(-powers[peaks], kind="stable")[:_MAX_PEAK_COUNT]]
    return Periodogram(frequencies[peaks], powers[peaks], (first_cycle + cycle_count) * cycle_frequency)


def _estimate_background(counts: Floats) -> Floats:
    """A smooth trend in the counts, whose own spectrum would otherwise hide a weak oscillation."""
    positions = np.arange(len(counts))
    coarse_positions, coarse_counts = (
        values.reshape(_BACKGROUND_BINS, -1).mean(axis=1) for values in (positions, counts)
    )
    return np.asarray(Legendre.fit(coarse_positions, coarse_counts, _BACKGROUND_DEGREE)(positions))
