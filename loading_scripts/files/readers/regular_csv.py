"""Parses the regular blocks of a delimited file with Arrow, which is several times as fast as `csv`.

Arrow forgives broken quotes and tells no line numbers. So it gets only blocks of well-formed rows, whose lines
`csv_marks` counts, and `csv` reads all others.
"""

from codecs import BOM_UTF8
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from loading_scripts.core.arrays import is_blank
from loading_scripts.files.data_files import Shard
from loading_scripts.files.line_blocks import in_arrow_memory, line_blocks
from loading_scripts.files.readers.csv_marks import Marks, marks_of
from loading_scripts.files.readers.dialect import Dialect

SMALLEST_PIECE, BYTES_PER_COLUMN = 1 << 18, 2048
"""Arrow's threads share a block in pieces, each of which has a fixed cost for every column."""


class RegularBlock(NamedTuple):
    table: pa.Table
    """The wanted columns, each named by its place."""
    marks: Marks | None
    """Without them, each line is a row."""


class RowBlocks(NamedTuple):
    above: list[str]
    """The lines before the first row: any title, and the header."""
    blocks: Iterator[bytes]
    rest: Iterator[str]
    """The lines after the latest block, for a row that goes on there."""


@contextmanager
def row_blocks(shard: Shard, dialect: Dialect, columns: int = 1) -> Iterator[RowBlocks]:
    with line_blocks(shard, columns) as blocks:
        above = list(islice(lines := blocks.lines(), 0 if shard.start else dialect.preamble))
        yield RowBlocks(above, (_with_its_last_row(data, dialect, lines) for data in blocks), lines)


def _with_its_last_row(data: bytes, dialect: Dialect, lines: Iterator[str]) -> bytes:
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
    has_breaks, longest = (marks.has_breaks, marks.sizes.max() + 2) if marks else (False, 0)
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
    if marks:
        if len(table) != len(is_row := marks.is_row[marks.sizes > 0]):
            return None
        table, marks = table if is_row.all() else table.filter(is_row), None if marks.has_row_per_line else marks
    if not len(table) or any(pc.max(pc.binary_length(table[names[place]])).as_py() for place in spare):
        return None
    table = table.combine_chunks()
    return None if _has_odd_row(table, dialect) else RegularBlock(table, marks)


def _has_odd_row(table: pa.Table, dialect: Dialect) -> bool:
    """Whether any row may be blank or a repeated header, as far as these columns show."""
    may_be = pa.scalar(True)
    for place, cells in zip(table.column_names, table.columns, strict=True):
        may_be = pc.and_(may_be, pc.or_(is_blank(cells), pc.equal(cells, dialect.names[int(place)])))
        if not pc.any(may_be).as_py():
            return False
    return True
