"""Records of inference results: estimates, fit summaries and hypothesis tests."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:  # The list of families is printed without loading Numba.
    from thetahat.estimation.solution import Solution


@dataclass(frozen=True)
class Estimate:
    """A quantity with its standard error and confidence interval. All are scalars, or all are arrays.

    `se` is NaN where the regularity conditions fail. If the likelihood never drops to the critical value on one side,
    that confidence limit is the bound of the quantity's domain, and `open` is true for that side.
    """

    value: Any
    se: Any
    lower: Any
    upper: Any
    label: Any = ""
    level: float = 0.95
    method: str = "profile"
    open: tuple[Any, Any] = (False, False)

    def __iter__(self) -> Iterator[Any]:
        return iter((self.value, self.se, self.lower, self.upper))

    def __float__(self) -> float:
        return float(self.value)


class FitSummary(NamedTuple):
    """Everything that a printed or stored fit shows."""

    solution: "Solution"
    params: Mapping[str, float]
    intervals: Mapping[str, Estimate]  # For the free parameters that have a confidence interval.
    n: int
    censoring_counts: Mapping[str, int]  # The row count of each censoring type. Empty if no row is censored.
    is_truncated: bool
    criteria: Mapping[str, float]  # Information criteria, by name.
    notes: Sequence[str]


class FamilyInfo(NamedTuple):
    """One row of the catalogue of families."""

    name: str
    params: tuple[str, ...]
    kind: str
    support: str
    about: str


class Test(NamedTuple):
    """A goodness-of-fit test."""

    statistic: float
    pvalue: float


class RatioTest(NamedTuple):
    """A likelihood-ratio test."""

    statistic: float
    df: int
    pvalue: float
    notes: tuple[str, ...] = ()

    def __repr__(self) -> str:
        heading = f"Likelihood-ratio test: statistic {self.statistic:.4g}, df {self.df}, p-value {self.pvalue:.3g}"
        return "\n".join([heading, *(f"Note: {note}" for note in self.notes)])
