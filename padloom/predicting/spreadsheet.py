"""The result of `predictions`, whose CSV file is safe in a spreadsheet and loses nothing."""

import codecs
import csv
import io
import json
import os
import re
import tempfile
from contextlib import ExitStack
from typing import Any

import fsspec
import pandas as pd
import pyarrow as pa
from datasets import Dataset, DatasetDict

from padloom.fetch.subclassing import converted, surviving
from padloom.fetch.tables import tables_of

FORMULA = re.compile(r"(?![-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?\Z)[-=+@\t\r]")
"""A number with a sign is none."""


@surviving(lambda rows: converted(rows, {Dataset: Predictions, DatasetDict: DatasetDict}))
class Predictions(Dataset):
    """A `Dataset` whose CSV is fit for a spreadsheet."""

    def to_csv(
        self,
        path_or_buf: Any,
        batch_size: int | None = None,
        num_proc: int | None = None,
        storage_options: dict[str, Any] | None = None,
        *,
        escape_formulas: bool = True,
        encoding: str | None = None,
        **options: Any,
    ) -> int:
        """Takes the arguments of the stock call, and returns the number of bytes.

        A list is joined as a row of CSV is, and a text that looks like a formula gets an apostrophe. A file with
        characters beyond ASCII begins with the byte order mark that Excel needs, unless `encoding` is given.
        """

        def cell(value: Any) -> Any:
            text = joined(value) if isinstance(value, list | dict) else value
            return f"'{text}" if escape_formulas and isinstance(text, str) and FORMULA.match(text) else text

        if options.get("header", True) is True:
            options["header"] = [cell(name) for name in options.get("columns") or self.column_names]
        with tempfile.TemporaryFile("w+", encoding="utf-8", newline="") as draft, ExitStack() as stack:
            is_ascii = True
            for table in tables_of(self) if len(self) else [self.features.arrow_schema.empty_table()]:
                frame = table.to_pandas(integer_object_nulls=True)
                for name in (name for name, kind in frame.dtypes.items() if kind.kind == "O"):
                    frame[name] = pd.Series(list(map(cell, as_printed(table[name]))), dtype=object)
                # With this line break, the writer quotes both a CR and an LF.
                draft.write(text := frame.to_csv(**{"index": False, "lineterminator": "\r\n"} | options))
                is_ascii, options = is_ascii and text.isascii(), options | {"header": False}
            draft.seek(0)
            if isinstance(file := path_or_buf, str | os.PathLike):
                file = stack.enter_context(fsspec.open(os.fspath(file), "wb", **storage_options or {}))
            encoding = encoding or ("utf-8" if is_ascii else "utf-8-sig")
            return sum(map(file.write, codecs.iterencode(iter(lambda: draft.read(1 << 20), ""), encoding)))


def as_printed(column: pa.ChunkedArray) -> list[Any]:
    """Its values. Python would give a float32 all the digits of a float64."""

    def with_floats_as(kind: pa.DataType, other: pa.DataType) -> pa.DataType:
        if pa.types.is_list(kind):
            return pa.list_(with_floats_as(kind.value_type, other))
        return other if pa.types.is_float32(kind) else kind

    return (
        column.cast(with_floats_as(column.type, pa.string()))
        .cast(with_floats_as(column.type, pa.float64()))
        .to_pylist()
    )


def joined(items: Any) -> str:
    if isinstance(items, dict) or any(isinstance(item, list | dict) for item in items):
        return json.dumps(items, ensure_ascii=False, default=str)
    csv.writer(line := io.StringIO()).writerow(items)
    return line.getvalue().removesuffix("\r\n")
