"""Parses the regular blocks of a delimited file with Arrow, which is several times as fast as `csv`.

Arrow forgives broken quotes and tells no line numbers. So it gets only blocks in which every line is
one well-formed row, and `csv` reads all others.
"""

from codecs import BOM_UTF8
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from loading_scripts.files.line_blocks import in_arrow_memory
from loading_scripts.files.readers.dialect import Dialect

SMALLEST_PIECE, BYTES_PER_COLUMN = 1 << 18, 2048
"""Arrow's threads share a block in pieces, each of which has a fixed cost for every column."""


class Marks(NamedTuple):
    """A block that ends in a line feed, and where its lines end and its quotes stand."""

    codes: np.ndarray
    line_ends: np.ndarray
    quotes: np.ndarray


def regular_table(data: bytes, dialect: Dialect, wanted: Sequence[int], spare: Sequence[int]) -> pa.Table | None:
    """The `wanted` columns, each named by its place, or `None` if the block needs a closer look.

    The `spare` columns must be empty.
    """
    marks = None
    if data.startswith(BOM_UTF8) or not (dialect.is_regular or (marks := _marks(data, dialect))):
        return None
    names = [str(place) for place in range(len(dialect.names))]
    types = {names[place]: pa.string() for place in (0, *wanted, *spare)}
    longest = np.diff(marks.line_ends, prepend=-1).max() if marks else 0
    try:
        table = csv.read_csv(
            in_arrow_memory(data),
            csv.ReadOptions(
                block_size=max(SMALLEST_PIECE, BYTES_PER_COLUMN * len(names), longest + 1), column_names=names
            ),
            csv.ParseOptions(delimiter=dialect.delim, quote_char=dialect.quoting != "none" and '"'),
            csv.ConvertOptions(check_utf8=False, column_types=types, include_columns=list(types)),
        )
    except pa.ArrowInvalid:
        return None
    if marks and len(table) != len(marks.line_ends):
        return None
    if any(pc.max(pc.binary_length(table[names[place]])).as_py() for place in spare):
        return None
    # A blank row or a repeated header shows in the first cell.
    first = table["0"]
    is_odd = pc.or_(pc.utf8_is_space(first), pc.or_(pc.equal(first, ""), pc.equal(first, dialect.names[0])))
    return None if pc.any(is_odd).as_py() else table.combine_chunks()


def has_whole_rows(data: bytes, dialect: Dialect) -> bool:
    """Whether each line is a well-formed row with a cell for every column. This takes a third of a parse."""
    if (marks := _marks(data, dialect)) is None:
        return False
    delims = np.flatnonzero(marks.codes == ord(dialect.delim))
    opened, closed = delims.searchsorted(marks.quotes).reshape(-1, 2).T
    if (opened < closed).any():
        delims = delims[marks.quotes.searchsorted(delims) % 2 == 0]
    ends, gaps = marks.line_ends, len(dialect.names) - 1
    if len(delims) != gaps * len(ends):
        return False
    return not gaps or bool((delims[gaps - 1 :: gaps] < ends).all() and (delims[gaps::gaps] > ends[:-1]).all())


def _marks(data: bytes, dialect: Dialect) -> Marks | None:
    """There are none unless quotes come in pairs that start and end a cell on one line, or touch as a doubled quote."""
    has_escapes = dialect.quoting == "backslash" and b"\\" in data
    if not 0 < ord(dialect.delim) < 128 or has_escapes:
        return None
    codes = np.frombuffer(data if data.endswith(b"\n") else data + b"\n", np.uint8)
    if b"\r" in data and (codes[np.flatnonzero(codes == ord("\r")) + 1] != ord("\n")).any():
        return None
    line_ends = np.flatnonzero(codes == ord("\n"))
    quotes = np.flatnonzero(codes == ord('"')) if dialect.quoting != "none" and b'"' in data else line_ends[:0]
    if len(quotes) % 2 or not np.array_equal(*line_ends.searchsorted(quotes).reshape(-1, 2).T):
        return None
    is_edge = np.zeros(256, bool)
    is_edge[list(f'{dialect.delim}"\r\n'.encode())] = True
    # Before the first byte comes the last one, a line feed.
    wraps_cells = is_edge[codes[quotes[::2] - 1]].all() and is_edge[codes[quotes[1::2] + 1]].all()
    return Marks(codes, line_ends, quotes) if wraps_cells else None
