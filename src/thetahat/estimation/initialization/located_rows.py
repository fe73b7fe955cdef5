"""The rows whose positions are known, in enough detail to show a narrow peak or a fast oscillation."""

from dataclasses import replace

import numpy as np

from thetahat.core.arrays import Floats
from thetahat.data.blocks import CensoringType, ObservationBlock
from thetahat.data.dataset import Dataset
from thetahat.estimation.problem import Problem

_CELLS_PER_GAP = 32  # Between neighbouring values of a coreset.


def get_located_blocks(problem: Problem) -> list[ObservationBlock]:
    """The exact and the interval-censored rows. A coreset is too coarse, so one pass refines its exact rows."""
    if "located_blocks" not in problem.cache:
        censoring_types = (CensoringType.EXACT, CensoringType.INTERVAL_CENSORED)
        blocks = [b for b in problem.blocks if b.censoring_type in censoring_types and not b.is_truncation]
        if problem.exact_block and problem.exact_block.trials is None and not problem.dataset.is_in_memory:
            blocks[0] = _tabulate_exact_rows(problem, problem.exact_block)
        problem.cache["located_blocks"] = blocks
    located_blocks: list[ObservationBlock] = problem.cache["located_blocks"]
    return located_blocks


def _tabulate_exact_rows(problem: Problem, coreset_block: ObservationBlock) -> ObservationBlock:
    """The mean and the total weight of the rows in each cell of a grid that follows their quantiles."""
    knots = problem.distinct_values
    edges = np.interp(np.arange(len(knots) * _CELLS_PER_GAP) / _CELLS_PER_GAP, np.arange(len(knots)), knots)
    weights, totals = np.sum(problem.dataset.map_partitions(_sum_cells, edges), axis=0)
    is_occupied = weights > 0
    means = totals[is_occupied] / weights[is_occupied]
    return replace(coreset_block, values=means, weights=weights[is_occupied], covariates=None)


def _sum_cells(partition: Dataset, edges: Floats) -> Floats:
    response = partition.response
    is_exact = response.lower == response.upper
    values = np.asarray(response.lower[is_exact], np.float64)
    weights = np.ones(len(values)) if partition.weights is None else partition.weights[is_exact]
    cells = edges.searchsorted(values)
    return np.array([np.bincount(cells, terms, len(edges) + 1) for terms in (weights, weights * values)])
