"""A profile likelihood confidence interval, which spans every local maximum and limiting model that is high enough."""

import math

import numpy as np

from thetahat.core.domains import REAL
from thetahat.core.errors import ConvergenceError
from thetahat.estimation.tolerances import BOUNDARY_LOGLIK_TOLERANCE
from thetahat.inference.intervals.endpoint_search import Endpoint, EndpointSearch, locate_bound
from thetahat.inference.intervals.profile_likelihood import Profile
from thetahat.inference.quantities.targets import Target

_INTEGER_TOLERANCE = 1e-9  # Keeps rounding error from raising an integer limit by 1.
# A run towards a limiting model may stall. That model's own limit stands, unless the run's is further out by this
# fraction of the distance from the estimate.
_MIN_RELATIVE_EXTENSION = 1e-3
_MIN_ROOT_IMPROVEMENT = 1e-3
_MAX_REPRESENTABLE_LINK = 745  # Beyond this log or logit, a quantity underflows or overflows.

# The stride doubles at each attempt to enter the interval from outside, so a log or logit link allows few.
_MAX_REAL_ENTRY_ATTEMPTS = 30
_MAX_BOUNDED_ENTRY_ATTEMPTS = 7


def find_profile_interval(profile: Profile, level: float) -> tuple[Endpoint, Endpoint]:
    """The lower and upper confidence limits."""
    target, estimate = profile.target, profile.delta.value
    if math.isnan(estimate) or (target.domain.contains(estimate) and _may_divide_by_zero(profile, level)):
        return Endpoint(target.domain.lower, is_open=True), Endpoint(target.domain.upper, is_open=True)
    critical_root = profile.compute_critical_root(level)
    lower, upper = (_find_endpoint(profile, direction, critical_root) for direction in (-1, 1))
    if not (lower.is_verified and upper.is_verified):
        raise ConvergenceError(f"An end of the confidence interval for {target.label} could not be verified.")
    if target.is_integer:  # The continuous version of a quantile may lie below the smallest count.
        lower = Endpoint(min(max(_round_up(lower).value, profile.problem.model.support.lower), estimate))
        upper = max(_round_up(upper), Endpoint(estimate))
    return lower, upper


def _round_up(endpoint: Endpoint) -> Endpoint:
    if math.isinf(endpoint.value):
        return endpoint
    return endpoint._replace(value=float(math.ceil(endpoint.value - _INTEGER_TOLERANCE)))


def _may_divide_by_zero(profile: Profile, level: float) -> bool:
    """Whether the target has a divisor whose own confidence interval contains zero."""
    divisor = profile.target.divisor
    if divisor is None:
        return False
    lower, upper = find_profile_interval(Profile(profile.problem, profile.delta.with_target(divisor)), level)
    return lower.value < 0 < upper.value


def _find_endpoint(profile: Profile, direction: int, critical_root: float) -> Endpoint:
    """The outermost limit in the `direction` -1 or 1, over the interior and the limiting models.

    Close to a limiting model the likelihood is ill-conditioned, so each of those is profiled in its own parameters.
    """
    domain, estimate = profile.target.domain, profile.delta.value
    is_limiting = profile.delta.solution.status == "boundary" or math.isinf(profile.maximum.position)
    is_at_bound = is_limiting and not domain.contains(estimate)
    if is_at_bound and direction == (-1 if estimate <= domain.lower else 1):
        return Endpoint(estimate, is_open=math.isinf(estimate))
    is_extreme = domain != REAL and abs(profile.maximum.position) > _MAX_REPRESENTABLE_LINK
    if is_extreme and not is_limiting:
        return _find_extreme_endpoint(profile, direction, critical_root)
    bound = locate_bound(profile, direction)
    if _has_boundary_at(profile, bound.value, critical_root):
        return bound

    limit_endpoints = []
    is_fit_on_limit = False
    for limit_profile in profile.limit_profiles:
        root = profile.convert_to_root(limit_profile.delta.solution.loglik)
        if root < critical_root and not math.isnan(limit_profile.delta.value):
            limit_endpoints.append(_find_endpoint(limit_profile, direction, math.sqrt(critical_root**2 - root**2)))
            is_fit_on_limit |= is_limiting and root**2 / 2 < BOUNDARY_LOGLIK_TOLERANCE
    on_limit = max(limit_endpoints, key=lambda endpoint: direction * endpoint.value, default=None)
    if on_limit and direction * on_limit.value >= direction * bound.value:
        return bound

    if on_limit and is_fit_on_limit and domain.contains(on_limit.value):
        interior = _extend_endpoint(profile, on_limit, direction, critical_root)
    elif is_at_bound:
        interior = _find_endpoint_from_bound(profile, direction, critical_root)
    else:
        interior = _find_endpoint_from_maxima(profile, direction, critical_root)
    if on_limit is None:
        return interior
    margin = 0.0 if interior.is_verified else _MIN_RELATIVE_EXTENSION * abs(on_limit.value - estimate)
    return interior if direction * (interior.value - on_limit.value) > margin else on_limit


