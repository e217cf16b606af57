"""Parquet files, each opened by itself so that folder names add no columns."""

from collections.abc import Iterator, Sequence
from typing import IO, Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from loading_scripts.core.arrays import batched
from loading_scripts.files.data_files import BLOCK_SIZE, Place, Shard
from loading_scripts.files.readers.columnar import ROWS_PER_BLOCK, USUAL_BLOCK, Columnar, check_size
from loading_scripts.files.readers.records import Reader, Records

LARGEST_BLOCK = 16 << 20


class RowGroup(NamedTuple):
    number: int
    rows: int
    most_rows: int
    """For one block."""


class ParquetReader(Reader):
    def read(self, shard: Shard, keys: Sequence[str]) -> Iterator[Records]:
        reading = Columnar(shard, keys)
        with shard.file.open(seekable=True) as stream, reading.explaining_damage("Parquet"):
            parquet = _opened(stream)
            for batch in _batches(stream, parquet, reading.needed_columns(parquet.schema_arrow), shard):
                batch.validate(full=True)
                yield reading.records(batch)


def _opened(stream: IO[bytes], **options: Any) -> pq.ParquetFile:
    return pq.ParquetFile(stream, buffer_size=BLOCK_SIZE, pre_buffer=False, page_checksum_verification=True, **options)


def _batches(stream: IO[bytes], parquet: pq.ParquetFile, columns: list[str], shard: Shard) -> Iterator[pa.RecordBatch]:
    """Small row groups are read together, as each block has a fixed cost."""
    # pyarrow 17 cannot read a dictionary inside a list or a struct from two groups at once.
    apart = any(field.type.num_fields and "dictionary<" in str(field.type) for field in parquet.schema_arrow)
    limits = _block_rows(stream, parquet, columns, shard)
    for groups in batched(limits, lambda group: group.rows / group.most_rows, 0 if apart else 0.5):
        rows, numbers = min(group.most_rows for group in groups), [group.number for group in groups]
        yield from filter(len, parquet.iter_batches(rows, numbers, columns, use_threads=False))


def _block_rows(stream: IO[bytes], parquet: pq.ParquetFile, columns: list[str], shard: Shard) -> Iterator[RowGroup]:
    """Blocks take a few megabytes. The footer tells the mean size of a row before anything is decompressed."""
    first = 1
    for number in range(parquet.num_row_groups):
        group = parquet.metadata.row_group(number)
        chunks = [c for c in map(group.column, range(group.num_columns)) if c.path_in_schema.startswith(tuple(columns))]
        mean = sum(chunk.total_uncompressed_size for chunk in chunks) // max(group.num_rows, 1)
        check_size(mean, Place(shard, first, "row"))
        repeated = sum(_longest_entry(stream, parquet, number, chunk) * chunk.num_values for chunk in chunks)
        rows = min(ROWS_PER_BLOCK, USUAL_BLOCK // (mean + 1), LARGEST_BLOCK * group.num_rows // (repeated + 1))
        yield RowGroup(number, group.num_rows, max(rows, 1))
        first += group.num_rows


def _longest_entry(stream: IO[bytes], parquet: pq.ParquetFile, group: int, chunk: pq.ColumnChunkMetaData) -> int:
    """Of a column's dictionary, which the footer counts once however many rows repeat it."""
    if chunk.physical_type != "BYTE_ARRAY" or not chunk.has_dictionary_page:
        return 0
    if chunk.total_uncompressed_size * chunk.num_values <= LARGEST_BLOCK:
        return 0
    path = [chunk.path_in_schema]
    undecoded = _opened(stream, metadata=parquet.metadata, read_dictionary=path)
    for batch in undecoded.iter_batches(256, [group], path, use_threads=False):
        values = batch.column(0)
        while values.type.num_fields:
            values = values.field(0) if pa.types.is_struct(values.type) else values.values
        if not pa.types.is_dictionary(values.type):
            break
        if len(values.dictionary):
            return pc.max(pc.binary_length(values.dictionary)).as_py()
    return 0
