"""Text formatting shared by error messages and notes."""


def join_words(words: list[str]) -> str:
    """Join `words` into an English list, such as "a, b and c"."""
    if len(words) <= 2:
        return " and ".join(words)
    return f"{', '.join(words[:-1])} and {words[-1]}"
