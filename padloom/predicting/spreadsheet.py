"""The result of `predictions`, whose CSV file is safe in a spreadsheet and loses nothing."""

import csv
import io
import json
import os
import re
from typing import Any

import fsspec
import pandas as pd
import pyarrow as pa
from datasets import Dataset, DatasetDict

from padloom.fetch.subclassing import converted, surviving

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
        table = self.with_format("arrow")[:]

        def cell(value: Any) -> Any:
            text = _joined(value) if isinstance(value, list | dict) else value
            return f"'{text}" if escape_formulas and isinstance(text, str) and FORMULA.match(text) else text

        frame = table.to_pandas(integer_object_nulls=True)
        for name in (name for name, kind in frame.dtypes.items() if kind.kind == "O"):
            values = table[name].cast(_as_printed(table[name].type)).to_pylist()
            frame[name] = pd.Series(list(map(cell, values)), dtype=object)
        if options.get("header", True) is True:
            options["header"] = [cell(name) for name in options.get("columns") or frame.columns]
        # With this line break, the writer quotes both a CR and an LF.
        text = frame.to_csv(**{"index": False, "lineterminator": "\r\n"} | options)
        data = text.encode(encoding or ("utf-8" if text.isascii() else "utf-8-sig"))
        if not isinstance(path_or_buf, str | os.PathLike):
            return path_or_buf.write(data)
        with fsspec.open(os.fspath(path_or_buf), "wb", **storage_options or {}) as file:
            return file.write(data)


def _as_printed(kind: pa.DataType) -> pa.DataType:
    """Python would print a float32 with all the digits of a float64."""
    return pa.list_(pa.string()) if pa.types.is_list(kind) and pa.types.is_floating(kind.value_type) else kind


def _joined(items: Any) -> str:
    if isinstance(items, dict) or any(isinstance(item, list | dict) for item in items):
        return json.dumps(items, ensure_ascii=False, default=str)
    csv.writer(line := io.StringIO()).writerow(items)
    return line.getvalue().removesuffix("\r\n")
