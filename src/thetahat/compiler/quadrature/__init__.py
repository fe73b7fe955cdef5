"""Compiled integration and summation of densities, with derivatives, in log space.

The modules share these parameters. `log_pdf` is the address of a per-row log-density kernel. `total` holds the packed
derivatives of a log-probability, and each `add_` function adds a probability to it. `scratch` is the workspace for
kernel calls (see `short_intervals`), and `term` and the rows of `temporaries` are workspace for packed derivatives.
`geometry` describes the support and the location of the mass (see `integrals`).
"""
