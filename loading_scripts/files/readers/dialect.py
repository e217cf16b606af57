"""How a CSV or TSV file is written: its delimiter, header and quoting."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice, tee
from typing import Any

from loading_scripts.files.limits import LARGEST_RECORD

ESCAPE = re.compile(r'\\(["\\])')

LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")


@dataclass(frozen=True)
class Dialect:
    delim: str
    names: Sequence[str]
    preamble: int
    """Lines before the first record: any title, and the header."""
    quoting: str = "csv"
    has_header: bool = True
    is_regular: bool = False
    """Every line of the file is known to be one well-formed row."""

    def reader(self, lines: Iterable[str]) -> Any:
        csv.field_size_limit(max(csv.field_size_limit(), LARGEST_RECORD))
        quoting: Any = csv.QUOTE_NONE if self.quoting == "none" else csv.QUOTE_MINIMAL
        lines = _without_escapes(lines, self.delim) if self.quoting == "backslash" else lines
        return csv.reader(lines, delimiter=self.delim, quoting=quoting, strict=True)

    def rows_with_lines(self, lines: Iterable[str]) -> Iterator[tuple[list[str], list[str]]]:
        """Each row's cells, with the lines that it was read from."""
        parsed, raw = tee(lines)
        reader, done = self.reader(parsed), 0
        for row in reader:
            yield row, list(islice(raw, reader.line_num - done))
            done = reader.line_num

    def rows_of_block(self, data: bytes, rest: Iterator[str]) -> Iterator[tuple[list[str], list[str]]]:
        """The same for the rows that begin in a block. The last may take lines from the `rest` of the file."""
        left = len(own := LINE.findall(data.decode()))
        for row, lines in self.rows_with_lines(chain(own, rest)):
            yield row, lines
            if (left := left - len(lines)) <= 0:
                return

    def cells(self, line: str) -> list[str]:
        """One line by itself. If its quotes are broken, they are text."""
        try:
            return next(self.reader([line]), [])
        except csv.Error:
            return line.rstrip("\r\n").split(self.delim)


def _without_escapes(lines: Iterable[str], delim: str) -> Iterator[str]:
    r"""Spark's quoting as CSV's. `csv`'s own `escapechar` would also eat the backslash of an unquoted `C:\new`."""
    quoted_cell = re.compile(rf'(?<![^{re.escape(delim)}])"((?:[^"\\]|\\.?|"")*+)("?)', re.DOTALL)
    is_open = False

    def plain(cell: re.Match[str]) -> str:
        nonlocal is_open
        is_open = not cell[2]
        return '"' + ESCAPE.sub(lambda escape: escape[1].replace('"', '""'), cell[1]) + cell[2]

    for line in lines:
        yield quoted_cell.sub(plain, '"' + line)[1:] if is_open else quoted_cell.sub(plain, line)
