"""The captions that explain a report's tables and charts."""

from collections.abc import Sequence

from thetahat.inference.plot_data.slider_records import SliderGrid

ESTIMATES_CAPTION = (
    "The maximum likelihood estimates are the values under which the data are most probable. A confidence interval "
    "contains the values that the data do not rule out, assuming a correctly specified model. Among models of the same "
    "data, the one with the lower AIC, AICc or BIC is preferred."
)
RANKING_CAPTION = (
    "k is the number of free parameters. A family within about 2 of the best is as well supported, and one beyond 10 "
    "has almost no support. The model weights measure the relative evidence among these families only."
)
STUDY_CAPTION = (
    "Bias is the mean of the estimates minus the true value, and bias_se is its Monte Carlo standard error. mse is the "
    "mean squared error. crlb is the Cramér-Rao lower bound on the variance of an unbiased estimator. Coverage is the "
    "fraction of confidence intervals that contain the true value."
)


def describe_best_family(family: str) -> str:
    return f"The rest of this report is about the best family, {family}. It does not account for model selection."


def describe_goodness_of_fit(replicate_count: int, tested_count: int, n: int) -> str:
    """Explain goodness-of-fit tests that used `tested_count` of the `n` observations."""
    caption = (
        "A small p-value, say below 0.05, is evidence against the model. A large one does not prove it correct. "
        f"P-values come from a parametric bootstrap: {replicate_count:,} samples drawn from the fit, each observed as "
        f"the data were and refitted, so none can be much below {1 / (replicate_count + 1):g}."
    )
    if tested_count < n:
        caption += (
            f" To save time, the tests use a random {tested_count:,} of the {n:,} observations, refitted, and so may "
            "miss a lack of fit that the full sample would show."
        )
    return caption


def describe_sliders(grid: SliderGrid, is_on_boundary: bool) -> str:
    caption = "Move a slider: as the dashed curve leaves the data, the point leaves the maximum of the likelihood."
    if grid.is_detrended:
        caption += " The curves are too close to tell apart, so each is shown as its difference from the fit."
    if is_on_boundary:
        caption += " The fit is on a boundary, so the sliders start at the best values within their ranges."
    return caption


def describe_derivation(differences: Sequence[str]) -> str:
    """`differences` are the ways in which the data differ from a complete i.i.d. sample, such as "censored"."""
    if not differences:
        return "This derivation holds for any complete sample from the family."
    return (
        f"This derivation is for complete data from one distribution, and these data are {' and '.join(differences)}. "
        "The estimates above account for that, so the formulas below will not reproduce them."
    )
