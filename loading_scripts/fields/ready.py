"""Lets the tables of a script whose files are not records pass through the pipeline as they are."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
from datasets import DatasetInfo

from loading_scripts.core.counts import Counts
from loading_scripts.fields.field import Field, Rows
from loading_scripts.files.data_files import DataFile, Shard
from loading_scripts.files.readers import Reader, Records
from loading_scripts.files.readers.lines import ByLine
from loading_scripts.files.source import Source


class ReadyFiles(Source, ByLine):
    tables: Callable[[Shard, Counts], Iterator[pa.Table]]

    def suffixes(self) -> None:
        return None

    def open_reader(self, file: DataFile, keys: list[str]) -> Reader:
        return self

    def read(self, shard: Shard, keys: Sequence[str]) -> Iterator[Records]:
        counts, done = Counts(), 0
        for table in self.tables(shard, counts):
            numbers, done = range(done + 1, done + len(table) + 1), done + len(table)
            yield Records(shard, numbers, {key: table[key].combine_chunks() for key in keys}, [], "row")
        yield Records(shard, (), {}, [], left_out=counts.losses)


@dataclass
class ReadyField(Field):
    info: DatasetInfo

    def keys(self, split: str) -> list[str]:
        return list(self.features)

    @property
    def features(self) -> Mapping[str, Any]:
        return self.info.features or {}

    def encode(self, records: Records, counts: Counts) -> Rows:
        return Rows(records.columns)
