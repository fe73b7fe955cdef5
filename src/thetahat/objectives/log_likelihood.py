"""A compiled log-likelihood, as a sum of terms."""

import copy
from typing import Any

import numpy as np

from thetahat.compiler.call_tables import accumulate_call_tables, build_cancellation_check, has_canceled
from thetahat.core.arrays import Floats, Numbers
from thetahat.objectives.term import Term
from thetahat.optimize.objective import Objective

# Far out in a tail, the observed and the truncation terms cancel, and a solver would maximize their rounding error.
# The log-likelihood is NaN where the observed terms exceed this magnitude and little of them remains.
_MAX_CANCELING_MAGNITUDE = 3e9
_MAX_CANCELING_MAGNITUDE_PER_ROW = 1e4


class LogLikelihood(Objective):
    """Σ log f over exact rows, plus Σ log P over censored rows, minus Σ log P over truncation bounds."""

    _call_table: Numbers | None = None
    _is_call_table_built = False

    def __init__(self, terms: list[Term], truncation_terms: list[Term], n: Any) -> None:
        self.terms = terms
        self._truncation_terms = truncation_terms
        self.n = n
        self.row_count = sum([term.row_count for term in terms + truncation_terms])

    def __getstate__(self) -> dict[str, Any]:
        """Omit the call table: a copy may be given other terms, and addresses are invalid in another process."""
        return {
            name: value for name, value in vars(self).items() if name not in ("_call_table", "_is_call_table_built")
        }

    def accumulate_derivatives(self, theta: Floats, active_mask: Numbers, out: Floats) -> None:
        if (call_tables := self.get_call_table()) is not None:
            accumulate_call_tables(call_tables, theta, active_mask, out)
            return
        for term in self.terms:
            term.accumulate_derivatives(theta, active_mask, out)
        if self._truncation_terms:
            observed_values = out[0, :, 0].copy()
            for term in self._truncation_terms:
                term.accumulate_derivatives(theta, active_mask, out)
            out[0, has_canceled(observed_values, out[0, :, 0].copy(), self._max_canceling_magnitude), 0] = np.nan

    def get_call_table(self) -> Numbers | None:
        if not self._is_call_table_built:
            self._call_table = self._build_call_table()
            self._is_call_table_built = True
        return self._call_table

    def select_groups(self, group_indices: Numbers) -> "LogLikelihood":
        """For grouped data: the objective in which problem i is the log-likelihood of group `group_indices[i]`."""
        objective = copy.copy(self)
        objective.n = self.n[group_indices]
        objective.terms = [term.select_groups(group_indices) for term in self.terms]
        objective._truncation_terms = [term.select_groups(group_indices) for term in self._truncation_terms]
        return objective

    def use_complete_data_hessian(self) -> "LogLikelihood":
        """For a mixture: the objective on which Newton's method is the EM gradient algorithm."""
        objective = copy.copy(self)
        objective.terms = [term.use_complete_data_hessian() for term in self.terms]
        return objective

    @property
    def _max_canceling_magnitude(self) -> Any:
        return _MAX_CANCELING_MAGNITUDE + _MAX_CANCELING_MAGNITUDE_PER_ROW * self.n

    def _build_call_table(self) -> Numbers | None:
        calls = []
        for term in self.terms + self._truncation_terms:
            call = term.build_call()
            if call is None:
                return None
            calls.append(call)
        if not self.terms:
            return None
        if self._truncation_terms:
            calls.insert(len(self.terms), build_cancellation_check(self._max_canceling_magnitude))
        is_shared_by_all_problems = isinstance(calls[0], list)
        return np.array([calls], np.int64) if is_shared_by_all_problems else np.stack(calls, axis=1)
