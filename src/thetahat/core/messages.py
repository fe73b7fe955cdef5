"""Messages whose references to the Python interface are fields, so that the command can spell them as options."""

from collections.abc import Callable
from typing import Any, NamedTuple


class Argument(NamedTuple):
    """A keyword argument, with an example `value` or with none. An Ellipsis in a dict stands for any value."""

    name: str
    value: Any = None

    def __str__(self) -> str:
        if isinstance(self.value, dict):
            entries = (f"{key!r}: {'...' if value is ... else repr(value)}" for key, value in self.value.items())
            return f"{self.name}={{{', '.join(entries)}}}"
        return f"{self.name}={'' if self.value is None else repr(self.value)}"


class Snippet(NamedTuple):
    """Other Python code, such as a function's name, whose equivalent in the command follows no rule."""

    code: str

    def __str__(self) -> str:
        return self.code


Reference = Argument | Snippet


class Message(str):
    """The concatenation of `parts`, which it keeps. Text that is derived from it, as by an f-string, loses them."""

    parts: tuple[str | Reference, ...]

    def __new__(cls, *parts: str | Reference) -> "Message":
        message = super().__new__(cls, "".join(map(str, parts)))
        message.parts = parts
        return message


def format_message(message: str | Reference, format_reference: Callable[[Reference], str]) -> str:
    """Return plain text, with each reference spelled by `format_reference`."""
    if isinstance(message, Message):
        return "".join(format_message(part, format_reference) for part in message.parts)
    return message if isinstance(message, str) else format_reference(message)