def _find_extreme_endpoint(profile: Profile, direction: int, critical_root: float) -> Endpoint:
    """In a far tail the link spans many orders of magnitude within the interval, so it is compressed."""
    estimate = profile.delta.value
    if direction * profile.maximum.position > 0:  # The limit rounds to the same bound of the domain.
        return Endpoint(estimate, is_open=math.isinf(estimate))
    compressed = Profile(profile.problem, profile.delta.with_target(_compress_link(profile.target)))
    endpoint = _find_endpoint(compressed, direction, critical_root)
    return endpoint._replace(value=float(profile.target.domain.inverse_link(np.sinh(np.sinh(endpoint.value)))))


def _compress_link(target: Target) -> Target:
    """A monotone map of the link. A second arcsinh is needed where a tail is doubly exponential, as the Gompertz is."""
    build_for_model = target.build_for_model
    return Target(
        target.label,
        REAL,
        lambda theta: np.arcsinh(np.arcsinh(target.compute_link(theta))),
        build_for_model=(lambda model: _compress_link(build_for_model(model))) if build_for_model else None,
        formula_names=target.formula_names,
    )


def _has_boundary_at(profile: Profile, bound: float, critical_root: float) -> bool:
    """Whether the target is a parameter that a limiting model within the critical value sends to `bound`."""
    name = profile.target.parameter_name
    return name is not None and any(
        boundary.params[name] == bound and profile.convert_to_root(boundary.loglik) < critical_root
        for boundary in profile.boundaries
    )


def _find_endpoint_from_maxima(profile: Profile, direction: int, critical_root: float) -> Endpoint:
    maxima = [
        maximum
        for maximum in profile.list_secondary_maxima()
        if maximum.root < critical_root and math.isfinite(maximum.position)
    ]
    outermost = max([profile.maximum, *maxima], key=lambda maximum: direction * maximum.position)
    return EndpointSearch(profile, outermost, direction, critical_root).find_endpoint()


def _extend_endpoint(profile: Profile, endpoint: Endpoint, direction: int, critical_root: float) -> Endpoint:
    """`endpoint` of a limiting model, or a limit beyond it if the interior is higher there."""
    position = float(profile.target.domain.link(endpoint.value))
    point = profile.maximize_at(position, profile.maximum, search=True, max_root=critical_root)
    if point.is_unbounded and point.root >= critical_root:  # The step was too long to show where that began.
        return _find_endpoint_from_maxima(profile, direction, critical_root)
    origins = [point, *profile.list_secondary_maxima()]
    origins = [origin for origin in origins if origin.root < critical_root - _MIN_ROOT_IMPROVEMENT]
    origin = max(origins, key=lambda origin: direction * origin.position, default=None)
    if origin is None or direction * (origin.position - position) < 0:
        return endpoint
    distance = abs(position - profile.maximum.position)
    stride = distance * (1 - origin.root / critical_root) if math.isfinite(distance) else 0.0
    return EndpointSearch(profile, origin, direction, critical_root, stride).find_endpoint()


def _find_endpoint_from_bound(profile: Profile, direction: int, critical_root: float) -> Endpoint:
    """For an estimate at a bound of its domain, step towards the bound until there is an origin inside the interval."""
    domain, estimate = profile.target.domain, profile.delta.value
    if point := profile.find_interior_point():
        position = point.position
        stride = max(abs(position), profile.scale) if domain == REAL else 1.0
        for _ in range(_MAX_REAL_ENTRY_ATTEMPTS if domain == REAL else _MAX_BOUNDED_ENTRY_ATTEMPTS):
            previous, point = point, profile.maximize_at(position, point, search=True)
            if (
                previous.is_converged
                and not point.is_converged
                and previous.root + critical_root < point.root < math.inf
            ):
                break  # The profile rises towards the estimate, so the runs have lost their precision.
            if point.root < critical_root:
                return EndpointSearch(profile, point, direction, critical_root, stride / 2).find_endpoint()
            position -= direction * stride
            stride *= 2
    return Endpoint(estimate, is_open=math.isinf(estimate))
