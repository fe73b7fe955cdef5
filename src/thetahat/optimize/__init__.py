"""A batched trust-region Newton maximiser, independent of statistics.

In reading order: `objective` (the interface), `solver` (the outer loop), `iteration` (one iteration), `trust_region`
(the step), `convergence` (the stopping test), `coordinates` and `transforms` (bounds), and `state` (the memory layout).
"""
