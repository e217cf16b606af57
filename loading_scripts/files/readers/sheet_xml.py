"""What calamine does not tell of a worksheet, from its XML: its true size, merged cells, and cells without a value."""

import posixpath
import re
import zipfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import IO, NamedTuple
from xml.etree import ElementTree

from loading_scripts.files.data_files import BLOCK_SIZE

DIMENSION = re.compile(rb'dimension ref="(?:[A-Z]+\d+:)?([A-Z]+\d+)"')
FILLED_CELL = re.compile(rb'<(?:\w+:)?c [^>]*?\br="([A-Z]+\d+)"[^>]*(?<!/)>\s*<(?!/)')
NOTABLE = (b' t="e"', b"</f>", b":f>", b"mergeCell ")
"""An error, a formula, or merged cells."""
NO_FORMULA = re.compile(r"[)\]}=<>*/^&,;:.!?]")
"""No formula begins so. pandas writes every text that begins with `=` as one, such as `=) nice`."""
Spot = tuple[int, int]
"""A row, from 1, and a column, from 0."""


class BadCell(NamedTuple):
    name: str
    cause: str


@dataclass
class SheetNotes:
    cells: dict[Spot, str | BadCell | None] = field(default_factory=dict)
    """What these hold, in place of the empty text that calamine gives."""
    merged: list[tuple[Spot, int]] = field(default_factory=list)
    """The first cell of each range that spans rows, and its last row."""


def sheet_paths(archive: zipfile.ZipFile) -> dict[str, str]:
    """Each sheet's XML file, by the sheet's name."""
    links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    paths = {link.get("Id"): posixpath.join("/xl", link.get("Target", ""))[1:] for link in links}
    sheets = ElementTree.fromstring(archive.read("xl/workbook.xml")).iterfind("{*}sheets/{*}sheet")
    return {s.attrib["name"]: paths[key] for s in sheets for name, key in s.items() if name.endswith("}id")}


def cell_count(archive: zipfile.ZipFile, path: str, most: int) -> int:
    """Up to the last row and column. A size past `most` is checked, as it counts cells that have only a format."""
    with archive.open(path) as file:
        stated = DIMENSION.search(file.read(4096))
    rows, columns = spot_of(stated[1].decode()) if stated else (0, 0)
    if rows * (columns + 1) > most:
        rows = columns = 0
        with archive.open(path) as file:
            for row, column in (
                spot_of(name.decode()) for block in _blocks(file) for name in FILLED_CELL.findall(block)
            ):
                rows, columns = max(rows, row), max(columns, column)
    return rows * (columns + 1)


def notable_sheets(archive: zipfile.ZipFile, paths: Iterable[str]) -> set[str]:
    """Those that are worth the time of `notes_on`."""
    found = set()
    for path in paths:
        with archive.open(path) as file:
            found |= {path} if any(mark in block for block in _blocks(file) for mark in NOTABLE) else set()
    return found


def notes_on(archive: zipfile.ZipFile, path: str) -> SheetNotes:
    notes = SheetNotes()
    # A writer that calculates nothing says so, and stores 0 or nothing for each formula.
    is_stale = re.search(rb'fullCalcOnLoad="(1|true)"', archive.read("xl/workbook.xml"))
    row = 0
    with archive.open(path) as file:
        for _, element in ElementTree.iterparse(file):
            if (tag := element.tag.rpartition("}")[2]) == "row":
                row, column = int(element.get("r", row + 1)), -1
                for cell in element:
                    column = spot_of(name)[1] if (name := cell.get("r", "")) else column + 1
                    if (found := _special(cell, name or f"{column + 1} of row {row}", bool(is_stale))) != "":
                        notes.cells[row, column] = found
                element.clear()
            elif tag == "mergeCell" and ":" in (span := element.get("ref", "")):
                first, last = map(spot_of, span.split(":"))
                notes.merged += [(first, last[0])] if last[0] > first[0] else []
    return notes


def _special(cell: ElementTree.Element, name: str, is_stale: bool) -> str | BadCell | None:
    """It is empty for a cell that calamine reads rightly."""
    formula, value = cell.findtext("{*}f"), cell.findtext("{*}v") or ""
    if cell.get("t") == "e":
        origin = f", from the formula {'=' + formula[:60]!r}" if formula else ""
        return None if value == "#N/A" else BadCell(name, f"shows the error {value[:20]!r}{origin}")
    if formula is not None and ((not value and cell.get("t") != "str") or (is_stale and value in ("", "0"))):
        cause = f"holds the formula {'=' + formula[:60]!r}, but not its value"
        return f"={formula}" if NO_FORMULA.match(formula) else BadCell(name, cause)
    return ""


def spot_of(name: str) -> Spot:
    letters = name.rstrip("0123456789")
    return int(name[len(letters) :]), sum((ord(letter) - 64) * 26**at for at, letter in enumerate(letters[::-1])) - 1


def _blocks(file: IO[bytes]) -> Iterator[bytes]:
    """They overlap, so that each tag is whole in one."""
    before = b""
    while block := file.read(BLOCK_SIZE):
        yield before[-1024:] + block
        before = block
