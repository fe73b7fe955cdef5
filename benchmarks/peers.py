"""Timings of other tools. A `time_*` function returns a `Timing`, or None if the tool is missing or does not apply.

The result of a fit is its estimates in thetahat's parameters. `event` is None for complete data.
"""

import importlib.util
import math
import shutil
import subprocess
import tempfile
import warnings
from pathlib import Path

import numpy as np
import timing
from scipy import stats
from timing import Timing, time_warm_call

# For each family: SciPy's distribution, the parameters to fix in it, and the conversion from its parameters to ours.
SCIPY_FAMILIES = {
    "normal": (stats.norm, {}, lambda loc, scale: (loc, scale)),
    "logistic": (stats.logistic, {}, lambda loc, scale: (loc, scale)),
    "laplace": (stats.laplace, {}, lambda loc, scale: (loc, scale)),
    "cauchy": (stats.cauchy, {}, lambda loc, scale: (loc, scale)),
    "student_t": (stats.t, {}, lambda df, loc, scale: (df, loc, scale)),
    "skew_normal": (stats.skewnorm, {}, lambda shape, loc, scale: (loc, scale, shape)),
    "johnson_su": (stats.johnsonsu, {}, lambda *params: params),
    "gumbel": (stats.gumbel_r, {}, lambda loc, scale: (loc, scale)),
    "gev": (stats.genextreme, {}, lambda c, loc, scale: (loc, scale, -c)),
    "genpareto": (stats.genpareto, {"floc": 0}, lambda shape, _, scale: (scale, shape)),
    "frechet": (stats.invweibull, {"floc": 0}, lambda shape, _, scale: (shape, scale)),
    "exponential": (stats.expon, {"floc": 0}, lambda _, scale: (1 / scale,)),
    "gamma": (stats.gamma, {"floc": 0}, lambda shape, _, scale: (shape, 1 / scale)),
    "weibull": (stats.weibull_min, {"floc": 0}, lambda shape, _, scale: (shape, scale)),
    "lognormal": (stats.lognorm, {"floc": 0}, lambda sigma, _, scale: (math.log(scale), sigma)),
    "loglogistic": (stats.fisk, {"floc": 0}, lambda shape, _, scale: (shape, scale)),
    "rayleigh": (stats.rayleigh, {"floc": 0}, lambda _, scale: (scale,)),
    "half_normal": (stats.halfnorm, {"floc": 0}, lambda _, scale: (scale,)),
    "inverse_gaussian": (stats.invgauss, {"floc": 0}, lambda mu, _, scale: (mu * scale, scale)),
    "inverse_gamma": (stats.invgamma, {"floc": 0}, lambda shape, _, scale: (shape, scale)),
    "pareto": (stats.pareto, {"floc": 0}, lambda shape, _, scale: (shape, scale)),
    "lomax": (stats.lomax, {"floc": 0}, lambda shape, _, scale: (shape, scale)),
    "burr": (stats.burr12, {"floc": 0}, lambda c, k, _, scale: (c, k, scale)),
    "gompertz": (stats.gompertz, {"floc": 0}, lambda c, _, scale: (1 / scale, c / scale)),
    "nakagami": (stats.nakagami, {"floc": 0}, lambda m, _, scale: (m, scale**2)),
    "rice": (stats.rice, {"floc": 0}, lambda b, _, scale: (b * scale, scale)),
    "birnbaum_saunders": (stats.fatiguelife, {"floc": 0}, lambda shape, _, scale: (shape, scale)),
    "weibull3": (stats.weibull_min, {}, lambda shape, loc, scale: (shape, scale, loc)),
    "gamma3": (stats.gamma, {}, lambda shape, loc, scale: (shape, 1 / scale, loc)),
    "lognormal3": (stats.lognorm, {}, lambda sigma, loc, scale: (math.log(scale), sigma, loc)),
    "uniform": (stats.uniform, {}, lambda loc, scale: (loc, loc + scale)),
    "beta": (stats.beta, {"floc": 0, "fscale": 1}, lambda a, b, *_: (a, b)),
    "von_mises": (stats.vonmises, {"fscale": 1}, lambda kappa, mu, _: (mu, kappa)),
}


