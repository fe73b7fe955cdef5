"""The error of a search that could not establish the highest maximum."""

from thetahat.core.errors import ConvergenceError
from thetahat.core.messages import Argument
from thetahat.estimation.problem import Problem
from thetahat.estimation.run import Run

_MAX_LISTED_PARAMETERS = 20
_DEFAULT_ADVICE = "Narrow the parameters' ranges, fix a parameter or simplify the model."


def build_search_error(problem: Problem, best: Run, cause: str, advice: str = _DEFAULT_ADVICE) -> ConvergenceError:
    omitted_names = {*problem.fixed, *problem.model.weight_names[-1:]}  # Rounded weights would not add up to 1.
    params = [item for item in problem.model.to_public_parameters(best.theta).items() if item[0] not in omitted_names]
    point = ", ".join(f"{name} = {value:.6g}" for name, value in params[:_MAX_LISTED_PARAMETERS])
    point += ", ..." * (len(params) > _MAX_LISTED_PARAMETERS)
    return ConvergenceError(
        f"The search could not establish the highest maximum of the {problem.model.name} likelihood. "
        f"{cause}. The best point was {point}, with log-likelihood {best.loglik:.10g}. {advice} "
        "To accept that local maximum, give it as ",
        Argument("start"),
        " with ",
        Argument("search", False),
        ".",
    )
