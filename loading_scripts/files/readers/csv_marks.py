"""Finds the lines, the quoted cells and the rows in a block of a delimited file, without parsing its cells."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from loading_scripts.core.arrays import runs
from loading_scripts.files.readers.dialect import Dialect

CR, LF, QUOTE = b'\r\n"'


@dataclass
class Marks:
    """Those of a block that ends in a line break."""

    dialect: Dialect
    codes: np.ndarray
    line_ends: np.ndarray
    quotes: np.ndarray
    """Where each quoted cell opens, and then where it closes."""

    @cached_property
    def last_lines(self) -> np.ndarray:
        """The lines that end outside quotes, counted from 0."""
        return _outside(self.line_ends, self.quotes)

    @cached_property
    def sizes(self) -> np.ndarray:
        """The bytes of each row or empty line, without its line break."""
        ends = self.line_ends[self.last_lines]
        return np.maximum(np.diff(ends, prepend=-1) - 1 - (self.codes[ends - 1] == CR), 0)

    @cached_property
    def is_row(self) -> np.ndarray:
        """An empty line is no row, and neither is one of only delimiters."""
        return self.sizes >= len(self.dialect.names)

    @property
    def has_breaks(self) -> bool:
        return len(self.last_lines) < len(self.line_ends)

    @property
    def has_row_per_line(self) -> bool:
        return np.count_nonzero(self.is_row) == len(self.line_ends)

    def rows(self) -> tuple[np.ndarray, np.ndarray]:
        """The first and the last line of each row."""
        return np.append(0, self.last_lines[:-1] + 1)[self.is_row], self.last_lines[self.is_row]

    def has_whole_rows(self) -> bool:
        """Whether each row has a cell for every column, and no quoted line break may have joined two such rows."""
        delims, gaps = np.flatnonzero(self.codes == ord(self.dialect.delim)), len(self.dialect.names) - 1
        if gaps and self.has_breaks:
            (firsts, lasts), is_whole = self.rows(), np.diff(delims.searchsorted(self.line_ends), prepend=0) == gaps
            if ((firsts < lasts) & is_whole[firsts] & is_whole[lasts]).any():
                return False
        between_cells, ends = delims[_outside(delims, self.quotes)], self.line_ends[self.last_lines[self.sizes > 0]]
        if len(between_cells) != gaps * len(ends):
            return False
        return not gaps or bool(
            (between_cells[gaps - 1 :: gaps] < ends).all() and (between_cells[gaps::gaps] > ends[:-1]).all()
        )


def marks_of(data: bytes, dialect: Dialect) -> Marks | None:
    """There are none if a quote never closes, or if text follows one that closes a cell."""
    has_escapes = dialect.quoting == "backslash" and b"\\" in data
    if not 0 < ord(dialect.delim) < 128 or has_escapes:
        return None
    codes = np.frombuffer(data if data.endswith((b"\n", b"\r")) else data + b"\n", np.uint8)
    ends_line = codes == LF
    if b"\r" in data:
        ends_line |= (codes == CR) & ~np.append(ends_line[1:], False)
    quotes = _cell_quotes(codes, dialect) if dialect.quoting != "none" and b'"' in data else np.zeros(0, int)
    return None if quotes is None else Marks(dialect, codes, np.flatnonzero(ends_line), quotes)


def _cell_quotes(codes: np.ndarray, dialect: Dialect) -> np.ndarray | None:
    """An odd run of quotes closes an open cell. Otherwise it opens one or, as in `5" nails`, is plain text."""
    is_edge = np.zeros(256, bool)
    is_edge[[ord(dialect.delim), CR, LF]] = True
    quotes = np.flatnonzero(codes == QUOTE)
    is_first = codes[quotes - 1] != QUOTE  # Before the first byte comes the last one, a line break.
    firsts, lasts = quotes[is_first], quotes[np.append(is_first[1:], True)]
    is_odd, may_open = (lasts - firsts) & 1 == 0, is_edge[codes[firsts - 1]]
    odd_runs = is_odd.cumsum()
    open_after = (odd_runs - np.maximum.accumulate(odd_runs * (is_odd & ~may_open))) & 1 == 1
    open_before = np.append(False, open_after[:-1])
    closes = (open_before | may_open) & ~open_after
    if open_after[-1] or (closes & ~is_edge[codes[lasts + 1]]).any():
        return None
    return firsts[open_before != open_after]


def _outside(places: np.ndarray, quotes: np.ndarray) -> np.ndarray:
    """The indices of the places that lie in no quoted cell."""
    opened, closed = places.searchsorted(quotes).reshape(-1, 2).T
    return np.delete(np.arange(len(places)), runs(opened, closed - opened))
