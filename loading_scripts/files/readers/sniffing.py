"""Works out the dialect of a CSV or TSV file, where the options leave it open."""

import csv
import re
import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice, product

from loading_scripts.files.data_files import DataFile, Shard
from loading_scripts.files.errors import FormatError
from loading_scripts.files.limits import LARGEST_HEADER
from loading_scripts.files.line_blocks import line_blocks
from loading_scripts.files.readers.csv_marks import marks_of
from loading_scripts.files.readers.dialect import Dialect
from loading_scripts.files.readers.headers import HEADER_WITHIN, filled, is_header, no_header
from loading_scripts.files.readers.records import ReaderOptions, folded
from loading_scripts.files.readers.regular_csv import row_blocks

EXCEL_HINT = re.compile(r'"?sep=([^"\\\r\n])"?[\r\n]*', re.IGNORECASE)
BACKSLASH_ADVICE = 'If quotes are escaped with a backslash, as Spark writes them, pass quoting="backslash".'

Head = list[tuple[int, str]]
"""The number and the start of each of a file's first lines."""


def find_dialect(file: DataFile, keys: Sequence[str], options: ReaderOptions) -> Dialect:
    with Shard(file).text(newline="") as stream:
        starts = ((number, line[: LARGEST_HEADER + 1]) for number, line in enumerate(stream, 1))
        head = list(islice((item for item in starts if item[1].strip(' \t\r\n",;')), HEADER_WITHIN))
    delims = ["\t", ",", ";", "|"] if file.suffix in (".tsv", ".txt") else [",", ";", "\t", "|"]
    if head and (hint := EXCEL_HINT.fullmatch(head[0][1])):
        delims, head = [hint[1]], head[1:]
    delims = [options.delim] if options.delim else delims
    if not head:
        return Dialect(delims[0], keys, preamble=sys.maxsize)

    if options.column_names:
        dialect = _with_given_names(head, delims, options.column_names)
    else:
        dialect = _with_header(file, head, delims, keys, options)
    is_tabbed = options.quoting is None and dialect.delim == "\t" and len(dialect.names) > 1
    if is_tabbed and _is_regular(file, dialect):
        return replace(dialect, is_regular=True)
    return replace(dialect, quoting=options.quoting or _quoting(file, dialect))


def _cells(line: str, delim: str) -> list[str]:
    return Dialect(delim, (), 0).cells(line)


def _with_header(file: DataFile, head: Head, delims: list[str], keys: Sequence[str], options: ReaderOptions) -> Dialect:
    for key, (rank, (number, line)) in product(options.main_keys(keys), enumerate(head)):
        if len(line) > LARGEST_HEADER:
            raise FormatError(
                f"{file.name}:{number}: the header would be longer than the limit of {LARGEST_HEADER >> 20} MiB. "
                "If the file has no header, name its columns with column_names=."
            )
        for delim in delims:
            names = _cells(line, delim)
            if is_header(names, (_cells(above, delim) for _, above in head[:rank]), [key, *keys[1:]]):
                return Dialect(delim, names, number)
    number, line = head[0]
    delim = max(delims, key=lambda delim: len(_cells(line, delim)))
    if options.needs_main_key:
        raise no_header(f"{file.name}:{number}", _cells(line, delim), keys[0], options)
    return Dialect(delim, _cells(line, delim), number)


def _with_given_names(head: Head, delims: list[str], names: Sequence[str]) -> Dialect:
    number, first = head[0]
    whole = next((line for _, line in head if len(line) <= LARGEST_HEADER), "")
    delim = next((delim for delim in delims if len(_cells(whole, delim)) == len(names) > 1), delims[0])
    if list(map(folded, _cells(first, delim))) == list(map(folded, names)):
        return Dialect(delim, names, number)
    return Dialect(delim, names, number - 1, has_header=False)


def _quoting(file: DataFile, dialect: Dialect) -> str:
    """Between commas, quotes are CSV's. Between tabs or spaces, or in one column, the whole file must bear that out."""
    if dialect.delim == " " and len(dialect.names) > 1:
        return "csv" if _follows(file, dialect) else "none"
    if dialect.delim != "\t" and len(dialect.names) > 1:
        return "csv"
    with line_blocks(Shard(file)) as blocks:
        if not any(b'"' in data for data in blocks):
            return "none"
    if _follows(file, dialect):
        return "csv" if len(dialect.names) > 1 or _written_by_a_csv_writer(file, dialect) else "none"
    if _follows(file, replace(dialect, quoting="backslash")):
        with Shard(file).text() as stream:
            number = next((number for number, line in enumerate(stream, 1) if '\\"' in line), 1)
        raise FormatError(
            f'{file.name}:{number}: a quoted cell holds \\". {BACKSLASH_ADVICE} If they are plain text, pass '
            'quoting="none".'
        )
    return "none"


def _rows(file: DataFile, dialect: Dialect) -> Iterator[tuple[list[str], list[str]]]:
    with Shard(file).text(newline="") as stream:
        yield from dialect.rows_with_lines(islice(stream, dialect.preamble, None))


def _is_regular(file: DataFile, dialect: Dialect) -> bool:
    with row_blocks(Shard(file), dialect) as (_, blocks, _):
        found = (marks_of(data, dialect) for data in blocks)
        return all(marks and marks.has_row_per_line and marks.has_whole_rows() for marks in found)


def _doubtful_rows(file: DataFile, dialect: Dialect) -> Iterator[tuple[list[str], list[str]]]:
    with row_blocks(Shard(file), dialect) as (_, blocks, rest):
        for data in blocks:
            if not ((marks := marks_of(data, dialect)) and marks.has_whole_rows()):
                yield from dialect.rows_of_block(data, rest)


def _follows(file: DataFile, dialect: Dialect) -> bool:
    """Whether a file follows a way of quoting from start to end, and no quote swallows whole rows."""
    gaps = len(dialect.names) - 1
    try:
        for row, lines in _doubtful_rows(file, dialect):
            if len(row) != gaps + 1 and filled(row):
                return False
            if gaps and len(lines) > 1 and all(line.count("\t") == gaps for line in lines if line.strip()):
                return False
    except csv.Error:
        return False
    return True


def _written_by_a_csv_writer(file: DataFile, dialect: Dialect) -> bool:
    """A writer doubles quotes, and puts them around all cells or around those that need them. `"Go home"` doesn't."""
    all_quoted = only_where_needed = file.suffix in (".csv", ".tsv")
    for row, lines in _rows(file, dialect):
        if not row:
            continue
        if not lines[0].startswith('"'):
            all_quoted = False
        elif '"' in row[0]:
            return True
        elif row[0] and len(lines) == 1 and dialect.delim not in row[0]:
            only_where_needed = False
    return all_quoted or only_where_needed
