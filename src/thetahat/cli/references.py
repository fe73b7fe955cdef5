"""Spell the references in the library's messages as the command's options."""

from thetahat.core.messages import Reference, Snippet, format_message

_SNIPPET_OPTIONS = {
    "censored()": "--lower and --upper",
    "discrete=False": "--kind continuous",
    "discrete=True": "--kind counts",
    "event == 2": '--event "COLUMN=2"',
    "fit_groups": "--by",
    "formulas": "--formula",
}


def format_for_command(message: str) -> str:
    return format_message(message, _format_option)


def _format_option(reference: Reference) -> str:
    if isinstance(reference, Snippet):
        return _SNIPPET_OPTIONS.get(reference.code, reference.code)
    option = "--" + reference.name.replace("_", "-")
    if isinstance(reference.value, dict):
        return " ".join(
            f"{option} {key}={'VALUE' if value is ... else value}" for key, value in reference.value.items()
        )
    if reference.value is False:
        return option.replace("--", "--no-")
    return option if reference.value is None or reference.value is True else f"{option} {reference.value}"
