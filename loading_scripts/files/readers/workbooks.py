"""Excel workbooks. Each cell becomes the text that it would be in a CSV file."""

import datetime
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import islice, product
from typing import Any
from xml.etree.ElementTree import ParseError

from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from loading_scripts.files.binary import refuse_binary
from loading_scripts.files.data_files import Place, Shard
from loading_scripts.files.errors import FormatError, listed, printable, shown
from loading_scripts.files.limits import LARGEST_WORKBOOK, MOST_CELLS
from loading_scripts.files.readers.headers import HEADER_WITHIN, Header, is_header, no_header
from loading_scripts.files.readers.records import EVERY, Reader, ReaderOptions, Records, folded, noting
from loading_scripts.files.readers.sheet_xml import (
    BadCell,
    SheetNotes,
    cell_count,
    notable_sheets,
    notes_on,
    sheet_paths,
)

ROWS_PER_BLOCK = 4096
Row = tuple[int, list[Any]]
"""Its number, and its cells: texts, a `BadCell`, or `None` for `#N/A`."""


class TypedCell(str):
    """The text of a number, a date or a truth value, for a caller that writes the cell out again."""

    value: object

    @classmethod
    def of(cls, value: object) -> "TypedCell":
        cell = cls(_as_text(value))
        cell.value = int(value) if isinstance(value, float) and value.is_integer() and abs(value) < 2**53 else value
        return cell


@dataclass
class WorkbookReader(Reader):
    keys: Sequence[str]
    options: ReaderOptions

    def read(self, shard: Shard, keys: Sequence[str]) -> Iterator[Records]:
        rows = self._rows(shard, TypedCell.of if EVERY in keys else _as_text)
        if not (head := list(islice(rows, HEADER_WITHIN))):
            return
        names, skipped = self._header(shard, head)
        place, options = Place(shard, head[skipped - 1][0], "row"), self.options
        header = Header(names, place, keys, options.main_keys(self.keys), options.extra_cells, options.delim or ",")
        block, lacks_header = head[skipped:], not skipped
        while block := block + list(islice(rows, ROWS_PER_BLOCK)):
            good, bad = dict(block), list[FormatError]()
            for number, cells in block:
                if cells == names or any(cells[header.named :]) or BadCell in map(type, cells):
                    with noting(bad):
                        good[number] = _checked(good.pop(number), header, Place(shard, number, "row"))
            numbers = sorted(good)
            columns = {key: [good[number][at] for number in numbers] for key, at in header.wanted.items()}
            edges: Any = {"lacks_header": lacks_header, "last_row": block[-1][1]}
            yield Records(shard, numbers, columns, names, "row", bad=bad, **edges)
            block, lacks_header = [], False

    def _header(self, shard: Shard, head: list[Row]) -> tuple[list[str], int]:
        """The names of the columns, and how many of the first rows are no records."""
        head = [(number, [cell if isinstance(cell, str) else "" for cell in cells]) for number, cells in head]
        place, first = Place(shard, head[0][0], "row"), head[0][1]
        if names := list(self.options.column_names or ()):
            if len(names) != len(first):
                raise FormatError(f"{place}: the sheet has {len(first)} columns, but column_names= has {len(names)}.")
            return names, int(list(map(folded, first)) == list(map(folded, names)))
        for key, (rank, (_, cells)) in product(self.options.main_keys(self.keys), enumerate(head)):
            if is_header(cells, [above for _, above in head[:rank]], [key, *self.keys[1:]]):
                return cells, rank + 1
        if not self.options.needs_main_key:
            return first, 1
        raise no_header(place, first, self.keys[0], self.options)

    def _rows(self, shard: Shard, as_text: Callable[[object], str]) -> Iterator[Row]:
        """Those that are not blank, with their numbers."""
        name = shard.file.name
        with shard.file.open(seekable=True) as stream:
            try:
                paths = sheet_paths(archive := zipfile.ZipFile(stream))
                _check_size(archive, paths.values(), name)
                stream.seek(0)
                workbook = CalamineWorkbook.from_filelike(stream)
                with ThreadPoolExecutor(1) as beside:  # Both unpack the same XML, and neither holds Python's lock.
                    notable = beside.submit(notable_sheets, archive, paths.values())
                    sheet = self._sheet(workbook, name)
                notes = notes_on(archive, path) if (path := paths[sheet.name]) in notable.result() else SheetNotes()
            except FormatError:
                raise
            except (zipfile.BadZipFile, zlib.error, CalamineError, ParseError, KeyError, ValueError) as error:
                if not (start := shard.file.start()).startswith(b"PK"):
                    refuse_binary(name, start)
                raise FormatError(
                    f"{name}: the workbook is truncated or damaged ({printable(str(error))}). Save it again."
                ) from None
        yield from _filled_rows(sheet, notes, as_text) if sheet.start else ()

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


def _checked(cells: list[Any], header: Header, place: Place) -> list[Any]:
    cells = header.fitted(cells, place)
    for cell in (cells[at] for at in header.wanted.values() if type(cells[at]) is BadCell):
        raise FormatError(
            f"{place}: the cell {cell.name} {cell.cause}. Write its text, after an apostrophe if it begins with "
            "=, + or -. To store the values of formulas, save the workbook in a spreadsheet program."
        )
    return cells


def _filled_rows(sheet: Any, notes: SheetNotes, as_text: Callable[[object], str]) -> Iterator[Row]:
    """A cell that is merged over several rows gives its text to each."""
    special, merged, left = defaultdict[int, dict[int, Any]](dict), defaultdict[int, list[Any]](list), sheet.start[1]
    for (number, column), cell in notes.cells.items():
        special[number][column - left] = cell
    for (number, column), last in notes.merged:
        merged[number].append((column - left, last))
    spanning: dict[int, tuple[int, Any]] = {}
    rows = sheet.iter_rows()
    for number in range(1, max([sheet.end[0] + 1, *special]) + 1):
        cells: list[Any] = [cell if type(cell) is str else as_text(cell) for cell in next(rows, [""] * sheet.width)]
        if number in special:
            cells = [special[number].get(at, cell) for at, cell in enumerate(cells)]
        if not any(map(str.strip, map(str, cells) if number in special else cells)):
            continue
        for at, (last, cell) in spanning.items():
            cells[at] = cell if number <= last else cells[at]
        spanning |= {at: (last, cells[at]) for at, last in merged.get(number, ()) if 0 <= at < len(cells)}
        yield number, cells


def _check_size(archive: zipfile.ZipFile, sheets: Iterable[str], name: str) -> None:
    """A sheet is read whole, with room for each cell up to its last."""
    size = sum(part.file_size for part in archive.infolist() if part.filename.endswith(".xml"))
    if size > LARGEST_WORKBOOK or sum(cell_count(archive, path, MOST_CELLS // 10) for path in sheets) > MOST_CELLS:
        raise FormatError(
            f"{name}: the workbook is larger than the limit of {MOST_CELLS:,} cells or {LARGEST_WORKBOOK >> 20:,} MiB "
            "unpacked. Delete any stray cell far from the table, or save the sheet as CSV."
        )


def _as_text(cell: object) -> str:
    if isinstance(cell, float):
        return f"{cell:.0f}" if cell.is_integer() and abs(cell) < 1e21 else repr(cell)
    return cell.isoformat(" ") if isinstance(cell, datetime.datetime) else str(cell)
