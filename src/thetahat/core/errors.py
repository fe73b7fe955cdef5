"""The exception hierarchy."""

from thetahat.core.messages import Message, Reference


class Error(ValueError):
    """The base of all thetahat's errors. Its arguments are the parts of its `message`."""

    def __init__(self, *parts: str | Reference) -> None:
        super().__init__(Message(*parts))

    def __str__(self) -> str:
        return str(self.message)

    @property
    def message(self) -> Message:
        """The text, with its references. Use it in place of `str(error)` to quote the error in another message."""
        return Message(*self.args)


class DataError(Error):
    """The data cannot be used: outside the support, missing, empty or of mismatched lengths."""


class RowError(DataError):
    """Invalid data in `row_count` rows. The first has zero-based index `row` and contents `row_text`."""

    def __init__(self, problem: str, row: int, row_count: int, row_text: str, advice: str = "") -> None:
        self.args = (problem, row, row_count, row_text, advice)
        self.row = row

    @property
    def message(self) -> Message:
        return self.format_at(f"row {self.row} (counting from 0)")

    def format_at(self, location: str) -> Message:
        """Return the message, with `location` identifying the first invalid row."""
        problem, _, row_count, row_text, advice = self.args
        row_summary = f"{row_count:,} rows, the first being {location}" if row_count > 1 else f"1 row, {location}"
        return Message(problem, f": {row_summary}, which has {row_text}.", " " if advice else "", advice)


class ModelError(Error):
    """An invalid formula, name or constraint."""


class NoMaximumError(Error):
    """The likelihood has no maximum, or the maximum is not unique."""


class ConvergenceError(Error):
    """The optimiser could not verify convergence to a maximum."""
