"""Steps in single parameters that respect their bounds, and their use to make a starting point feasible."""

import itertools
import math
from collections.abc import Collection

import numpy as np

from thetahat.core.arrays import Floats
from thetahat.core.domains import REAL, Domain
from thetahat.estimation.problem import Problem
from thetahat.estimation.run import Run
from thetahat.optimize.state import INFEASIBLE

# The sizes of the steps that are tried from an infeasible point: a few first, and then a wider set.
REPAIR_STEP_ROUNDS = ((1, 3), (0.3, 2, 5, 8, 16, 40))
_MAX_PAIRED_PARAMETERS = 4
_RANDOM_LOG_STEP_RANGE = (math.log(0.5), math.log(3))


def get_step_unit(problem: Problem, name: str) -> float:
    """1 for a dimensionless real parameter, and otherwise the scale of the data."""
    is_dimensionless = problem.model.params[name] == REAL and name not in problem.structure.data_unit_names
    return 1.0 if is_dimensionless else float(problem.summary_statistics.robust_scale)


def perturb_parameter(problem: Problem, theta: Floats, name: str, step: float, unit: float | None = None) -> Floats:
    """A copy of one row with one parameter moved: by `step` in its link if bounded, or else by `unit`·sinh(`step`)."""
    index = problem.get_index(name)
    perturbed = theta.copy()
    unit = get_step_unit(problem, name) if unit is None else unit
    perturbed[index] = _perturb_value(Domain(*problem.get_bounds(name)), theta.item(index), step, unit)
    return perturbed


def draw_steps(parameter_count: int, rng: np.random.Generator) -> Floats:
    """A step for each parameter. Their size is random too, so that near and far basins are sampled."""
    return rng.normal(0, math.exp(rng.uniform(*_RANDOM_LOG_STEP_RANGE)), parameter_count)


def draw_perturbation(problem: Problem, theta: Floats, rng: np.random.Generator) -> Floats:
    """Move every free parameter at random."""
    for name, step in zip(problem.free_names, draw_steps(len(problem.free_names), rng).tolist(), strict=True):
        theta = perturb_parameter(problem, theta, name, step)
    return theta


def _perturb_value(domain: Domain, value: float, step: float, unit: float) -> float:
    if domain == REAL:
        return value + unit * math.sinh(step)
    if not domain.contains(value):
        lower, upper = domain
        value = lower + unit if math.isinf(upper) else max(upper - unit, lower / 2 + upper / 2)
    return domain.step_in_link(value, step)


def maximize_from_feasible_starts(
    problem: Problem,
    theta: Floats,
    fixed_names: Collection[str] = (),
    max_iterations: int = 0,
    warm_start: bool = False,
) -> list[Run]:
    """Maximise from each row of `theta`. Retry each infeasible row from its best feasible perturbation."""
    runs = problem.maximize(theta, fixed_names, max_iterations=max_iterations, warm_start=warm_start)
    if infeasible_rows := [row for row, run in enumerate(runs) if run.status == INFEASIBLE]:
        feasible_starts = _find_feasible_neighbors(problem, theta[infeasible_rows], fixed_names)
        retries = problem.maximize(feasible_starts, fixed_names, max_iterations=max_iterations)
        for row, run in zip(infeasible_rows, retries, strict=True):
            runs[row] = run
    return runs


def make_feasible(problem: Problem, theta: Floats, fixed_names: Collection[str] = ()) -> Floats:
    """Replace each row at which the likelihood is zero by its best perturbation."""
    if (is_infeasible := _compute_bounded_loglik(problem, theta, fixed_names) == -math.inf).any():
        theta = theta.copy()
        theta[is_infeasible] = _find_feasible_neighbors(problem, theta[is_infeasible], fixed_names)
    return theta


def _find_feasible_neighbors(problem: Problem, theta: Floats, fixed_names: Collection[str]) -> Floats:
    """Update `theta` in place. A row with no feasible neighbour is left as it is."""
    # A predictor's first coefficient moves every row. Trying the others too would cost evaluations for each level.
    contrast_names = {name for predictor in problem.model.predictors.values() for name in predictor.internal_names[1:]}
    movable_names = [name for name in problem.free_names if name not in fixed_names and name not in contrast_names]
    pending_rows = np.arange(len(theta))
    for sizes in REPAIR_STEP_ROUNDS:
        if not (movable_names and len(pending_rows)):
            break
        steps = [sign * size for size in sizes for sign in (1, -1)]
        neighbors = _build_neighbors(problem, theta[pending_rows], movable_names, steps)
        logliks = _compute_bounded_loglik(problem, neighbors.reshape(-1, theta.shape[1]), fixed_names)
        logliks = logliks.reshape(neighbors.shape[:2])
        is_repaired = logliks.max(axis=1) > -math.inf
        theta[pending_rows[is_repaired]] = neighbors[is_repaired, logliks.argmax(axis=1)[is_repaired]]
        pending_rows = pending_rows[~is_repaired]
    return theta


def _build_neighbors(problem: Problem, theta: Floats, names: list[str], steps: list[float]) -> Floats:
    """An array of rows by neighbours by parameters."""
    data_scale = problem.summary_statistics.robust_scale
    neighbor_sets = []
    for name in names:
        units = {get_step_unit(problem, name)}
        if problem.model.is_user_defined:  # Whether its parameter is in the data's units cannot always be seen.
            units.add(data_scale)
        domain, index = Domain(*problem.get_bounds(name)), problem.get_index(name)
        values = theta[:, index].tolist()
        perturbed = {
            value: [_perturb_value(domain, value, step, unit) for step in steps for unit in units]
            for value in set(values)
        }
        neighbors = theta[:, None].repeat(len(steps) * len(units), axis=1)
        neighbors[:, :, index] = [perturbed[value] for value in values]
        neighbor_sets.append(neighbors)
    if problem.model.is_typed and len(names) > 1:  # Two parameters may have to move at once.
        neighbor_sets.append(np.array([_perturb_pairs(problem, row, names, data_scale) for row in theta]))
    return np.concatenate(neighbor_sets, axis=1)


def _perturb_pairs(problem: Problem, theta: Floats, names: list[str], unit: float) -> list[Floats]:
    points = []
    for first, second in itertools.combinations(names[:_MAX_PAIRED_PARAMETERS], 2):
        for first_step in (-2, -0.3, 0.3, 2):
            point = perturb_parameter(problem, theta, first, first_step, unit)
            points += [perturb_parameter(problem, point, second, second_step, unit) for second_step in (-2, 2)]
    return points


def _compute_bounded_loglik(problem: Problem, theta: Floats, fixed_names: Collection[str]) -> Floats:
    """Minus infinity wherever a parameter that the solver would move is outside its bounds."""
    bounds = [
        problem.get_bounds(name) if name in problem.free_names and name not in fixed_names else REAL
        for name in problem.model.params
    ]
    lower, upper = np.array(bounds).reshape(-1, 2).T
    is_inside = ((lower < theta) & (theta < upper)).all(axis=1)
    return np.where(is_inside, problem.objective.compute_values(theta), -math.inf)
