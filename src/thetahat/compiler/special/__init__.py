"""Special functions of float64 scalars, for compiled code only.

None raises or loops without bound, and NaN in gives NaN out. The suffixes _d1 and _d2 mark derivatives.
"""

from thetahat.compiler.special.bessel import log_i0e, log_i0e_d1, log_i0e_d2
from thetahat.compiler.special.derived import log_blend, log_student_tail
from thetahat.compiler.special.elementary import (
    asinh,
    deviance,
    exp,
    expm1,
    log,
    log1mexp,
    log1mexpexp,
    log1mexpexp_d1,
    log1mexpexp_d2,
    log1p,
    log1p_ratio,
    log1p_ratio_d1,
    log1p_ratio_d2,
    sigmoid,
    sin,
    softplus,
)
from thetahat.compiler.special.gamma import poisson_deviance, stirling, stirling_d1, stirling_d2, stirling_scaled
from thetahat.compiler.special.incomplete import log_beta_tail, log_gamma_lower, log_gamma_upper
from thetahat.compiler.special.instructions import add_any_order, select
from thetahat.compiler.special.normal import log_mills, log_mills_d1, log_mills_d2, log_ndtr, log_ndtr_d1, log_ndtr_d2
from thetahat.compiler.special.zeta import log_hurwitz

__all__ = [
    "add_any_order",
    "asinh",
    "deviance",
    "exp",
    "expm1",
    "log",
    "log1mexp",
    "log1mexpexp",
    "log1mexpexp_d1",
    "log1mexpexp_d2",
    "log1p",
    "log1p_ratio",
    "log1p_ratio_d1",
    "log1p_ratio_d2",
    "log_beta_tail",
    "log_blend",
    "log_gamma_lower",
    "log_gamma_upper",
    "log_hurwitz",
    "log_i0e",
    "log_i0e_d1",
    "log_i0e_d2",
    "log_mills",
    "log_mills_d1",
    "log_mills_d2",
    "log_ndtr",
    "log_ndtr_d1",
    "log_ndtr_d2",
    "log_student_tail",
    "poisson_deviance",
    "select",
    "sigmoid",
    "sin",
    "softplus",
    "stirling",
    "stirling_d1",
    "stirling_d2",
    "stirling_scaled",
]