def fit_with_scipy(family, data):
    distribution, fixed_values, convert_params = SCIPY_FAMILIES[family]
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        return convert_params(*distribution.fit(data, **fixed_values))


def time_scipy(family, x, event):
    data = x if event is None else stats.CensoredData.right_censored(x, ~event)
    return time_warm_call(lambda: fit_with_scipy(family, data))


def time_lifelines(family, x, event):
    fitters = {
        "weibull": ("WeibullFitter", "rho_", "lambda_"),
        "lognormal": ("LogNormalFitter", "mu_", "sigma_"),
    }
    if event is None or family not in fitters or not importlib.util.find_spec("lifelines"):
        return None
    class_name, *attribute_names = fitters[family]
    fitter = getattr(importlib.import_module("lifelines"), class_name)
    seconds, model = time_warm_call(lambda: fitter().fit(x, event))
    return Timing(seconds, [getattr(model, name) for name in attribute_names])


def time_surpyval(family, x, event):
    # For each family: its name in surpyval, and -1 if its parameters are in the reverse order there.
    fitters = {"weibull": ("Weibull", -1), "lognormal": ("LogNormal", 1), "gamma": ("Gamma", 1)}
    if event is None or family not in fitters or not importlib.util.find_spec("surpyval"):
        return None
    fitter_name, step = fitters[family]
    fitter = getattr(importlib.import_module("surpyval"), fitter_name)
    censored = (~event).astype(int)
    seconds, model = time_warm_call(lambda: fitter.fit(x, censored))
    return Timing(seconds, model.params[::step])


def time_rfast(family, x, event):
    calls = {
        "normal": ("normal.mle(x)", "c(fit$param[1], sqrt(fit$param[2]))"),
        "logistic": ("logistic.mle(x)", "fit$param"),
        "cauchy": ("cauchy.mle(x)", "fit$param"),
        "gamma": ("gammamle(x)", "fit$param"),
        "weibull": ("weibull.mle(x)", "fit$param"),
        "beta": ("beta.mle(x)", "fit$param"),
    }
    return time_r_call("Rfast", *calls[family], x, event) if event is None and family in calls else None


def time_survreg(family, x, event):
    estimates = {"weibull": "c(1/fit$scale, exp(coef(fit)))", "lognormal": "c(coef(fit), fit$scale)"}
    if event is None or family not in estimates:
        return None
    return time_r_call("survival", f"survreg(Surv(x, event) ~ 1, dist = '{family}')", estimates[family], x, event)


def time_r_optimize_loop():
    estimate = "optimize(function(rate) sum(dpois(x, rate, log = TRUE)), c(0, 30), maximum = TRUE)$maximum"
    return time_r_call("stats", f"replicate(10000, {{x <- rpois(4, 8); {estimate}}})", "var(fit)", np.zeros(1), None)


def time_scipy_goodness_of_fit(x):
    options = {"known_params": {"loc": 0}, "statistic": "ad", "n_mc_samples": 999}
    return time_warm_call(lambda: stats.goodness_of_fit(stats.weibull_min, x, **options))


def time_minos_interval(x):
    """A profile likelihood interval for a Weibull shape, excluding the fit. The cost function uses SciPy's density."""
    if not importlib.util.find_spec("iminuit"):
        return None
    from iminuit import Minuit

    def compute_cost(shape, scale):
        return -stats.weibull_min.logpdf(x, shape, scale=scale).sum()

    minuit = Minuit(compute_cost, shape=1, scale=x.mean())
    minuit.errordef = Minuit.LIKELIHOOD
    minuit.limits = (0, None)
    minuit.migrad()
    seconds, errors = time_warm_call(lambda: minuit.minos("shape", cl=0.95).merrors["shape"])
    return Timing(seconds, minuit.values["shape"] + np.array([errors.lower, errors.upper]))


