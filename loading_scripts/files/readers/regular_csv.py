"""Parses the regular blocks of a delimited file with Arrow, which is several times as fast as `csv`.

Arrow forgives broken quotes and tells no line numbers. So it gets only blocks of well-formed rows, whose lines are
counted here, and `csv` reads all others.
"""

from codecs import BOM_UTF8
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from loading_scripts.core.arrays import runs
from loading_scripts.files.line_blocks import in_arrow_memory
from loading_scripts.files.readers.dialect import Dialect

SMALLEST_PIECE, BYTES_PER_COLUMN = 1 << 18, 2048
"""Arrow's threads share a block in pieces, each of which has a fixed cost for every column."""


class Marks(NamedTuple):
    """A block that ends in a line feed, and where its lines end and its quotes stand."""

    codes: np.ndarray
    line_ends: np.ndarray
    quotes: np.ndarray
    last_lines: np.ndarray
    """The lines that end outside quotes, counted from 0."""

    @property
    def has_breaks(self) -> bool:
        return len(self.last_lines) < len(self.line_ends)

    def rows(self) -> tuple[np.ndarray, np.ndarray]:
        """The first and the last line of each row. An empty line is none."""
        ends, firsts = self.line_ends[self.last_lines], np.append(0, self.last_lines[:-1] + 1)
        is_row = np.diff(ends, prepend=-1) > 1 + (self.codes[ends - 1] == ord("\r"))
        return firsts[is_row], self.last_lines[is_row]


class RegularBlock(NamedTuple):
    table: pa.Table
    """The wanted columns, each named by its place."""
    marks: Marks | None
    """Without them, each line is a row."""


def with_its_last_row(data: bytes, dialect: Dialect, lines: Iterator[str]) -> bytes:
    """A block that ends inside quotes takes the lines up to their end, if that is near."""
    if dialect.is_regular or dialect.quoting == "none" or b'"' not in data:
        return data
    more, quotes, size = [data], np.count_nonzero(np.frombuffer(data, np.uint8) == ord('"')), 0
    while quotes % 2 and size < SMALLEST_PIECE and (line := next(lines, "").encode()):
        more.append(line)
        quotes, size = quotes + line.count(b'"'), size + len(line)
    return b"".join(more)


def regular_block(data: bytes, dialect: Dialect, wanted: Sequence[int], spare: Sequence[int]) -> RegularBlock | None:
    """It is `None` if the block needs a closer look. The `spare` columns must be empty."""
    marks = None
    if data.startswith(BOM_UTF8) or not (dialect.is_regular or (marks := marks_of(data, dialect))):
        return None
    names = [str(place) for place in range(len(dialect.names))]
    types = {names[place]: pa.string() for place in (0, *wanted, *spare)}
    has_breaks, longest = False, 0
    if marks:
        has_breaks, longest = marks.has_breaks, np.diff(marks.line_ends[marks.last_lines], prepend=-1).max()
    if has_breaks and b"\r" in data:  # Arrow would lose the line feed of a quoted CR LF that lies across two pieces.
        longest = len(data)
    piece = max(SMALLEST_PIECE, BYTES_PER_COLUMN * len(names), longest + 1)
    quote = dialect.quoting != "none" and '"'
    try:
        table = csv.read_csv(
            in_arrow_memory(data),
            csv.ReadOptions(block_size=piece, column_names=names),
            csv.ParseOptions(delimiter=dialect.delim, quote_char=quote, newlines_in_values=has_breaks),
            csv.ConvertOptions(check_utf8=False, column_types=types, include_columns=list(types)),
        )
    except pa.ArrowInvalid:
        return None
    if marks and len(table) == len(marks.line_ends):
        marks = None
    if not len(table) or (marks and len(table) != len(marks.rows()[0])):
        return None
    if any(pc.max(pc.binary_length(table[names[place]])).as_py() for place in spare):
        return None
    table = table.combine_chunks()
    return None if _has_odd_row(table, dialect) else RegularBlock(table, marks)


def _has_odd_row(table: pa.Table, dialect: Dialect) -> bool:
    """Whether any row may be blank or a repeated header, as far as these columns show."""
    may_be = pa.scalar(True)
    for place, cells in zip(table.column_names, table.columns, strict=True):
        is_name = pc.equal(cells, dialect.names[int(place)])
        may_be = pc.and_(may_be, pc.or_(pc.utf8_is_space(cells), pc.or_(pc.equal(cells, ""), is_name)))
        if not pc.any(may_be).as_py():
            return False
    return True


def has_whole_rows(data: bytes, dialect: Dialect) -> bool:
    """Whether each line is a well-formed row with a cell for every column. This takes a third of a parse."""
    if (marks := marks_of(data, dialect)) is None or marks.has_breaks:
        return False
    delims = np.flatnonzero(marks.codes == ord(dialect.delim))
    opened, closed = delims.searchsorted(marks.quotes).reshape(-1, 2).T
    if (opened < closed).any():
        delims = delims[marks.quotes.searchsorted(delims) % 2 == 0]
    ends, gaps = marks.line_ends, len(dialect.names) - 1
    if len(delims) != gaps * len(ends):
        return False
    return not gaps or bool((delims[gaps - 1 :: gaps] < ends).all() and (delims[gaps::gaps] > ends[:-1]).all())


def marks_of(data: bytes, dialect: Dialect) -> Marks | None:
    """There are none unless quotes come in pairs that start and end a cell, or touch as a doubled quote."""
    has_escapes = dialect.quoting == "backslash" and b"\\" in data
    if not 0 < ord(dialect.delim) < 128 or has_escapes:
        return None
    codes = np.frombuffer(data if data.endswith(b"\n") else data + b"\n", np.uint8)
    if b"\r" in data and (codes[np.flatnonzero(codes == ord("\r")) + 1] != ord("\n")).any():
        return None
    line_ends = np.flatnonzero(codes == ord("\n"))
    quotes = np.flatnonzero(codes == ord('"')) if dialect.quoting != "none" and b'"' in data else line_ends[:0]
    if len(quotes) % 2:
        return None
    is_edge = np.zeros(256, bool)
    is_edge[list(f'{dialect.delim}"\r\n'.encode())] = True
    # Before the first byte comes the last one, a line feed.
    wraps_cells = is_edge[codes[quotes[::2] - 1]].all() and is_edge[codes[quotes[1::2] + 1]].all()
    opened, closed = line_ends.searchsorted(quotes).reshape(-1, 2).T
    last_lines = np.delete(np.arange(len(line_ends)), runs(opened, closed - opened))
    return Marks(codes, line_ends, quotes, last_lines) if wraps_cells else None
