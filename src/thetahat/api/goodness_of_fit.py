"""The goodness-of-fit tests of a fit."""

from collections.abc import Mapping

from thetahat.api.arguments import Seed
from thetahat.api.fit_state import FitState
from thetahat.api.printing import PrintableResult
from thetahat.api.uncertainty import MAX_REPS
from thetahat.inference.hypothesis.goodness_of_fit import run_goodness_of_fit_tests
from thetahat.inference.records import Test
from thetahat.inference.resampling.replicates import convert_seed, validate_count
from thetahat.presentation import table_builders


class GoodnessOfFitTests(PrintableResult, dict[str, Test]):
    """Goodness-of-fit tests by name, each with a `statistic` and a `pvalue`."""

    def __init__(self, tests: Mapping[str, Test], notes: list[str]) -> None:
        super().__init__(tests)
        self.notes = notes

    def _build_printed_table(self) -> table_builders.Table:
        return table_builders.build_goodness_of_fit_table(self, self.notes)


def run_tests(state: FitState, reps: int, seed: Seed) -> GoodnessOfFitTests:
    """Run the tests that suit the data, with p-values from `reps` parametric bootstrap replicates."""
    dataset = state.require_rows("A goodness-of-fit test")
    reps = validate_count(reps, "reps", maximum=MAX_REPS)
    tests, notes = run_goodness_of_fit_tests(state.solution, dataset, state.fixed_values, reps, convert_seed(seed))
    return GoodnessOfFitTests(tests, notes)
