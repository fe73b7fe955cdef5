"""Derivatives of a target's link in the links of the parameters, by central differences.

If the parameterisation has a ridge, its leader's direction moves the follower too, as in the objectives.
"""

import itertools

import numpy as np

from thetahat.core.arrays import Floats, Numbers
from thetahat.core.domains import REAL
from thetahat.family.declaration import Parameterization
from thetahat.inference.quantities.targets import InnerTarget, Target
from thetahat.objectives.packed_derivatives import pack_derivatives, unpack_derivatives

_MAX_NONLINEAR_LINK_STEP = 1e-3  # Bounds the truncation error in a log or logit link.
# Beside a pole, such as that of a mean at a tail index of 1, the steps are reduced.
_MAX_RELATIVE_SECOND_DIFFERENCE = 0.02
_STEP_REDUCTION_FACTOR = 0.03
_MAX_STEP_REDUCTIONS = 3


def clip_steps(parameterization: Parameterization, steps: Floats) -> Floats:
    """`steps`, limited for each parameter whose link is not the identity."""
    is_unbounded = [domain == REAL for domain in parameterization.params.values()]
    return np.where(is_unbounded, steps, np.minimum(steps, _MAX_NONLINEAR_LINK_STEP))


def compute_gradient(target: Target, parameterization: Parameterization, theta: Floats, steps: Floats) -> Floats:
    """The gradient at one point. It avoids forming the full Hessian of a large regression."""
    if inner := target.inner:
        inner_gradient = _compute_inner_derivatives(inner, theta[None], steps)[0, 1 : 1 + len(inner.link_jacobian)]
        with np.errstate(invalid="ignore"):
            return inner_gradient @ inner.link_jacobian
    return compute_derivatives(target, parameterization, theta[None], steps)[0, 1 : 1 + len(theta)]


def compute_derivatives(target: Target, parameterization: Parameterization, theta: Floats, steps: Floats) -> Floats:
    """The packed value, gradient and Hessian at each row of `theta`. A step of 0 holds that parameter constant."""
    if inner := target.inner:
        jacobian = inner.link_jacobian
        derivatives = _compute_inner_derivatives(inner, theta, steps)
        gradient, hessian = unpack_derivatives(derivatives, len(jacobian))
        with np.errstate(invalid="ignore"):
            return pack_derivatives(derivatives[:, 0], gradient @ jacobian, jacobian.T @ hessian @ jacobian)
    for _ in range(_MAX_STEP_REDUCTIONS):
        derivatives, is_too_long = _compute_differences(target, parameterization, theta, steps)
        if not is_too_long.any():
            break
        steps = np.where(is_too_long, steps * _STEP_REDUCTION_FACTOR, steps)
    return derivatives


def _compute_differences(
    target: Target, parameterization: Parameterization, theta: Floats, steps: Floats
) -> tuple[Floats, Numbers]:
    """The packed derivatives, and whether each step leaves the range in which the target is nearly linear."""
    k = len(steps)
    directions, active_indices = _build_directions(parameterization, steps)
    pairs = list(itertools.combinations(active_indices, 2))
    offsets = np.array([*directions[active_indices], *(directions[i] + directions[j] for i, j in pairs)]).reshape(-1, k)
    stencil = np.concatenate([np.zeros((1, k)), offsets, -offsets])
    points = np.repeat(theta[:, None], len(stencil), axis=1)
    for index, domain in enumerate(parameterization.params.values()):
        if index in active_indices:
            points[:, 1:, index] = domain.inverse_link(domain.link(theta[:, index, None]) + stencil[1:, index])
    values = target.compute_link(points.reshape(-1, k)).reshape(len(theta), -1)

    step_sizes = directions.diagonal()
    gradient = np.zeros((len(theta), k))
    hessian = np.zeros((len(theta), k, k))
    with np.errstate(all="ignore"):
        forward, backward = np.split(values[:, 1:] - values[:, :1], 2, axis=1)
        gradient[:, active_indices] = (forward - backward)[:, : len(active_indices)] / (2 * step_sizes[active_indices])
        second_differences = dict(zip([*active_indices, *pairs], (forward + backward).T, strict=True))
        for i in active_indices:
            hessian[:, i, i] = second_differences[i] / step_sizes[i] / step_sizes[i]
        for j, i in pairs:
            cross_difference = second_differences[j, i] - second_differences[i] - second_differences[j]
            hessian[:, i, j] = cross_difference / (2 * step_sizes[i]) / step_sizes[j]
        first, second = (np.abs(part[:, : len(active_indices)]) for part in (forward - backward, forward + backward))
        is_nonlinear = ~(
            second <= _MAX_RELATIVE_SECOND_DIFFERENCE * np.fmax.reduce(first, axis=1, keepdims=True, initial=0)
        )
    is_too_long = np.zeros(k, bool)
    is_too_long[active_indices] = (is_nonlinear | np.isinf(second))[np.isfinite(values[:, 0])].any(axis=0)
    return pack_derivatives(values[:, 0], gradient, hessian), is_too_long


def _build_directions(parameterization: Parameterization, steps: Floats) -> tuple[Floats, Numbers]:
    """A row of link offsets for each parameter, and the indices of the rows to difference along."""
    directions = np.diag(steps)
    active_indices = np.flatnonzero(steps)
    if parameterization.ridge:
        leader, follower = map(list(parameterization.params).index, parameterization.ridge)
        directions[leader, follower] = steps[leader]
        directions[follower, follower] = steps[follower] or steps[leader]
        if steps[leader]:
            active_indices = np.union1d(active_indices, [follower])
    return directions, active_indices


def _compute_inner_derivatives(inner: InnerTarget, theta: Floats, steps: Floats) -> Floats:
    """The packed derivatives in the inner parameters, whose steps are propagated from `steps`."""
    inner_steps = clip_steps(inner.parameterization, np.hypot.reduce(inner.link_jacobian * steps, axis=1, initial=0))
    return compute_derivatives(inner.target, inner.parameterization, inner.compute_parameters(theta), inner_steps)
