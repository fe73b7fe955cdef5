"""What a front end, such as the command, adds to a result before it is presented."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from thetahat.api.call_context import CallContext
from thetahat.api.ranking import Ranking
from thetahat.api.results import Fit


class Annotation(NamedTuple):
    variable_name: str  # The label of the response in plots.
    notes: Sequence[str]  # On how the data were read.
    format_message: Callable[[str], str]  # Spells the references in the library's notes.

    def apply_to_fit(self, fit: Fit) -> None:
        fit._state.solution.notes += tuple(self.notes)
        self._apply_to_context(fit._state.context)

    def apply_to_ranking(self, ranking: Ranking) -> None:
        ranking._notes += self.notes
        self._apply_to_context(ranking._context)

    def _apply_to_context(self, context: CallContext) -> None:
        context.variable_name = self.variable_name
        context.format_message = self.format_message
