"""Writes predictions to a file, whole or not at all. Text stays text, and numbers stay numbers."""

import datetime
import json
import math
import os
from collections.abc import Callable, Iterable, Iterator
from decimal import Decimal
from itertools import chain
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import xlsxwriter
from fsspec.implementations.local import LocalFileSystem

from loading_scripts.files.atomic import replacing
from loading_scripts.files.data_files import DataFile
from loading_scripts.files.errors import listed, shown
from padloom.fetch.tables import tables_of
from padloom.predicting.spreadsheet import Predictions, as_printed, joined

MOST_ROWS, LONGEST_CELL = 1_048_575, 32_767
"""The limits of a sheet."""


def refuse_output(output: Path, inputs: Iterable[DataFile]) -> None:
    if output.suffix.lower() not in WRITERS or output.is_dir():
        raise ValueError(f"output must be a file that ends in one of {listed(WRITERS)}, not {shown(str(output))}.")
    for file in inputs if output.exists() else ():
        if isinstance(file.fs, LocalFileSystem) and os.path.samefile(file.path, output):
            raise ValueError(f"{file.name} is the input, and would be overwritten. Choose another output.")


def refuse_too_large(output: Path, rows: int, longest: int) -> None:
    if output.suffix.lower() == ".xlsx" and (rows > MOST_ROWS or longest > LONGEST_CELL):
        raise ValueError(
            f"A workbook holds {MOST_ROWS:,} rows and {LONGEST_CELL:,} characters in a cell, which is too few here. "
            "Choose an output that ends in .csv, .jsonl or .parquet."
        )


def longest_text(table: pa.Table) -> int:
    texts = (column for column in table.columns if pa.types.is_string(column.type))
    return max((pc.max(pc.utf8_length(column)).as_py() or 0 for column in texts), default=0)


def write(found: Predictions, output: Path) -> None:
    with replacing(output) as draft:
        WRITERS[output.suffix.lower()](found, draft)


def _rows(found: Predictions) -> Iterator[tuple[Any, ...]]:
    return (row for table in tables_of(found) for row in zip(*map(as_printed, table.columns), strict=True))


def json_lines(found: Predictions, *, ensure_ascii: bool = False) -> Iterator[str]:
    def plain(value: Any) -> Any:
        """JSON has no NaN."""
        if isinstance(value, list):
            return list(map(plain, value))
        if isinstance(value, dict):
            return {key: plain(item) for key, item in value.items()}
        value = float(value) if isinstance(value, Decimal) else value
        return None if isinstance(value, float) and not math.isfinite(value) else value

    names = found.column_names
    for row in _rows(found):
        yield json.dumps(dict(zip(names, map(plain, row), strict=True)), ensure_ascii=ensure_ascii, default=str) + "\n"


def _json_lines(found: Predictions, path: Path) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        file.writelines(json_lines(found))


def _fits_a_cell(number: Any) -> bool:
    """Excel would round a longer whole number."""
    return abs(number) < 1e15 if isinstance(number, int) else math.isfinite(number)


def _workbook(found: Predictions, path: Path) -> None:
    with path.open("wb") as file, xlsxwriter.Workbook(file, {"constant_memory": True, "use_zip64": True}) as book:
        sheet, plain = book.add_worksheet(), book.add_format()
        patterns = {datetime.datetime: "yyyy-mm-dd hh:mm:ss", datetime.date: "yyyy-mm-dd", datetime.time: "hh:mm:ss"}
        formats = {kind: book.add_format({"num_format": pattern}) for kind, pattern in patterns.items()}
        sheet.freeze_panes(1, 0)
        for number, row in enumerate(chain([found.column_names], _rows(found))):
            for at, value in ((at, value) for at, value in enumerate(row) if value is not None and value == value):
                kind = next((kind for kind in formats if isinstance(value, kind)), None)
                if isinstance(value, bool):
                    sheet.write_boolean(number, at, value)
                elif isinstance(value, int | float | Decimal) and _fits_a_cell(value):
                    sheet.write_number(number, at, value)
                elif kind and not getattr(value, "tzinfo", None) and getattr(value, "year", 1900) >= 1900:
                    sheet.write_datetime(number, at, value, formats[kind])
                else:
                    text = joined(value) if isinstance(value, list | dict) else str(value)
                    refuse_too_large(Path("a.xlsx"), number, len(text))
                    if text.startswith("<r>"):  # The writer would take it for its own XML.
                        sheet.write_rich_string(number, at, text[:1], plain, text[1:])
                    else:
                        sheet.write_string(number, at, text)


WRITERS: dict[str, Callable[[Predictions, Path], object]] = {
    ".csv": Predictions.to_csv,
    ".xlsx": _workbook,
    ".jsonl": _json_lines,
    ".parquet": lambda found, path: found.to_parquet(str(path)),
}
