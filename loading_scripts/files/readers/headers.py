"""The header of a table, in a text file or a workbook, and the rules for the rows below it."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

from loading_scripts.files.errors import BrokenFile, FormatError, listed, shown
from loading_scripts.files.readers.records import ReaderOptions, among, matches, twice

HEADER_WITHIN = 50
"""The header must be among this many rows that are not blank."""
UNNAMED = re.compile(r"\s*|Unnamed: \d+")


class Header:
    """`main_keys` are what the text's column may be called, and `delim` joins its extra cells."""

    def __init__(
        self,
        names: Sequence[str],
        place: object,
        keys: Sequence[str],
        main_keys: list[str],
        extra_cells: str,
        delim: str,
    ) -> None:
        self.names, self.extra_cells, self.delim = list(names), extra_cells, delim
        found = {key: places for key in among(keys, names) if (places := matches(key, names))}
        for key in (key for key, places in found.items() if len(places) > 1):
            raise twice(place, key)
        self.wanted = {key: places[0] for key, places in found.items()}
        self.named = 1 + max(
            [*self.wanted.values(), *(at for at, n in enumerate(names) if not UNNAMED.fullmatch(n)), 0]
        )
        """How many columns there are up to the last that has a name, or is wanted."""
        self.text_at = next((places[0] for key in main_keys if (places := matches(key, names))), self.named - 1)

    def fitted(self, row: list[Any], place: object, advice: str = "") -> list[Any]:
        """A row that is not blank, with a cell for each column. It is an error if it doesn't fit."""
        names, named, at = self.names, self.named, self.text_at
        if row == names:
            raise BrokenFile(
                f"{place}: the header appears again, as when files are joined. Remove it, or pass the files as a list."
            )
        extra = [n for n in range(named, len(row)) if len(row) > len(names) or str(row[n] or "").strip()]
        if len(row) < len(names) or (extra and self.extra_cells == "error"):
            found = f"the row has {len(row)} cells, but there are {len(names)} columns ({listed(names)})"
            if len(row) == len(names):
                found = f"{shown(row[extra[0]])} is in a column that has no name"
            fix = 'Pass extra_cells="join" to join such cells to the text, or extra_cells="ignore" to leave them out'
            if not extra:  # The rest of it may be in the next row, which would then pass for a whole one.
                raise BrokenFile(f"{place}: {found}. It may be truncated.{advice}")
            raise FormatError(f"{place}: {found}. {fix}.{advice}")
        if extra and self.extra_cells == "join":
            end = at + extra[-1] + 2 - named
            row = [*row[:at], self.delim.join(map(str, row[at:end])), *row[end:]]
        return row[:named] + [""] * (len(names) - named)


def is_header(names: list[str], above: Iterable[list[str]], keys: Sequence[str]) -> bool:
    """The header is the first row that names the text column.

    Rows above it are skipped only if they cannot be records: they fill fewer cells than the header does,
    or the header names a second wanted column.
    """
    if not matches(keys[0], names):
        return False
    return all(filled(row) < filled(names) for row in above) or sum(bool(matches(key, names)) for key in keys) > 1


def no_header(place: object, first: list[str], key: str, options: ReaderOptions) -> FormatError:
    fix = f"Name the right column with {options.key_option}=" if options.key_option else "Rename the right column"
    spaced = len(first) == 1 and re.match(r"-?\d+ ", first[0])
    return FormatError(
        f"{place}: there is no column {shown(key)}; the first line holds {listed(first)}. {fix} or, if the file has no "
        "header, name all of them with column_names=."
        + (f' For a label, a space and a text, pass delim=" ", column_names=["label", "{key}"].' if spaced else "")
    )


def filled(cells: list[str]) -> int:
    return sum(1 for cell in cells if cell.strip())
