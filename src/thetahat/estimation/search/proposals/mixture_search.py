"""The local method of a mixture's search: a few EM iterations screen many starts, and Newton's method finishes some."""

import numpy as np

from thetahat.core.arrays import Floats
from thetahat.estimation.diagnosis.component_collapse import has_collapsed_component
from thetahat.estimation.initialization.misfit_windows import Window, find_misfit_windows
from thetahat.estimation.problem import Problem
from thetahat.estimation.run import Run, rank_by_loglik
from thetahat.estimation.search.proposals.mixture_moves import MixtureMoves
from thetahat.estimation.search.proposals.screening import maximize_promising_starts
from thetahat.objectives.log_likelihood import LogLikelihood

_EM_ITERATIONS = 8
_MOVE_EM_ITERATIONS = 4  # Most components of a moved mixture start near their estimates.
_ITERATIONS_BEFORE_CHECK = 50
_WINDOW_COUNT, _WEAK_WINDOW_COUNT = 4, 20
_WEAK_SPLIT_FRACTIONS = (0.5, 0.2, 0.8)
_MIN_WINDOW_ROWS = 10  # A smaller chance cluster would be rejected as a collapsed component.
# A move whose log-likelihood, with the gain that is expected of it, is further below the maximum is abandoned.
_MOVE_MARGIN, _MOVE_MARGIN_PER_ROW = 10.0, 0.01
_MAX_MOVES = 30
_MAX_MOVES_ON_ALL_ROWS = 3  # If they were screened on a subsample.


def maximize_best_starts(problem: Problem, starts: Floats, count: int) -> list[Run]:
    """Newton's method from the first start, the `count` best after some EM iterations, and about as many others."""
    first_run, *em_runs = _use_em_steps(problem).maximize(starts, max_iterations=_EM_ITERATIONS)
    em_runs = rank_by_loglik(em_runs)
    # EM is slow to tell starts apart, so some are taken from all down the ranking.
    chosen_runs = [first_run, *em_runs[:count], *em_runs[count :: max(1, len(em_runs) // count)]]
    return _maximize_until_collapse(problem, np.array([run.theta for run in chosen_runs]))


def move_components(problem: Problem, subsample: Problem | None, run: Run) -> list[Run]:
    """Runs in which one component of `run` has moved to an excess of rows, or has split another component.

    A weak component, whose move to a window costs little, may have many equally good positions, and so gets more moves.
    """
    screened = subsample or problem
    moves, em_problem = MixtureMoves(screened, run.theta), _use_em_steps(screened)
    windows = find_misfit_windows(problem, run.theta, _WEAK_WINDOW_COUNT, min_rows=_MIN_WINDOW_ROWS)
    min_loglik = screened.objective.compute_values(run.theta[None]).item() - _MOVE_MARGIN
    window_moves, split_points = [], []
    for index in moves.list_movable_indices():
        screened_moves = _screen_windows(em_problem, moves, index, windows[:_WINDOW_COUNT])
        is_weak = any(expected_loglik > min_loglik for expected_loglik, _ in screened_moves)
        if is_weak and not subsample:
            screened_moves += _screen_windows(em_problem, moves, index, windows[_WINDOW_COUNT:])
        window_moves += [move for move in screened_moves if move[0] > min_loglik]
        if is_weak or len(problem.model.components) > 2:  # The first starts have split two components in half.
            fractions = _WEAK_SPLIT_FRACTIONS if is_weak else _WEAK_SPLIT_FRACTIONS[:1]
            split_points += [moves.split_other_components(index, fraction) for fraction in fractions]

    window_moves.sort(key=lambda move: -move[0])
    starts = [theta for _, theta in window_moves[: _MAX_MOVES_ON_ALL_ROWS if subsample else _MAX_MOVES]]
    runs = _maximize_until_collapse(problem, np.array(starts)) if starts else []
    if split_points:
        min_split_loglik = min_loglik - _MOVE_MARGIN_PER_ROW * screened.objective.n
        em_runs = em_problem.maximize(np.vstack(split_points), max_iterations=_MOVE_EM_ITERATIONS)
        split_starts = np.array([split.theta for split in em_runs if split.loglik > min_split_loglik])
        runs += maximize_promising_starts(problem, subsample, split_starts, run)
    return runs


def _maximize_until_collapse(problem: Problem, starts: Floats) -> list[Run]:
    """A collapsing component would keep its run going to the iteration limit, so slow runs are examined early."""
    runs = problem.maximize(starts, max_iterations=_ITERATIONS_BEFORE_CHECK)
    slow_indices = [
        index
        for index, run in enumerate(runs)
        if run.iteration_count >= _ITERATIONS_BEFORE_CHECK
        and not (run.converged or has_collapsed_component(problem, run))
    ]
    if slow_indices:
        continued_runs = problem.maximize(np.array([runs[index].theta for index in slow_indices]))
        for index, run in zip(slow_indices, continued_runs, strict=True):
            runs[index] = run
    return runs


def _screen_windows(
    em_problem: Problem, moves: MixtureMoves, index: int, windows: list[Window]
) -> list[tuple[float, Floats]]:
    """Each move's expected log-likelihood and parameters, once the other components have adapted to it.

    The moved component is fixed, since a subsample may be too coarse to show it. Its window's gain is added instead.
    """
    if not windows:
        return []
    fixed_names = [f"{name}_{index + 1}" for name in em_problem.model.components[index].params]
    starts = moves.move_to_windows(index, windows)
    runs = em_problem.maximize(starts, fixed_names, max_iterations=_MOVE_EM_ITERATIONS)
    return [(run.loglik + window.gain, run.theta) for run, window in zip(runs, windows, strict=True)]


def _use_em_steps(problem: Problem) -> Problem:
    """With the complete-data Hessian, Newton's step is that of the EM gradient algorithm."""
    if isinstance(problem.objective, LogLikelihood):
        return problem.with_objective(problem.objective.use_complete_data_hessian())
    return problem
