"""The steps of a derivation in plain text, LaTeX and Markdown."""

from derivation_helpers import derive_cached


def test_steps_are_in_textbook_order():
    assert [step.title for step in derive_cached("normal").steps][:7] == [
        "Model",
        "Likelihood",
        "Log-likelihood",
        "Score equations",
        "Solution",
        "Why it is a maximum",
        "Maximum likelihood estimator",
    ]


def test_plain_text_uses_unicode_within_80_columns():
    text = str(derive_cached("normal"))
    assert "σ̂ = √(Σ(xᵢ - x̄)²/n)" in text
    assert max(map(len, text.splitlines())) <= 80


def test_latex_and_markdown_contain_typeset_formulas():
    derivation = derive_cached("normal")
    for text in (derivation.latex(), derivation.markdown()):
        assert r"\widehat{\mu} = \bar{x}" in text
        assert r"\sum_{i=1}^{n} \left(x_{i} - \bar{x}\right)^{2}" in text
        assert r"\log{\left(2 \, \pi \right)}" in text
    assert derivation._repr_markdown_() == derivation.markdown()
