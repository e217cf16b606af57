"""The formats by name: padloom's own, those that installed packages announce, and those that a program registers."""

import re
from importlib.metadata import entry_points

from padloom.formats.entries import OWN
from padloom.formats.format import Format

GROUP = "padloom.formats"
_formats = {entry.name: entry for entry in OWN}


def register_format(format: Format) -> None:
    """Make a format known to `load_dataset` and all other calls. A package can use the entry point group instead."""
    if not re.fullmatch(r"\w[\w-]*", format.name):
        raise ValueError(f"A format's name may hold only letters, digits, _ and -, which {format.name!r} does not.")
    if any(entry.name == format.name and entry is not format for entry in OWN):
        raise ValueError(f"padloom has a format {format.name!r} itself. Choose another name.")
    _formats[format.name] = format


def format_names() -> list[str]:
    return list(dict.fromkeys([*_formats, *sorted(entry_points(group=GROUP).names)]))


def find_format(name: str | None) -> Format | None:
    """A package is imported only when its format is asked for."""
    for entry in entry_points(group=GROUP, name=name) if name and name not in _formats else ():
        if not isinstance(format := entry.load(), Format) or format.name != name:
            raise ValueError(f"The entry point {entry.value} must be a padloom.Format with the name {name!r}.")
        register_format(format)
    return _formats.get(name or "")


def format_named(name: str) -> Format:
    if (format := find_format(name)) is None:
        raise ValueError(f"There is no format {name!r}. The formats are {', '.join(format_names())}.")
    return format
