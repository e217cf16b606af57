"""CSV and TSV files. Every cell stays the string that was written."""

import csv
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain, islice
from operator import itemgetter

from loading_scripts.core.errors import FormatError, listed
from loading_scripts.core.files import BLOCK_SIZE, DataFile, Place, Shard
from loading_scripts.core.readers.dialect import LONGEST_CELL, Dialect, rows_with_lines
from loading_scripts.core.readers.records import Reader, Records, matches, twice


@dataclass
class DelimitedReader(Reader):
    dialect: Dialect

    def read(self, shard: Shard, keys: Sequence[str]) -> Iterator[Records]:
        names = list(self.dialect.names)
        found = {key: places for key in keys if (places := matches(key, names))}
        for key, places in found.items():
            if len(places) > 1:
                raise twice(Place(Shard(shard.file), self.dialect.preamble), key)
        for numbers, rows in self._blocks(shard):
            numbers, rows = self._checked(shard, numbers, rows)
            if rows:
                columns = {key: list(map(itemgetter(places[0]), rows)) for key, places in found.items()}
                yield Records(shard, numbers, columns, names, decimal_comma=self.dialect.delim == ";")

    def cuts(self, file: DataFile, step: int) -> list[int]:
        # A line break may lie inside quotes, so only a parse can tell where records begin.
        # Latin-1 gives one character a byte, and leaves the delimiters, quotes and line breaks of UTF-8 intact.
        if not self.dialect.delim.isascii():
            return []
        starts: list[int] = []
        with Shard(replace(file, encoding="latin-1")).text(newline="") as stream, suppress(csv.Error):
            offset = sum(map(len, islice(stream, self.dialect.preamble)))
            goal = step
            for _, lines in rows_with_lines(self.dialect, stream):
                if offset >= goal:
                    starts.append(offset)
                    goal = offset + step
                offset += sum(map(len, lines))
        return starts

    def _blocks(self, shard: Shard) -> Iterator[tuple[list[int], list[list[str]]]]:
        """Blocks of rows, with the line on which each starts."""
        with shard.text(newline="") as stream:
            done = 0 if shard.start else sum(1 for _ in islice(stream, self.dialect.preamble))
            while lines := stream.readlines(BLOCK_SIZE):
                reader = self.dialect.reader(chain(lines, stream))
                rows, starts, end = [], [done + 1], len(lines)
                try:
                    for row in reader:
                        rows.append(row)
                        starts.append(done + reader.line_num + 1)
                        if reader.line_num >= end:
                            break
                except csv.Error as error:
                    raise _quoting_error(Place(shard, starts[-1]), error) from None
                yield starts[:-1], rows
                done += reader.line_num

    def _checked(self, shard: Shard, numbers: list[int], rows: list[list[str]]) -> tuple[list[int], list[list[str]]]:
        """Drop blank rows, and refuse those that don't fit the header."""
        names = list(self.dialect.names)
        width = len(names)
        if set(map(len, rows)) != {width} or not all(map(str.strip, map(itemgetter(0), rows))):
            # In a file of one column, `""` is an empty text and not a blank line.
            kept = [i for i, row in enumerate(rows) if "".join(row).strip() or len(row) == width == 1]
            numbers, rows = [numbers[i] for i in kept], [rows[i] for i in kept]
            for number, row in zip(numbers, rows, strict=True):
                if len(row) != width:
                    advice = "Put quotes around text that holds the delimiter" if len(row) > width else "It may be cut"
                    raise FormatError(
                        f"{Place(shard, number)}: the row has {len(row)} cells, but there are {width} columns "
                        f"({listed(names)}). {advice}; if not, check delim= and quoting=."
                    )
        if width > 1 and names in rows:
            raise FormatError(
                f"{Place(shard, numbers[rows.index(names)])}: the header appears again, as when files are "
                "joined. Remove this line, or pass the files as a list."
            )
        return numbers, rows


def _quoting_error(place: Place, error: csv.Error) -> FormatError:
    if "field limit" in str(error):
        cause = f"a cell is longer than the limit of {LONGEST_CELL:,} characters, or its quote never closes"
    elif "end of data" in str(error):
        cause = "a quote opens in this row and never closes"
    else:
        cause = "a quote opens in this row, and text follows the quote that would close it"
    return FormatError(f'{place}: {cause}. Fix the row or, if quotes are plain text here, pass quoting="none".')
