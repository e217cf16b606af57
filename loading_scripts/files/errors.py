"""The error for bad data, and helpers that word its messages."""

from collections.abc import Iterable, Sequence
from difflib import get_close_matches


class FormatError(ValueError):
    """A file does not hold what its format needs. The message says where, what was found and what to do."""


class BrokenFile(FormatError):
    """The fault is not that of one record, so leaving a record out would not mend it."""


class BadRecords(FormatError):
    """The message is about the first of several records that have the same fault."""

    numbers: Sequence[int] = ()
    """Their `Records.numbers`."""


def shown(value: object, limit: int = 60) -> str:
    """Quote a user's value for a message: short, and with control characters escaped."""
    text = repr(value)
    return text if len(text) <= limit else text[: limit - 3] + "..."


def listed(values: Iterable[object], limit: int = 20) -> str:
    """Quote the first few of many values."""
    items = list(values)
    more = f" and {len(items) - limit} more" if len(items) > limit else ""
    return ", ".join(shown(item) for item in items[:limit]) + more


def printable(text: str) -> str:
    """Escape what a terminal would act on, and leave the rest as written."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


def did_you_mean(name: str, choices: Iterable[str]) -> str:
    """A sentence with the choice that is spelled nearly like `name`, and a space before it. It is empty if none is."""
    return "".join(f" Did you mean {near!r}?" for near in get_close_matches(name, list(choices), n=1, cutoff=0.7))
