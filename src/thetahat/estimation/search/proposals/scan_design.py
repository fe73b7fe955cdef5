"""Where a search looks for other maxima. The predicates take numbers for one sample, and arrays for a batch."""

from collections.abc import Collection, Iterator
from enum import Enum, auto
from typing import Any, NamedTuple

import numpy as np

from thetahat.core.arrays import Floats
from thetahat.models.model import Model

SCAN_ITERATIONS = 16  # For each point of a profile, unless it is near the top.
DATA_GRID_SIZE = 16
MAX_FULL_GRID_SIZE = 4000  # With no other parameter to fit at each point, up to this many data values are all scanned.
EXTRA_STEPS = (-2, 2)  # The perturbations of each parameter that give extra starts.

# Logs of the distance of a threshold from the data, in units of their scale. The best may be large or minute.
_THRESHOLD_LOG_GAPS = np.concatenate([np.arange(4, -6, -0.75), np.arange(-6.5, -30, -1.5)])
_EXTRA_THRESHOLD_LOG_GAPS = np.arange(19.5, 4, -0.5)  # A fixed scale may put it further still.
_PERTURBATION_STEPS = np.array([-5, -3, -1.5, 0, 1.5, 3, 5])


class GridType(Enum):
    """The meaning of a scan's `values`."""

    DECLARED = auto()  # Values of the parameter.
    PERTURBATION = auto()  # Steps from the centre, as for `perturb_parameter` with a unit of 1.
    THRESHOLD = auto()  # Decreasing distances from the data, in units of their scale.
    DATA = auto()  # There are none: the grid lies among the data's values.


class Scan(NamedTuple):
    """A coarse profile likelihood over one parameter."""

    name: str
    grid_type: GridType
    values: Floats

    def is_exhaustive(self, free_names: Collection[str]) -> bool:
        """Whether it evaluates the log-likelihood itself among the data, where maxima may be closer than its points."""
        return self.grid_type is GridType.DATA and len(free_names) == 1


def list_scans(model: Model, free_names: Collection[str], threshold_names: Collection[str]) -> Iterator[Scan]:
    declared_grids, peak_locations = model.hints.profile_grids, [peak.location for peak in model.hints.peaks]
    if model.hints.peaks:  # `peak_scan` tries every cluster of rows, which a coarse grid would seldom hit.
        declared_grids = {name: grid for name, grid in declared_grids.items() if name not in peak_locations}
    elif model.is_typed and len(free_names) > 1 and not model.hints.oscillations:
        for name in free_names:
            if name not in declared_grids and name not in threshold_names:
                yield Scan(name, GridType.PERTURBATION, _PERTURBATION_STEPS)
    for name, values in declared_grids.items():
        if name in free_names:
            yield Scan(name, GridType.DATA if values is None else GridType.DECLARED, np.array(values or (), np.float64))
    extra_log_gaps = _EXTRA_THRESHOLD_LOG_GAPS if len(free_names) < len(model.params) else np.empty(0)
    for name in threshold_names:
        yield Scan(name, GridType.THRESHOLD, np.exp(np.append(extra_log_gaps, _THRESHOLD_LOG_GAPS)))


def needs_extra_starts(is_truncated: bool, fixed_names: Collection[str], has_maximum: Any) -> Any:
    """The declared grids were chosen for a regular maximum, with no truncation and no fixed parameter."""
    return np.logical_not(has_maximum) | (is_truncated or bool(fixed_names))


def is_near_top(loglik: Any, best_loglik: Any, n: Any) -> Any:
    """Whether a slow run is worth finishing. Most are far down a profile's sides, where no exact value is needed."""
    return loglik > best_loglik - 25 - 0.1 * n


def is_peak(rise_before: Any, rise_after: Any) -> Any:
    """Whether a point of a profile is a local maximum, given the changes in log-likelihood on its two sides."""
    return (rise_before >= 0) & (rise_after < 0)


def is_shoulder(rise_before: Any, rise: Any, rise_after: Any) -> Any:
    """Whether a monotone profile levels off in the middle of three intervals, where it may hide a maximum."""
    return (abs(rise_before) > abs(rise)) & (abs(rise_after) > abs(rise)) & (rise_before * rise_after > 0)
