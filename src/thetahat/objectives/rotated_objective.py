"""An objective in rotated parameters, in which linear combinations of the original ones can be fixed."""

from thetahat.core.arrays import Floats, Numbers
from thetahat.objectives.packed_derivatives import pack_derivatives, unpack_derivatives
from thetahat.optimize.objective import Objective


class RotatedObjective(Objective):
    """`objective` at `rotation @ theta`. The rotation may mix only real parameters, whose link is the identity."""

    def __init__(self, objective: Objective, rotation: Floats) -> None:
        self._objective, self._rotation = objective, rotation
        self.n, self.row_count, self.max_iterations = objective.n, objective.row_count, objective.max_iterations

    def accumulate_derivatives(self, theta: Floats, active_mask: Numbers, out: Floats) -> None:
        rotation = self._rotation
        derivatives = self._objective.compute_derivatives(theta[active_mask] @ rotation.T)
        gradient, hessian = unpack_derivatives(derivatives, len(rotation))
        out[0, active_mask] += pack_derivatives(derivatives[:, 0], gradient @ rotation, rotation.T @ hessian @ rotation)
