"""Records that the user hands over in place of files: a DataFrame, a table, a list of dicts, a dataset or a stream."""

import copy
import io
import os
import pickle
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import datasets
import pandas as pd
import pyarrow as pa
import xxhash

from loading_scripts.files.data_files import BLOCK_SIZE, DataFile, Shard
from loading_scripts.files.discovery import Splits, by_split
from loading_scripts.files.errors import FormatError, shown
from loading_scripts.files.private_api import stored_table
from loading_scripts.files.readers.columnar import ROWS_PER_BLOCK, USUAL_BLOCK, Columnar
from loading_scripts.files.readers.nested import from_dicts
from loading_scripts.files.readers.records import MISFITS, Reader, Records

HUB_ID = re.compile(r"[\w.-]+/[\w.-]+")
KINDS = "a DataFrame, an Arrow table, a list of dicts, a Dataset, a stream, a dict of those by split, or a Hub id"
STREAMED_ROWS = 256
Pickled = tuple[int, bytes]
"""A number of dicts, and their pickles."""


@dataclass(frozen=True, eq=False)
class GivenRecords(DataFile):
    """They stand in for a file, in which each block takes up `USUAL_BLOCK` bytes."""

    data: Any = None
    """An Arrow table, a `Dataset`, a stream, or a list of `Pickled` blocks."""
    suffix, compression, divisible = ".arrow", "", True

    def __deepcopy__(self, memo: dict[int, Any]) -> "GivenRecords":
        return self  # Each step on a stream copies its shards.

    def refuse_lfs_pointer(self) -> None:
        """They can be none."""

    @property
    def size(self) -> int:
        if isinstance(self.data, datasets.IterableDataset):
            return 0
        return USUAL_BLOCK * (len(self.data) if isinstance(self.data, list) else -(-len(self.data) // self._rows))

    @cached_property
    def _rows(self) -> int:
        """In a block of Arrow data."""
        table = self.data if isinstance(self.data, pa.Table) else self.data.data
        return min(ROWS_PER_BLOCK, USUAL_BLOCK * len(table) // (table.nbytes + 1)) or 1

    @cached_property
    def schema(self) -> pa.Schema | None:
        """There is none for records that are dicts."""
        features = getattr(self.data, "features", None)
        return features.arrow_schema if features else getattr(self.data, "schema", None)

    @cached_property
    def digest(self) -> str:
        hasher = xxhash.xxh3_128(b"" if self.schema is None else self.schema.serialize())
        for _, block in self.blocks(Shard(self)):
            hasher.update(block.serialize() if isinstance(block, pa.RecordBatch) else block[1])
        return hasher.hexdigest()

    def blocks(self, shard: Shard, columns: list[str] | None = None) -> Iterator[tuple[int, Any]]:
        """A shard's blocks, as Arrow or `Pickled`, each after the number of records before it."""
        data = stored_table(self.data) if isinstance(self.data, datasets.Dataset) else self.data
        data = data if columns is None else _selected(data, columns)
        first, end = shard.start // USUAL_BLOCK, shard.end and shard.end // USUAL_BLOCK
        blocks: Iterable[Any]
        if isinstance(data, list):
            done, blocks = sum(count for count, _ in data[:first]), data[first:end]
        elif isinstance(data, datasets.IterableDataset):
            done, blocks = (
                0,
                data.with_format("arrow").iter(STREAMED_ROWS) if self.schema else _pickled(data, self.name),
            )
        else:
            rows, starts = (
                data if isinstance(data, pa.Table) else data.with_format("arrow"),
                range(0, len(data), self._rows),
            )
            done, blocks = first * self._rows, (rows[start : start + self._rows] for start in starts[first:end])
        for block in blocks:
            for part in block.combine_chunks().to_batches() if isinstance(block, pa.Table) else [block]:
                yield done, part
                done += len(part) if isinstance(part, pa.RecordBatch) else part[0]


class GivenReader(Reader):
    def read(self, shard: Shard, keys: Sequence[str]) -> Iterator[Records]:
        given, reading = shard.file, Columnar(shard, keys, "index")
        assert isinstance(given, GivenRecords)
        for done, block in given.blocks(shard, reading.needed_columns(given.schema) if given.schema else None):
            if isinstance(block, pa.RecordBatch):
                reading.done = done
                yield reading.records(block)
            else:
                pickles = io.BytesIO(block[1])
                dicts = [pickle.load(pickles) for _ in range(block[0])]
                yield from_dicts(shard, range(done + 1, done + len(dicts) + 1), dicts, keys, "index")

    def cuts(self, file: DataFile, step: int) -> list[int]:
        step = -(-step // USUAL_BLOCK) * USUAL_BLOCK
        return list(range(step, file.size, step))


def is_hub_name(name: str | None) -> bool:
    """Whether it is an id on the Hub, and so no path of this machine."""
    return bool(name and HUB_ID.fullmatch(name) and not os.path.exists(os.path.expanduser(name)))


def given_splits(records: Any, **hub_options: Any) -> Splits:
    name = "records"
    if isinstance(records, str | os.PathLike):
        if not is_hub_name(name := os.fspath(records)):
            raise ValueError(
                f'records= is {shown(os.fspath(records))}, which is not a Hub id such as "team/reviews". '
                "Name files with data_files=, and a folder with data_dir=."
            )
        records = datasets.load_dataset(name, trust_remote_code=False, **hub_options)

    def given(data: Any, name: str) -> list[DataFile]:
        return [GivenRecords(None, name, name, data=_held(data, name))]

    if not isinstance(records, Mapping):
        return {"train": given(records, name)}
    return {split: given(data, f"{name}[{split}]") for split, data in by_split(records, "records").items()}


def _held(records: Any, name: str) -> Any:
    """What `GivenRecords` keeps. Dicts are copied, so that neither the user nor a `record_fn` changes them later."""
    if isinstance(records, datasets.Dataset) and records.format["type"] == "custom":
        return list(_pickled(records, name))
    if isinstance(records, datasets.Dataset | datasets.IterableDataset | pa.Table):
        return records
    if isinstance(records, pd.DataFrame):
        return _of_frame(records, name)
    if isinstance(records, list | tuple):
        return list(_pickled(records, name))
    if hasattr(records, "__arrow_c_stream__") and not isinstance(records, pd.Series):  # Such as a frame of Polars.
        return pa.table(records)
    raise TypeError(f"records= takes {KINDS}, but {name} is of the type {type(records).__name__}.")


def _of_frame(frame: pd.DataFrame, name: str) -> Any:
    """Arrow would give all dicts of a column the same keys and types, so a frame that holds objects becomes dicts."""
    if any(frame.index.names) and not frame.columns.isin(frame.index.names).any():
        frame = frame.reset_index()
    names, columns = list(map(str, frame.columns)), [column for _, column in frame.items()]
    if len(set(names)) < len(names):
        raise FormatError(f"{name}: two columns have the same name. Rename or remove one of them.")
    with suppress(*MISFITS):
        if all(column.dtype != object or pd.api.types.infer_dtype(column) == "string" for column in columns):
            return pa.table([pa.array(column, from_pandas=True) for column in columns], names)
    values = (column.astype(object).where(column.notna(), None) for column in columns)
    return list(_pickled((dict(zip(names, row, strict=True)) for row in zip(*values, strict=True)), name))


def _selected(data: Any, columns: list[str]) -> Any:
    return data.select(columns) if isinstance(data, pa.Table) else data.select_columns(columns)


class _PlainPickler(pickle.Pickler):
    """Arrays, tensors and NumPy's numbers become Python's own."""

    def reducer_override(self, value: Any) -> Any:
        return (copy.copy, (value.tolist(),)) if hasattr(type(value), "tolist") else NotImplemented


def _pickled(records: Iterable[Any], name: str) -> Iterator[Pickled]:
    pickler, count = _PlainPickler(block := io.BytesIO()), 0
    pickler.fast = True  # Equal records get equal bytes, whichever of their objects are shared.
    for index, record in enumerate(records):
        if not isinstance(record, Mapping):
            raise TypeError(f"records= takes {KINDS}, but {name} holds {shown(record)} at index {index}, and no dict.")
        pickler.dump({str(key): value for key, value in record.items()})
        if (count := count + 1) == ROWS_PER_BLOCK or block.tell() > BLOCK_SIZE:
            yield count, block.getvalue()
            count = block.truncate(block.seek(0))
    yield from [(count, block.getvalue())] if count else []


def refuse_as_files(**arguments: Any) -> None:
    """Each argument must be a path, a list of paths, or a dict of those."""
    for name, value in arguments.items():
        items = list(value.values()) if isinstance(value, Mapping) else [value]
        for item in (item for part in items for item in (part if isinstance(part, list | tuple | set) else [part])):
            if not isinstance(item, str | os.PathLike | Iterator | pd.Series | None):
                raise TypeError(
                    f"{name} takes text, not a {type(item).__name__}. To load data that is in memory, name its format "
                    'and pass it as records=, as in load_dataset("sentence", records=frame).'
                )
