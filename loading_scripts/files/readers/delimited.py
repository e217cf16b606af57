"""CSV and TSV files. Every cell stays the string that was written."""

import csv
from codecs import BOM_UTF8
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain

import numpy as np
from numpy.typing import ArrayLike

from loading_scripts.files.data_files import BLOCK_SIZE, DataFile, Place, Shard
from loading_scripts.files.errors import FormatError
from loading_scripts.files.limits import TOO_LARGE
from loading_scripts.files.readers.csv_marks import marks_of
from loading_scripts.files.readers.dialect import LINE, Dialect
from loading_scripts.files.readers.headers import Header
from loading_scripts.files.readers.records import Reader, ReaderOptions, Records, noting
from loading_scripts.files.readers.regular_csv import RegularBlock, regular_block, row_blocks
from loading_scripts.files.readers.sniffing import BACKSLASH_ADVICE

LOOKED_AT = 16
"""Of a block's records that span lines, so many are enough to tell whether stray quotes have joined rows."""


@dataclass
class DelimitedReader(Reader):
    dialect: Dialect
    options: ReaderOptions
    main_keys: list[str]

    def read(self, shard: Shard, keys: Sequence[str]) -> Iterator[Records]:
        dialect, place = self.dialect, Place(Shard(shard.file), self.dialect.preamble)
        header = Header(dialect.names, place, keys, self.main_keys, self.options.extra_cells, dialect.delim)
        names, wanted = header.names, header.wanted
        spare = range(header.named, len(names)) if header.extra_cells != "ignore" else ()
        lacks_header = not dialect.has_header and not shard.start
        with row_blocks(shard, dialect, len(wanted)) as (above, blocks, rest):
            line = 1 + len(above)
            for data in blocks:
                if block := regular_block(data, dialect, list(wanted.values()), spare):
                    records, line = self._regular(data, block, Place(shard, line), header)
                else:
                    records, line = self._parse(data.decode(), rest, Place(shard, line), header)
                if records or records.bad:
                    records.decimal_comma = dialect.delim == ";"
                    records.lacks_header, lacks_header = lacks_header, False
                    if not data.endswith((b"\n", b"\r", b'"')):
                        records.open_column = next((key for key in wanted if wanted[key] == len(names) - 1), None)
                    yield records

    def cuts(self, file: DataFile, step: int) -> list[int]:
        starts, offset, size = [0], 0, file.size
        for sizes in self._record_sizes(file):
            ends = offset + np.cumsum(sizes)
            while (at := ends.searchsorted(starts[-1] + step)) < len(ends) and ends[at] < size:
                starts.append(int(ends[at]))
            offset += int(np.asarray(sizes).sum())
        return starts[1:]

    def _record_sizes(self, file: DataFile) -> Iterator[ArrayLike]:
        """In bytes, block by block, after that of the header. A line break may lie inside quotes."""
        mark = BOM_UTF8 if file.start().startswith(BOM_UTF8) else b""
        with row_blocks(Shard(file), self.dialect) as (above, blocks, rest), suppress(csv.Error):
            yield [len(mark + "".join(above).encode())]
            for data in blocks:
                if marks := marks_of(data, self.dialect):
                    yield np.diff(marks.line_ends[marks.last_lines] + 1, prepend=0)
                else:
                    yield [len("".join(lines).encode()) for _, lines in self.dialect.rows_of_block(data, rest)]

    def _regular(self, data: bytes, block: RegularBlock, start: Place, header: Header) -> tuple[Records, int]:
        """The records that Arrow has read, and which line is next."""
        (table, marks), line = block, start.number
        columns = {key: table[str(at)].chunk(0) for key, at in header.wanted.items()}
        firsts, lasts = marks.rows() if marks else [np.arange(len(table))] * 2
        records = Records(start.shard, line + firsts, columns, header.names)
        if marks:
            edges = np.append(0, marks.line_ends + 1)
            for at in np.flatnonzero(firsts < lasts)[:LOOKED_AT].tolist() if self.options.quoting is None else ():
                row = self.dialect.cells(data[edges[firsts[at]] : edges[lasts[at] + 1]].decode())
                records.unquoted[line + int(firsts[at])] = self._lines_as_rows(row, header.wanted)
            last = data[edges[firsts[-1]] : edges[lasts[-1] + 1]]
        else:
            last = data[data.rfind(b"\n", 0, -1) + 1 :].splitlines()[-1]
        if len(last) < BLOCK_SIZE:
            records.last_row = self.dialect.cells(last.decode())
        return records, line + len(marks.line_ends if marks else table)

    def _parse(self, text: str, rest: Iterator[str], start: Place, header: Header) -> tuple[Records, int]:
        """Read any block, and say which line is next."""
        names, named, wanted = header.names, header.named, header.wanted
        lines, unquoted = LINE.findall(text), dict[int, dict[str, list[str]]]()
        reader = self.dialect.reader(chain(lines, rest))
        numbers, line, bad = [], start.number, list[FormatError]()
        cells: list[str] = []
        try:
            for row in reader:
                if len(row) != len(names) or not any(map(str.strip, row)) or row == names or any(row[named:]):
                    odd, row = row, []
                    with noting(bad):
                        row = self._fitted(odd, header, Place(start.shard, line), lines[line - start.number])
                if row:
                    numbers.append(line)
                    cells += row
                    spans_lines = start.number + reader.line_num > line + 1
                    if spans_lines and self.options.quoting is None and len(unquoted) < LOOKED_AT:
                        unquoted[line] = self._lines_as_rows(row, wanted)
                line = start.number + reader.line_num
                if reader.line_num >= len(lines):
                    break
        except csv.Error as error:
            raise self._quoting_error(Place(start.shard, line), error, lines[line - start.number :]) from None
        columns = {key: cells[at :: len(names)] for key, at in wanted.items()}
        last_row = cells[-len(names) :]
        return Records(start.shard, numbers, columns, names, bad=bad, last_row=last_row, unquoted=unquoted), line

    def _fitted(self, row: list[str], header: Header, place: Place, line: str) -> list[str]:
        """Look closer at an unusual row. It is nothing if it is blank."""
        if len(row) == len(header.names) == 1:
            return row  # With one column, `""` is an empty text and not a blank line.
        advice = (
            f" Text with the delimiter needs quotes; if it has them, check delim= and quoting=.{self._hint([line])}"
        )
        return header.fitted(row, place, advice) if any(map(str.strip, row)) else []

    def _lines_as_rows(self, row: list[str], wanted: dict[str, int]) -> dict[str, list[str]]:
        """The wanted cells of each line of a row, if each line would be a whole row but for the quotes."""
        delim = self.dialect.delim
        lines = [part.rstrip("\r\n") for part in LINE.findall(delim.join(row)) if part.strip()]
        if len(lines) < 2 or any(part.count(delim) < len(row) - 1 for part in lines):
            return {}
        # Delimiters in the text would shift the cells after it, so those are counted from the end.
        broken = next(at for at, cell in enumerate(row) if "\n" in cell or "\r" in cell)
        places = {key: at if at <= broken else at - len(row) for key, at in wanted.items()}
        return {key: [part.split(delim)[at] for part in lines] for key, at in places.items()}

    def _quoting_error(self, place: Place, error: csv.Error, lines: list[str]) -> FormatError:
        if "field limit" in str(error):
            cause = f"a cell is {TOO_LARGE}, or its quote never closes"
        elif "end of data" in str(error):
            cause = "a quote opens in this row and never closes"
        else:
            cause = "a quote opens in this row, and text follows the quote that would close it"
        advice = self._hint(lines[:20]) or ' Fix the row or, if quotes are plain text here, pass quoting="none".'
        return FormatError(f"{place}: {cause}.{advice}")

    def _hint(self, lines: list[str]) -> str:
        escaped = self.dialect.quoting == "csv" and any('\\"' in line for line in lines)
        return f" {BACKSLASH_ADVICE}" if escaped else ""
