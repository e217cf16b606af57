"""Works out how a CSV or TSV file is written: its delimiter, header and quoting."""

import csv
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice, tee
from typing import Any

from loading_scripts.core.errors import FormatError, listed, shown
from loading_scripts.core.files import BLOCK_SIZE, DataFile, Shard
from loading_scripts.core.limits import LARGEST_RECORD
from loading_scripts.core.readers.records import folded, matches

HEADER_WITHIN = 50
"""The header must be among this many lines that are not blank."""
EXCEL_HINT = re.compile(r'"?sep=(.)"?[\r\n]*', re.IGNORECASE)


@dataclass(frozen=True)
class DelimitedOptions:
    """What the user said about the files. Each `None` is worked out per file."""

    delim: str | None = None
    quoting: str | None = None
    column_names: Sequence[str] | None = None


@dataclass(frozen=True)
class Dialect:
    delim: str
    names: Sequence[str]
    preamble: int
    """Lines before the first record: any title, and the header."""
    quoted: bool = True

    def reader(self, lines: Iterable[str]) -> Any:
        csv.field_size_limit(max(csv.field_size_limit(), LARGEST_RECORD))
        quoting: Any = csv.QUOTE_MINIMAL if self.quoted else csv.QUOTE_NONE
        return csv.reader(lines, delimiter=self.delim, quoting=quoting, strict=True)


def find_dialect(file: DataFile, keys: Sequence[str], options: DelimitedOptions) -> Dialect:
    with Shard(file).text(newline="") as stream:
        filled = (item for item in enumerate(stream, 1) if item[1].strip(' \t\r\n",;'))
        head = list(islice(filled, HEADER_WITHIN))
    delims = ["\t", ",", ";", "|"] if file.suffix in (".tsv", ".txt") else [",", ";", "\t", "|"]
    if head and (hint := EXCEL_HINT.fullmatch(head[0][1])):
        delims, head = [hint[1]], head[1:]
    delims = [options.delim] if options.delim else delims
    if not head:
        return Dialect(delims[0], keys, preamble=sys.maxsize)

    if options.column_names:
        dialect = _with_given_names(head[0], delims, options.column_names)
    else:
        dialect = _with_header(file, head, delims, keys)
    if options.quoting is not None:
        return replace(dialect, quoted=options.quoting == "csv")
    return replace(dialect, quoted=dialect.delim != "\t" or _is_csv_quoted(file, dialect))


def _cells(line: str, delim: str) -> list[str]:
    try:
        return next(Dialect(delim, (), 0).reader([line]))
    except csv.Error:
        return line.rstrip("\r\n").split(delim)


def _with_header(file: DataFile, head: list[tuple[int, str]], delims: list[str], keys: Sequence[str]) -> Dialect:
    """The header is the first line that names the text column.

    Lines above it are skipped only if they cannot be records: they fill fewer cells than the header does,
    or the header names a second wanted column.
    """
    for rank, (number, line) in enumerate(head):
        for delim in delims:
            names = _cells(line, delim)
            if not matches(keys[0], names):
                continue
            titles = all(_filled(_cells(above, delim)) < _filled(names) for _, above in head[:rank])
            if titles or sum(bool(matches(key, names)) for key in keys) > 1:
                return Dialect(delim, names, number)
    number, line = head[0]
    names = max((_cells(line, delim) for delim in delims), key=len)
    raise FormatError(
        f"{file.name}:{number}: there is no column {shown(keys[0])}; the first line holds {listed(names)}. "
        "Name the right column with text_key= or, if the file has no header, all of them with column_names=."
    )


def _filled(cells: list[str]) -> int:
    return sum(1 for cell in cells if cell.strip())


def _with_given_names(first: tuple[int, str], delims: list[str], names: Sequence[str]) -> Dialect:
    number, line = first
    fitting = (delim for delim in delims if len(_cells(line, delim)) == len(names) > 1)
    delim = next(fitting, delims[0])
    is_header = list(map(folded, _cells(line, delim))) == list(map(folded, names))
    return Dialect(delim, names, number if is_header else number - 1)


def _is_csv_quoted(file: DataFile, dialect: Dialect) -> bool:
    """Whether a tab-separated file follows CSV's quoting from start to end. If not, its quotes are text."""
    with Shard(file).text() as stream:
        if not any('"' in block for block in iter(lambda: stream.read(BLOCK_SIZE), "")):
            return False
    tabs = len(dialect.names) - 1
    with Shard(file).text(newline="") as stream:
        try:
            for row, lines in rows_with_lines(dialect, islice(stream, dialect.preamble, None)):
                if len(row) != tabs + 1 and _filled(row):
                    return False
                if len(lines) > 1 and all(line.count("\t") == tabs for line in lines if line.strip()):
                    return False
        except csv.Error:
            return False
    return True


def rows_with_lines(dialect: Dialect, lines: Iterable[str]) -> Iterator[tuple[list[str], list[str]]]:
    """Each row's cells, with the lines that it was read from."""
    parsed, raw = tee(lines)
    reader, done = dialect.reader(parsed), 0
    for row in reader:
        yield row, list(islice(raw, reader.line_num - done))
        done = reader.line_num
