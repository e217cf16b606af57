"""Excel workbooks. Each cell becomes the text that it would be in a CSV file."""

import datetime
import re
import zipfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice, product
from typing import IO, Any

from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from loading_scripts.files.binary import refuse_binary
from loading_scripts.files.data_files import Place, Shard
from loading_scripts.files.errors import FormatError, listed, printable, shown
from loading_scripts.files.limits import LARGEST_WORKBOOK, MOST_CELLS
from loading_scripts.files.readers.records import Reader, ReaderOptions, Records, Signs, folded, matches, twice
from loading_scripts.files.readers.sniffing import HEADER_WITHIN, is_header, no_header

ROWS_PER_BLOCK = 4096
DIMENSION = re.compile(rb'dimension ref="(?:[A-Z]+\d+:)?([A-Z]+)(\d+)"')
Row = tuple[int, list[str]]


@dataclass
class WorkbookReader(Reader):
    keys: Sequence[str]
    options: ReaderOptions

    def read(self, shard: Shard, keys: Sequence[str]) -> Iterator[Records]:
        rows = self._rows(shard)
        if not (head := list(islice(rows, HEADER_WITHIN))):
            return
        names, skipped = self._header(shard, head)
        found = {key: places for key in keys if (places := matches(key, names))}
        for key in (key for key, places in found.items() if len(places) > 1):
            raise twice(Place(shard, head[skipped - 1][0], "row"), key)
        block, may_be_header = head[skipped:], not skipped
        while block := block + list(islice(rows, ROWS_PER_BLOCK)):
            for number, cells in block:
                if cells == names:
                    raise FormatError(f"{Place(shard, number, 'row')}: the header appears again. Remove this row.")
            columns = {key: [cells[places[0]] for _, cells in block] for key, places in found.items()}
            signs = Signs(may_be_header, last_values=block[-1][1])
            yield Records(shard, [number for number, _ in block], columns, names, "row", signs=signs)
            block, may_be_header = [], False

    def _header(self, shard: Shard, head: list[Row]) -> tuple[list[str], int]:
        """The names of the columns, and how many of the first rows are no records."""
        place, first = Place(shard, head[0][0], "row"), head[0][1]
        if names := list(self.options.column_names or ()):
            if len(names) != len(first):
                raise FormatError(f"{place}: the sheet has {len(first)} columns, but column_names= has {len(names)}.")
            return names, int(list(map(folded, first)) == list(map(folded, names)))
        for key, (rank, (_, cells)) in product(self.options.main_keys(self.keys), enumerate(head)):
            if is_header(cells, [above for _, above in head[:rank]], [key, *self.keys[1:]]):
                return cells, rank + 1
        raise no_header(place, first, self.keys[0], self.options)

    def _rows(self, shard: Shard) -> Iterator[Row]:
        """Those that are not blank, with their numbers."""
        name = shard.file.name
        with shard.file.open(seekable=True) as stream:
            try:
                _check_size(stream, name)
                sheet = self._sheet(CalamineWorkbook.from_filelike(stream), name)
            except (zipfile.BadZipFile, CalamineError) as error:
                if not (start := shard.file.start()).startswith(b"PK"):
                    refuse_binary(name, start)
                raise FormatError(
                    f"{name}: this is no whole workbook ({printable(str(error))}). Save it again."
                ) from None
        for number, row in enumerate(sheet.iter_rows() if sheet.start else (), 1):
            cells = [cell if type(cell) is str else _as_text(cell) for cell in row]
            if any(map(str.strip, cells)):
                yield number, cells

    def _sheet(self, workbook: CalamineWorkbook, name: str) -> Any:
        if (wanted := self.options.sheet) is not None:
            if wanted not in workbook.sheet_names:
                raise FormatError(
                    f"{name}: there is no sheet {shown(wanted)}. Choose one of {listed(workbook.sheet_names)}."
                )
            return workbook.get_sheet_by_name(wanted)
        usual = SheetTypeEnum.WorkSheet, SheetVisibleEnum.Visible
        sheets = [workbook.get_sheet_by_name(s.name) for s in workbook.sheets_metadata if (s.typ, s.visible) == usual]
        if len(filled := [sheet for sheet in sheets if sheet.start] or sheets[:1]) != 1:
            raise FormatError(f"{name}: the sheets are {listed(workbook.sheet_names)}. Choose one with sheet=.")
        return filled[0]


def _check_size(stream: IO[bytes], name: str) -> None:
    """A sheet is read whole, with room for each cell up to its last."""
    with zipfile.ZipFile(stream) as archive:
        parts = [part for part in archive.infolist() if part.filename.endswith(".xml")]
        cells = 0
        for part in (part for part in parts if "worksheets/" in part.filename):
            with archive.open(part) as file:
                if match := DIMENSION.search(file.read(4096)):
                    cells += int(match[2]) * sum((letter - 64) * 26**at for at, letter in enumerate(match[1][::-1]))
    if cells > MOST_CELLS or sum(part.file_size for part in parts) > LARGEST_WORKBOOK:
        raise FormatError(
            f"{name}: the workbook is larger than the limit of {MOST_CELLS:,} cells or {LARGEST_WORKBOOK >> 20:,} MiB "
            "unpacked. Delete any stray cell far from the table, or save the sheet as CSV."
        )
    stream.seek(0)


def _as_text(cell: object) -> str:
    if isinstance(cell, float):
        return f"{cell:.0f}" if cell.is_integer() and abs(cell) < 1e21 else repr(cell)
    return cell.isoformat(" ") if isinstance(cell, datetime.datetime) else str(cell)
