"""Parses the regular blocks of a delimited file with Arrow, which is several times as fast as `csv`.

Arrow forgives broken quotes and tells no line numbers. So it gets only blocks in which every line is
one well-formed row, and `csv` reads all others.
"""

from codecs import BOM_UTF8
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from loading_scripts.files.readers.dialect import Dialect


def regular_table(data: bytes, dialect: Dialect, wanted: Sequence[int], spare: Sequence[int]) -> pa.Table | None:
    """The `wanted` columns, each named by its place, or `None` if the block needs a closer look.

    The `spare` columns must be empty.
    """
    if not dialect.delim.isascii() or data.startswith(BOM_UTF8) or (dialect.quoting == "backslash" and b"\\" in data):
        return None
    data = data if data.endswith(b"\n") else data + b"\n"
    codes = np.frombuffer(data, np.uint8)
    if b"\r" in data and (codes[np.flatnonzero(codes == ord("\r")) + 1] != ord("\n")).any():
        return None
    quoted = dialect.quoting != "none"
    if quoted and not _quotes_wrap_cells(codes, dialect.delim):
        return None
    names = [str(place) for place in range(len(dialect.names))]
    types = {names[place]: pa.string() for place in (0, *wanted, *spare)}
    quote = '"' if quoted else False
    try:
        table = csv.read_csv(
            pa.py_buffer(data),
            csv.ReadOptions(use_threads=False, block_size=len(data) + 1, column_names=names),
            csv.ParseOptions(delimiter=dialect.delim, quote_char=quote, newlines_in_values=True),
            csv.ConvertOptions(check_utf8=False, column_types=types, include_columns=list(types)),
        )
    except pa.ArrowInvalid:
        return None
    if len(table) != np.count_nonzero(codes == ord("\n")):
        return None
    if any(pc.max(pc.binary_length(table[names[place]])).as_py() for place in spare):
        return None
    # A blank row or a repeated header shows in the first cell.
    first = table["0"]
    is_odd = pc.or_(pc.utf8_is_space(first), pc.or_(pc.equal(first, ""), pc.equal(first, dialect.names[0])))
    return None if pc.any(is_odd).as_py() else table.combine_chunks()


def _quotes_wrap_cells(codes: np.ndarray, delim: str) -> bool:
    """Whether quotes come in pairs that start and end a cell, or touch as a doubled quote."""
    quotes = np.flatnonzero(codes == ord('"'))
    is_edge = np.zeros(256, bool)
    is_edge[list(f'{delim}"\r\n'.encode())] = True
    # Before the first byte comes the last one, a line feed.
    return len(quotes) % 2 == 0 and bool(is_edge[codes[quotes[::2] - 1]].all() & is_edge[codes[quotes[1::2] + 1]].all())
