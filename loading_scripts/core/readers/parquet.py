"""Parquet files, each opened by itself so that folder names add no columns."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import pyarrow as pa
import pyarrow.parquet as pq

from loading_scripts.core.errors import FormatError, printable
from loading_scripts.core.files import BLOCK_SIZE, Place, Shard
from loading_scripts.core.limits import LARGEST_RECORD, TOO_LARGE
from loading_scripts.core.readers.nested import from_dicts
from loading_scripts.core.readers.records import Reader, Records, matches, twice

ROWS_PER_BLOCK = 4096


class ParquetReader(Reader):
    def read(self, shard: Shard, keys: Sequence[str]) -> Iterator[Records]:
        done, where = 0, "in its footer"
        with shard.file.open() as stream:
            try:
                parquet = pq.ParquetFile(stream, buffer_size=BLOCK_SIZE, pre_buffer=False)
                names, where = parquet.schema_arrow.names, "in its first rows"
                for batch in _batches(parquet, _columns(names, keys, shard), shard):
                    numbers = range(done + 1, done + len(batch) + 1)
                    for index in range(len(batch)) if batch.nbytes > LARGEST_RECORD else ():
                        _check_size(batch.slice(index, 1).nbytes, Place(shard, numbers[index], "row"))
                    yield replace(from_dicts(shard, numbers, batch.to_pylist(), keys, "row"), names=names)
                    done += len(batch)
                    where = f"after row {done}"
            except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
                raise FormatError(
                    f"{shard.file.name}: the Parquet data is cut or damaged {where} ({printable(str(error))}). "
                    "Copy or download it again."
                ) from None


def _columns(names: list[str], keys: Sequence[str], shard: Shard) -> list[str]:
    wanted: set[str] = set()
    for key in keys:
        found = matches(key, names) or matches(key.partition(".")[0], names)
        if len(found) > 1:
            raise twice(shard.file.name, key)
        wanted.update(names[index] for index in found)
    return sorted(wanted) or names[:1]


def _batches(parquet: pq.ParquetFile, columns: list[str], shard: Shard) -> Iterator[pa.RecordBatch]:
    """Blocks of a few megabytes. The footer tells the mean size of a row before anything is decompressed."""
    first, largest = 1, 1
    for group in map(parquet.metadata.row_group, range(parquet.num_row_groups)):
        chunks = map(group.column, range(group.num_columns))
        size = sum(c.total_uncompressed_size for c in chunks if c.path_in_schema.startswith(tuple(columns)))
        largest = max(largest, size // max(group.num_rows, 1))
        _check_size(largest, Place(shard, first, "row"))
        first += group.num_rows
    rows = max(1, min(ROWS_PER_BLOCK, 4 * BLOCK_SIZE // largest))
    return filter(len, parquet.iter_batches(rows, columns=columns, use_threads=False))


def _check_size(size: int, place: Place) -> None:
    if size > LARGEST_RECORD:
        raise FormatError(f"{place}: the record is {TOO_LARGE}. Divide it.")
