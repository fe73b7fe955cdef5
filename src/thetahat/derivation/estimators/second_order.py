"""Second-order conditions: proofs that a root of the score equations is the global maximum."""

from sympy import S

from thetahat.derivation.algebra.model import SymbolicModel
from thetahat.derivation.algebra.simplification import measure_complexity
from thetahat.derivation.algebra.statistics import Expression
from thetahat.derivation.algebra.terms import depends_on, find_statistics, match_linear_form
from thetahat.derivation.estimators.score_equations import Elimination
from thetahat.derivation.estimators.sufficiency import is_full_rank_exponential_family
from thetahat.derivation.steps import Line, make_formula, make_notation, make_sentence

_MAX_COMPLEXITY_FOR_PROOF = 200


def justify_maximum(model: SymbolicModel, elimination: Elimination) -> list[Line]:
    """Prove that each profile log-likelihood has one maximum, or use the concavity of an exponential family."""
    solutions, unsolved_scores = elimination
    scores = {solution.param: solution.score for solution in solutions}
    if len(unsolved_scores) == 1 and all(map(model.is_differentiable_in, unsolved_scores)):
        scores |= unsolved_scores
    lines: list[Line] = []
    proved_params: list[Expression] = []
    for param, score in scores.items():
        proof = _prove_unique_maximum(model, param, score)
        if proof is None:
            break
        if len(model.unknowns) > 1:
            remaining_params = [other for other in (*scores, *unsolved_scores) if other not in proved_params]
            lines.append(_describe_profile(model, param, remaining_params))
        lines += proof
        proved_params.append(param)
    if len(proved_params) == len(solutions) + len(unsolved_scores):
        if len(model.unknowns) > 1:
            text = "Each step finds the best value given the rest, so together they give the maximum."
            lines.append(make_sentence(text))
        return lines
    if is_full_rank_exponential_family(model):
        text = (
            "The model is an exponential family of full rank. Its log-likelihood is strictly concave in the "
            "natural parameters, so the score equations have at most one solution, and that is the maximum."
        )
        return [make_sentence(text)]
    if not unsolved_scores:
        return [*lines, make_sentence("It could not be proved by algebra that this is the global maximum.")]
    text = (
        "For {}, it was not proved that a root is the maximum. There may be several, or the supremum may be "
        "on a boundary: `fit` searches and compares."
    )
    return [*lines, make_sentence(text, list(unsolved_scores))]


def _describe_profile(model: SymbolicModel, param: Expression, remaining_params: list[Expression]) -> Line:
    """Say which unknowns are profiled out and which are fixed. `remaining_params` includes `param`."""
    profiled_params = [other for other in model.unknowns if other not in remaining_params]
    fixed_params = [other for other in model.unknowns if other != param and other in remaining_params]
    clauses = []
    if profiled_params:
        clauses.append("{1} profiled out")
    if fixed_params:
        clauses.append("{2} held fixed")
    return make_sentence(f"As a function of {{0}}, with {' and '.join(clauses)}:", param, profiled_params, fixed_params)


def _prove_unique_maximum(model: SymbolicModel, param: Expression, score: Expression) -> list[Line] | None:
    """Show that the second derivative is negative everywhere, or at every root of `score`; None if neither holds."""
    label = make_notation("second derivative", param)
    second_derivative = score.diff(param)
    if measure_complexity(second_derivative) > _MAX_COMPLEXITY_FOR_PROOF:
        return None
    if model.region.prove_sign(second_derivative) == -1:
        simplest = min(second_derivative, model.simplify(second_derivative), key=measure_complexity)
        return [
            make_formula(label, "=", simplest, "<", S.Zero),
            make_sentence("The log-likelihood is concave, so a root of the score is its only maximum."),
        ]
    # At a root, the score equation gives a statistic in terms of the parameter.
    for statistic in find_statistics(score):
        if depends_on(statistic, [param]):
            continue
        linear_form = match_linear_form(score, statistic)
        if linear_form is None or not model.region.prove_sign(linear_form.slope):
            continue
        value_at_root = model.simplify(
            second_derivative.xreplace({statistic: -linear_form.intercept / linear_form.slope})
        )
        if model.region.prove_sign(value_at_root) == -1:
            text = "Every root is a local maximum, and two would need a minimum between them. So there is only one."
            return [
                make_sentence("Wherever the score is zero, its equation simplifies the second derivative to"),
                make_formula(label, "=", value_at_root, "<", S.Zero),
                make_sentence(text),
            ]
    return None
