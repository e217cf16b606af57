"""The `source` column, which names the record that a row is made from."""

import posixpath
from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from datasets import Value

from loading_scripts.core.counts import Counts
from loading_scripts.fields.field import Field, Rows
from loading_scripts.files.data_files import DataFile
from loading_scripts.files.errors import printable
from loading_scripts.files.readers import Records
from loading_scripts.files.source import Source


class SourceField(Field):
    """A record's `id`, or else its file's name and its line. For a whole file, it is just the name."""

    def __init__(self, source: Source) -> None:
        self._source = source

    @cached_property
    def names(self) -> dict[DataFile, str]:
        return source_names(self._source.files)

    def keys(self, split: str) -> list[str]:
        return ["id"]

    @property
    def features(self) -> Mapping[str, Any]:
        return {"source": Value("string")}

    def key_contents(self) -> object:
        return [[self.names[shard.file] for shard in shards] for shards in self._source.shards.values()]

    def encode(self, records: Records, counts: Counts) -> Rows:
        if records.files:
            return Rows({"source": pa.array([self.names[records.files[at]] for at in records.numbers])})
        shard = records.shard
        numbers = pa.array(np.asarray(records.numbers) + (shard.lines_before if records.unit == "line" else 0)).cast(
            pa.string()
        )
        places = pc.binary_join_element_wise(self.names[shard.file], numbers, ":")
        if "id" not in records.columns:
            return Rows({"source": places})
        ids = [None if key in (None, "") else str(key).encode(errors="replace") for key in records.values("id")]
        return Rows({"source": pc.coalesce(pa.array(ids, pa.string()), places)})


def source_names(files: Iterable[DataFile]) -> dict[DataFile, str]:
    """Each file's name. Files that share one keep as much of their paths as tells them apart."""
    namesakes = defaultdict(list)
    for file in dict.fromkeys(files):
        namesakes[posixpath.basename(file.name)].append(file)
    names = {}
    for name, group in namesakes.items():
        paths = [posixpath.join("/", file.path.rpartition("://")[2].partition("?")[0]) for file in group]
        root = posixpath.commonpath(map(posixpath.dirname, paths))
        for file, path in zip(group, paths, strict=True):
            names[file] = name if len(group) == 1 else printable(posixpath.relpath(path, root))
    return names
