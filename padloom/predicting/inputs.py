"""The fields that `predict` adds to a format's pipeline: a record's own columns, and its number."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from datasets import Value

from loading_scripts.core.counts import Counts
from loading_scripts.fields.field import Field, Rows
from loading_scripts.fields.kept import KeptField
from loading_scripts.files.readers import Records
from loading_scripts.files.readers.records import EVERY
from loading_scripts.files.readers.workbooks import TypedCell
from padloom.predicting.answers import RECORD
from padloom.predicting.writing import longest_text


class OwnColumns(Field):
    """Rows get only their record's place in its block. `table` gives the records' columns, each in one type."""

    def __init__(self) -> None:
        self.kept, self.count, self.longest = KeptField([]), 0, 0

    def keys(self, split: str) -> list[str]:
        return [EVERY]

    @property
    def features(self) -> Mapping[str, Any]:
        return {RECORD: Value("int64")}

    def wants_survey(self, split: str, *, streaming: bool) -> bool:
        return True

    def survey(self, records: Records) -> None:
        records, self.count = _own(records), self.count + len(records)
        self.kept.types |= {name: pa.null() for name in records.columns if name not in self.kept.types}
        self.kept.survey(records)
        self.longest = max(self.longest, longest_text(self._table(records)))

    def encode(self, records: Records, counts: Counts) -> Rows:
        return Rows({RECORD: pa.array(np.arange(len(records)))})

    def table(self, records: Records) -> pa.Table:
        return self._table(_own(records))

    def _table(self, records: Records) -> pa.Table:
        return pa.table(dict(self.kept.encode(records, Counts()).columns))


def _own(records: Records) -> Records:
    """Each column under the name that it has in its file. A whole file or a crawled page goes by its name."""
    columns: dict[str, Any] = {name: records.columns[name] for name in records.names if name in records.columns}
    if dicts := records.columns.get(EVERY):
        columns = {name: [record.get(name) for record in dicts] for name in dict.fromkeys(chain.from_iterable(dicts))}
    elif records.files:
        columns = {"file": [records.files[at].name for at in records.numbers]}
    elif records.unit == "page":
        del columns["html"]
    for name, values in columns.items():
        if name in records.classes and isinstance(values, pa.IntegerArray):
            columns[name] = pa.array([None, *records.classes[name]]).take(pc.add(values, 1))
        elif isinstance(values, list) and records.unit == "row":  # A workbook's empty cell has no type.
            columns[name] = [
                cell.value if isinstance(cell, TypedCell) else None if cell == "" else cell for cell in values
            ]
        elif isinstance(values, list) and any(isinstance(value, np.ndarray) for value in values[:1]):
            columns[name] = [np.asarray(value).tolist() for value in values]
    return replace(records, columns=columns, classes={})
