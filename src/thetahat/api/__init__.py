"""The public functions and classes, and the validation of their arguments.

`fitting.fit` builds a model and a dataset with `problem_builder`, passes them to `estimation.pipeline.fit_model`, and
returns a `results.Fit`. `Fit` is a facade: it holds a `fit_state.FitState`, and delegates to `quantities`,
`uncertainty`, `predictions`, `summary`, `goodness_of_fit`, `plots`, `reports` and `serialization`.
"""
