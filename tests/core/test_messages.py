import pickle

import pytest

import thetahat as th
from thetahat.cli.references import format_for_command
from thetahat.core.errors import ModelError, RowError
from thetahat.core.messages import Argument, Message, Snippet


@pytest.mark.parametrize(
    ("reference", "python_text", "command_text"),
    [
        (Argument("fixed"), "fixed=", "--fixed"),
        (Argument("fixed", {"n": 10}), "fixed={'n': 10}", "--fixed n=10"),
        (Argument("at", {"age": ...}), "at={'age': ...}", "--at age=VALUE"),
        (Argument("weight_type", "sampling"), "weight_type='sampling'", "--weight-type sampling"),
        (Argument("normalize", True), "normalize=True", "--normalize"),
        (Argument("search", False), "search=False", "--no-search"),
        (Snippet("fit_groups"), "fit_groups", "--by"),
    ],
)
def test_pickled_error_keeps_its_references(reference, python_text, command_text):
    error = pickle.loads(pickle.dumps(ModelError("Outer. ", ModelError("Give ", reference, ".").message)))
    assert (type(str(error)), str(error)) == (str, f"Outer. Give {python_text}.")
    assert format_for_command(error.message) == f"Outer. Give {command_text}."


def test_pickled_row_error_keeps_its_row_and_references():
    error = pickle.loads(pickle.dumps(RowError("Invalid", 3, 1, "7", Message("Give ", Argument("start"), "."))))
    assert (error.row, str(error)) == (3, "Invalid: 1 row, row 3 (counting from 0), which has 7. Give start=.")
    assert format_for_command(error.format_at("line 5")) == "Invalid: 1 row, line 5, which has 7. Give --start."


def test_notes_and_failures_of_a_ranking_are_plain_strings():
    ranking = th.compare([1, 2, 2, 4], ["poisson", "binomial"])
    assert "fixed={'trials': 10}" in ranking.failures["binomial"]
    assert {type(text) for text in [*ranking.notes, *ranking.failures.values()]} == {str}