def time_numba_minuit(x):
    """A Cauchy fit with standard errors, started from the quartiles."""
    if not (importlib.util.find_spec("iminuit") and importlib.util.find_spec("numba_stats")):
        return None
    from iminuit import Minuit
    from numba_stats import t

    def fit_cauchy():
        q1, median, q3 = np.quantile(x[:1000], [0.25, 0.5, 0.75])
        minuit = Minuit(lambda loc, scale: -t.logpdf(x, 1.0, loc, scale).sum(), median, (q3 - q1) / 2)
        minuit.errordef = Minuit.LIKELIHOOD
        minuit.limits["scale"] = (0, None)
        return list(minuit.migrad().hesse().values)

    return time_warm_call(fit_cauchy)


def time_jax_newton(x):
    """A Cauchy fit by compiled Newton iterations from the quartiles, with no step control or verification."""
    if not importlib.util.find_spec("jax"):
        return None
    import jax
    import jax.numpy as jnp

    jax.config.update("jax_enable_x64", True)

    @jax.jit
    def maximize_loglik(x, start):
        def compute_loglik(theta):
            return -jnp.log1p(((x - theta[0]) * jnp.exp(-theta[1])) ** 2).sum() - len(x) * theta[1]

        def take_newton_step(state):
            theta, _ = state
            step = jnp.linalg.solve(jax.hessian(compute_loglik)(theta), jax.grad(compute_loglik)(theta))
            return theta - step, jnp.abs(step).max()

        return jax.lax.while_loop(lambda state: state[1] > 1e-6, take_newton_step, (start, 1.0))[0]

    def fit_cauchy():
        q1, median, q3 = np.quantile(x[:1000], [0.25, 0.5, 0.75])
        loc, log_scale = np.asarray(maximize_loglik(x, np.array([median, math.log((q3 - q1) / 2)])))
        return [loc, math.exp(log_scale)]

    return time_warm_call(fit_cauchy)


def time_surpyval_interval(x):
    if not importlib.util.find_spec("surpyval"):
        return None
    # A model caches its intervals, so each call fits a new one, and the time of the fit is subtracted.
    weibull = importlib.import_module("surpyval").Weibull
    seconds, interval = time_warm_call(lambda: weibull.fit(x).param_cb("beta", method="lr"))
    return Timing(seconds - time_warm_call(lambda: weibull.fit(x)).seconds, interval)


def time_r_call(package, call, estimates, x, event, setup=""):
    """Time the R expression `call`, in batches because R's clock is coarse.

    R has the vectors `x` and `event`, and runs `setup` first. The result is the value of the R expression `estimates`,
    in which `fit` is the value of `call`.
    """
    if not shutil.which("Rscript"):
        return None
    script = f"""
        if (!suppressMessages(require({package}, quietly = TRUE))) quit()
        x <- readBin("x", "double", {x.size}); event <- readBin("event", "double", {x.size})
        {setup}
        time_batch <- function(call_count) {{
            start_time <- Sys.time()
            for (i in seq_len(call_count)) fit <<- {call}
            as.numeric(Sys.time() - start_time, units = "secs") / call_count
        }}
        warm_up_seconds <- time_batch(2)
        batch_size <- ceiling({timing.MIN_SECONDS} / 5 / time_batch(ceiling(0.02 / warm_up_seconds)))
        cat(sprintf("%.17g", c(median(replicate(5, time_batch(batch_size))), {estimates})))
    """
    with tempfile.TemporaryDirectory() as directory:
        x.tofile(Path(directory, "x"))
        np.array(1.0 if event is None else event, float).tofile(Path(directory, "event"))
        process = subprocess.run(["Rscript", "-"], input=script, cwd=directory, text=True, capture_output=True)
    process.check_returncode()
    numbers = [float(word) for word in process.stdout.split()]
    return Timing(numbers[0], numbers[1:]) if numbers else None


FIT_TIMERS = {
    "SciPy": time_scipy,
    "Rfast": time_rfast,
    "lifelines": time_lifelines,
    "surpyval": time_surpyval,
    "survreg": time_survreg,
}
