"""CSV and TSV files. Every cell stays the string that was written."""

import csv
import io
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, islice
from typing import TextIO

from loading_scripts.core.errors import FormatError, listed
from loading_scripts.core.files import BLOCK_SIZE, DataFile, Place, Shard
from loading_scripts.core.limits import TOO_LARGE
from loading_scripts.core.readers.dialect import Dialect, rows_with_lines
from loading_scripts.core.readers.records import Reader, Records, matches, twice
from loading_scripts.core.readers.regular_csv import regular_table


@dataclass
class DelimitedReader(Reader):
    dialect: Dialect

    def read(self, shard: Shard, keys: Sequence[str]) -> Iterator[Records]:
        names = list(self.dialect.names)
        found = {key: places for key in keys if (places := matches(key, names))}
        for key, places in found.items():
            if len(places) > 1:
                raise twice(Place(Shard(shard.file), self.dialect.preamble), key)
        wanted = [places[0] for places in found.values()]
        with shard.text(newline="") as stream:
            line = 1 if shard.start else 1 + sum(1 for _ in islice(stream, self.dialect.preamble))
            while text := stream.read(BLOCK_SIZE) + stream.readline():
                numbers: Sequence[int]
                if table := regular_table(text, self.dialect, wanted):
                    numbers, cells = range(line, line + len(table)), [table[str(at)].combine_chunks() for at in wanted]
                    line += len(table)
                else:
                    numbers, all_cells, line = self._parse(text, stream, shard, line)
                    cells = [all_cells[at :: len(names)] for at in wanted]
                if numbers:
                    columns = dict(zip(found, cells, strict=True))
                    yield Records(shard, numbers, columns, names, decimal_comma=self.dialect.delim == ";")

    def cuts(self, file: DataFile, step: int) -> list[int]:
        # A line break may lie inside quotes, so only a parse can tell where records begin.
        if not self.dialect.delim.isascii():
            return []
        starts: list[int] = []
        with file.as_bytes_text() as stream, suppress(csv.Error):
            offset = sum(map(len, islice(stream, self.dialect.preamble)))
            goal = step
            for _, lines in rows_with_lines(self.dialect, stream):
                if offset >= goal:
                    starts.append(offset)
                    goal = offset + step
                offset += sum(map(len, lines))
        return starts

    def _parse(self, text: str, rest: TextIO, shard: Shard, line: int) -> tuple[list[int], list[str], int]:
        """Read any block. Returns the line on which each row starts, all cells in one list, and the next line."""
        names = list(self.dialect.names)
        lines = io.StringIO(text, newline="").readlines()
        reader = self.dialect.reader(chain(lines, rest))
        numbers, first, end = [], line, line + len(lines)
        cells: list[str] = []
        try:
            for row in reader:
                if (len(row) == len(names) and row[0].strip() and row != names) or self._keeps(row, shard, line):
                    numbers.append(line)
                    cells += row
                if (line := first + reader.line_num) >= end:
                    break
        except csv.Error as error:
            raise _quoting_error(Place(shard, line), error) from None
        return numbers, cells, line

    def _keeps(self, row: list[str], shard: Shard, line: int) -> bool:
        """Look closer at an unusual row: skip it if blank, and refuse it if it doesn't fit the header."""
        names = list(self.dialect.names)
        if len(row) == len(names) == 1:
            return True  # With one column, `""` is an empty text and not a blank line.
        if not "".join(row).strip():
            return False
        if len(row) != len(names):
            advice = "Put quotes around text that holds the delimiter" if len(row) > len(names) else "It may be cut"
            raise FormatError(
                f"{Place(shard, line)}: the row has {len(row)} cells, but there are {len(names)} columns "
                f"({listed(names)}). {advice}; if not, check delim= and quoting=."
            )
        if row == names:
            raise FormatError(
                f"{Place(shard, line)}: the header appears again, as when files are joined. "
                "Remove this line, or pass the files as a list."
            )
        return True


def _quoting_error(place: Place, error: csv.Error) -> FormatError:
    if "field limit" in str(error):
        cause = f"a cell is {TOO_LARGE}, or its quote never closes"
    elif "end of data" in str(error):
        cause = "a quote opens in this row and never closes"
    else:
        cause = "a quote opens in this row, and text follows the quote that would close it"
    return FormatError(f'{place}: {cause}. Fix the row or, if quotes are plain text here, pass quoting="none".')
