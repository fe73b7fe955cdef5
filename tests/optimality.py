"""Check a fit against the true parameters and an independent search. Like `problems`, it uses only the public API."""

import math

import numpy as np
from problems import get_domains
from scipy import optimize, special

import thetahat as th

LOGLIK_TOLERANCE = 1e-3
# The likelihood of these can be unbounded at a boundary, so only another local maximum counts against a fit.
UNBOUNDED_FAMILIES = {"weibull3", "gamma3", "lognormal3", "gev", "genpareto", "student_t", "johnson_su"}
FAULTS = {"below the truth", "below the search", "missed a local maximum", "ConvergenceError"}


def fit_with_status(problem):
    """The fit and its status, or None and the name of the error that the fit raised."""
    try:
        fit = problem.fit()
    except (th.NoMaximumError, th.ConvergenceError) as error:
        return None, type(error).__name__
    return fit, fit.status


def check_optimality(problem, fit, search_seed=None):
    """Labels for the points that contradict `fit`, which is None if no maximum was found. A seed adds a search."""
    candidates = [("below the truth", problem.truth)]
    if search_seed is not None:
        rng = np.random.default_rng(search_seed)
        candidates += [("below the search", params) for params in search_nelder_mead(problem, rng)]
    labels = set()
    for label, params in candidates:
        if fit is not None and problem.loglik(params) <= fit.loglik + LOGLIK_TOLERANCE:
            continue
        likelihood = problem.likelihood()
        domains = get_domains(problem.family)
        if fit is None:
            if is_near_local_maximum(likelihood, params, domains):
                labels.add("missed a local maximum")
        # SciPy's rounding errors cause false positives, so our likelihood must agree that the candidate is higher.
        elif likelihood.log(**params) > fit.loglik + LOGLIK_TOLERANCE:
            diverges = problem.family in UNBOUNDED_FAMILIES and not is_near_local_maximum(likelihood, params, domains)
            labels.add("below a point near an unbounded boundary" if diverges else label)
    return labels


def search_nelder_mead(problem, rng):
    """Yield the result of Nelder-Mead on SciPy's log-likelihood, from the truth and from two random points."""
    domains = get_domains(problem.family)
    location_scale = problem.truth.get("scale", problem.truth.get("sigma", 1 / problem.truth.get("rate", 1)))

    def convert_to_params(steps):
        params = dict(problem.truth)
        for (name, (lower, upper)), step in zip(domains.items(), np.clip(steps, -200, 200), strict=True):
            if upper == 1:
                params[name] = special.expit(special.logit(params[name]) + step)
            elif lower > -math.inf:
                params[name] = lower + (params[name] - lower) * math.exp(step)
            else:
                params[name] += step * (1 if name in ("shape", "a") else location_scale)
        return params

    for start in (np.zeros(len(domains)), *rng.normal(size=(2, len(domains)))):
        if problem.loglik(convert_to_params(start)) > -math.inf:
            options = {"initial_simplex": start + 0.2 * np.eye(len(start) + 1, len(start)), "maxfev": 400}
            result = optimize.minimize(
                lambda steps: -problem.loglik(convert_to_params(steps)), start, method="Nelder-Mead", options=options
            )
            yield convert_to_params(result.x)


def is_near_local_maximum(likelihood, params, domains):
    """Whether Newton's method converges from `params` to a strict local maximum. On a ridge the Hessian degenerates."""
    initial_loglik = likelihood.log(**params)
    params = dict(params)
    for _ in range(10):
        score = likelihood.score(**params)
        information = likelihood.information(**params)
        if not np.isfinite(information).all() or np.diag(information).min() <= 0:
            return False
        scale = np.diag(information) ** -0.5
        scaled_score = score * scale
        scaled_information = information * np.outer(scale, scale)
        boundary_distances = np.array(
            [min(params[name] - lower, upper - params[name]) for name, (lower, upper) in domains.items()]
        )
        if np.linalg.eigvalsh(scaled_information)[0] < 1e-6 or (scale > 1e3 * boundary_distances).any():
            return False
        scaled_step = np.linalg.solve(scaled_information, scaled_score)
        for name, step in zip(domains, scaled_step * scale, strict=True):
            params[name] += step
    # On a plateau, rounding error can look like curvature, so the log-likelihood itself must decrease along each axis.
    final_loglik = likelihood.log(**params)
    offsets = np.minimum(scale, boundary_distances) / 10
    has_higher_neighbor = any(
        likelihood.log(**params | {name: params[name] + sign * offset}) > final_loglik - 1e-11
        for name, offset in zip(domains, offsets, strict=True)
        for sign in (-1, 1)
    )
    has_converged = scaled_score @ scaled_step < 1e-10
    return has_converged and final_loglik > initial_loglik - 1e-9 and not has_higher_neighbor
