"""What the words in a column's name say about its role, and about the column that it belongs to."""

import re

from thetahat.cli.files.grid import has_quantities
from thetahat.cli.files.table import Table

_QUALIFIER_WORD = re.compile(r"qual(ifier)?s?|flags?|remarks?|rmk|cens?|censor\w*|(non)?detect(ion|ed)?|operator|sign")
INDICATOR_WORD = re.compile(r"cens?|censor(ed|ing)?|(non)?detect(ed)?")
_GENERIC_WORD = re.compile(
    r"cd|codes?|q|is|non?|lab|data|va|val(ue)?|results?|measure(ment)?|conc(entration)?|condition|text"
)
_AUXILIARY_WORD = re.compile(r"id|no|cd|code|year|month|date|dt|site|station|well|sample|limit|lev|lo[dq]|m?[dr]l")


def find_namesakes(table: Table, name: str) -> list[str]:
    """The other columns with the same subject as `name`, or else those whose subject includes it."""
    subject = find_subject(name)
    subjects = {other: find_subject(other) for other in table.names if subject and other != name}
    exact_matches = [other for other in subjects if subject == subjects[other]]
    return exact_matches or [other for other in subjects if subject < subjects[other]]


def has_qualifier_word(name: str) -> bool:
    return any(map(_QUALIFIER_WORD.fullmatch, split_words(name)))


def split_words(name: str) -> list[str]:
    name = re.sub(r"^[pr](?=\d{5}$)", "", name)  # USGS pairs the values p00618 with the remarks r00618.
    return re.findall(r"[^\W_]+", re.sub("(?<=[a-z])(?=[A-Z][a-z])", " ", name).casefold())


def find_subject(name: str) -> set[str]:
    """The words that say what a column is about: lead, for both `lead_flag` and `Lead result`."""
    return {
        word for word in split_words(name) if not (_QUALIFIER_WORD.fullmatch(word) or _GENERIC_WORD.fullmatch(word))
    }


def is_measurement(table: Table, name: str) -> bool:
    is_auxiliary = any(map(_AUXILIARY_WORD.fullmatch, split_words(name)))
    return not is_auxiliary and any(table.map_column(name, has_quantities))
