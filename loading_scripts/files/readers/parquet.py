"""Parquet files, each opened by itself so that folder names add no columns. Values stay in Arrow."""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import IO, Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from loading_scripts.files.data_files import BLOCK_SIZE, Place, Shard
from loading_scripts.files.errors import FormatError, printable, shown
from loading_scripts.files.limits import LARGEST_RECORD, TOO_LARGE
from loading_scripts.files.readers.records import Reader, Records, matches, twice

ROWS_PER_BLOCK = 4096
USUAL_BLOCK, LARGEST_BLOCK = 4 << 20, 16 << 20


class ParquetReader(Reader):
    def read(self, shard: Shard, keys: Sequence[str]) -> Iterator[Records]:
        done, where = 0, "in its footer"
        with shard.file.open(seekable=True) as stream:
            try:
                parquet = _opened(stream)
                schema, where = parquet.schema_arrow, "in its first rows"
                paths = {key: path for key in keys if (path := _path(list(schema), key, shard))}
                classes = {key: names for key, path in paths.items() if (names := _class_names(schema, path))}
                columns = sorted({path[0] for path in paths.values()}) or schema.names[:1]
                for batch in _batches(stream, parquet, columns, shard):
                    numbers = range(done + 1, done + len(batch) + 1)
                    for index in range(len(batch)) if batch.nbytes > LARGEST_RECORD else ():
                        _check_size(batch.slice(index, 1).nbytes, Place(shard, numbers[index], "row"))
                    batch.validate(full=True)
                    values = {key: _column(batch, path) for key, path in paths.items()}
                    yield _checked(Records(shard, numbers, values, schema.names, "row", classes=classes))
                    done += len(batch)
                    where = f"after row {done}"
            except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
                raise FormatError(
                    f"{shard.file.name}: the Parquet data is cut or damaged {where} ({printable(str(error))}). "
                    "Copy or download it again."
                ) from None


def _opened(stream: IO[bytes], **options: Any) -> pq.ParquetFile:
    return pq.ParquetFile(stream, buffer_size=BLOCK_SIZE, pre_buffer=False, page_checksum_verification=True, **options)


def _path(fields: list[pa.Field], key: str, shard: Shard) -> list[str]:
    """The names that lead to a key, which may be dotted. There are none if the file lacks it."""
    names = [field.name for field in fields]
    outer, _, inner = (key, "", "") if matches(key, names) else key.partition(".")
    if len(found := matches(outer, names)) > 1:
        raise twice(shard.file.name, key)
    if not found or not inner:
        return [names[at] for at in found]
    field = fields[found[0]]
    rest = _path(list(field.type), inner, shard) if pa.types.is_struct(field.type) else []
    return [field.name, *rest] if rest else []


def _column(batch: pa.RecordBatch, path: list[str]) -> pa.Array:
    column = batch.column(path[0])
    for name in path[1:]:
        column = pc.struct_field(column, [column.type.get_field_index(name)])
    return column.dictionary_decode() if pa.types.is_dictionary(column.type) else column


def _class_names(schema: pa.Schema, path: list[str]) -> list[str]:
    """If `datasets` wrote the column as a `ClassLabel`, the names that its numbers stand for."""
    with suppress(KeyError, TypeError, ValueError):
        feature, field = json.loads(schema.metadata[b"huggingface"])["info"]["features"], schema
        for name in path:
            feature, field = feature[name], field.field(name).type
        # pyarrow keeps the metadata of a column that someone has since replaced with words.
        if feature["_type"] == "ClassLabel" and pa.types.is_integer(field):
            return list(map(str, feature["names"]))
    return []


def _checked(records: Records) -> Records:
    for key, names in records.classes.items():
        ids = records.columns[key]
        if (index := pc.index(pc.or_(pc.less(ids, -1), pc.greater_equal(ids, len(names))), True).as_py()) >= 0:
            raise FormatError(
                f"{records.place(index)}: {shown(key)} is {ids[index]}, but the file names only {len(names)} classes. "
                "Write it again with the right ClassLabel."
            )
    return records


def _batches(stream: IO[bytes], parquet: pq.ParquetFile, columns: list[str], shard: Shard) -> Iterator[pa.RecordBatch]:
    """Blocks of a few megabytes. The footer tells the mean size of a row before anything is decompressed."""
    first = 1
    for number in range(parquet.num_row_groups):
        group = parquet.metadata.row_group(number)
        chunks = [c for c in map(group.column, range(group.num_columns)) if c.path_in_schema.startswith(tuple(columns))]
        mean = sum(chunk.total_uncompressed_size for chunk in chunks) // max(group.num_rows, 1)
        _check_size(mean, Place(shard, first, "row"))
        repeated = sum(_longest_entry(stream, parquet, number, chunk) * chunk.num_values for chunk in chunks)
        rows = min(ROWS_PER_BLOCK, USUAL_BLOCK // (mean + 1), LARGEST_BLOCK * group.num_rows // (repeated + 1))
        yield from filter(len, parquet.iter_batches(max(rows, 1), [number], columns, use_threads=False))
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


def _check_size(size: int, place: Place) -> None:
    if size > LARGEST_RECORD:
        raise FormatError(f"{place}: the record is {TOO_LARGE}. Divide it.")
