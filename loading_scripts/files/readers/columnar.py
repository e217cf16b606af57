"""Arrow's record batches as `Records`, for Parquet, Feather and Arrow files. Values stay in Arrow."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from loading_scripts.core.arrays import IGNORE
from loading_scripts.files.data_files import Place, Shard
from loading_scripts.files.errors import FormatError, printable, shown
from loading_scripts.files.limits import LARGEST_RECORD, TOO_LARGE
from loading_scripts.files.readers.arrow_json import json_parser
from loading_scripts.files.readers.json_values import syntax_error
from loading_scripts.files.readers.records import Reader, Records, among, matches, twice

ROWS_PER_BLOCK, USUAL_BLOCK = 16_384, 4 << 20


class Columnar:
    """One pass over a file. Tell it the `schema`, and then give it each batch."""

    def __init__(self, shard: Shard, keys: Sequence[str], unit: str = "row") -> None:
        self.shard, self.keys, self.unit, self.done, self.where = shard, keys, unit, 0, "in its footer"

    @contextmanager
    def explaining_damage(self, kind: str) -> Iterator[None]:
        try:
            yield
        except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
            raise FormatError(
                f"{self.shard.file.name}: the {kind} data is truncated or damaged {self.where} "
                f"({printable(str(error))}). "
                "Copy or download it again."
            ) from None

    def needed_columns(self, schema: pa.Schema) -> list[str]:
        self.names, self.where = schema.names, "in its first rows"
        fields, plain = list(schema), {name for name, count in Counter(self.names).items() if count == 1}
        paths = {key: [key] if key in plain else _path(fields, key, self.shard) for key in among(self.keys, self.names)}
        self.paths = {key: path for key, path in paths.items() if path}
        self.classes = {key: names for key, path in self.paths.items() if (names := _class_names(schema, path))}
        return sorted({path[0] for path in self.paths.values()}) or schema.names[:1]

    def records(self, batch: pa.RecordBatch) -> Records:
        numbers = range(self.done + 1, self.done + len(batch) + 1)
        for index in range(len(batch)) if batch.nbytes > LARGEST_RECORD else ():
            check_size(batch.slice(index, 1).nbytes, Place(self.shard, numbers[index], self.unit))
        try:
            values = {key: _column(batch, path) for key, path in self.paths.items()}
        except (json.JSONDecodeError, RecursionError) as error:
            raise syntax_error(f"{self.shard.file.name}, {self.where}", error, "Write the file again.") from None
        self.done, self.where = numbers[-1], f"after row {numbers[-1]}"
        return _checked(Records(self.shard, numbers, values, self.names, self.unit, classes=self.classes))


class ArrowReader(Reader):
    """Feather, which is Arrow's file format, and Arrow's stream format, which `datasets` saves."""

    def read(self, shard: Shard, keys: Sequence[str]) -> Iterator[Records]:
        reading, is_file = Columnar(shard, keys), shard.file.start().startswith(b"ARROW1")
        with shard.file.open(seekable=True) as stream, reading.explaining_damage("Arrow"):
            source = pa.ipc.open_file(stream) if is_file else pa.ipc.open_stream(stream)
            columns = reading.needed_columns(source.schema)
            for whole in map(source.get_batch, range(source.num_record_batches)) if is_file else source:
                (batch := whole.select(columns)).validate(full=True)
                rows = min(ROWS_PER_BLOCK, USUAL_BLOCK * len(batch) // (batch.nbytes + 1)) or 1
                yield from (reading.records(batch.slice(start, rows)) for start in range(0, len(batch), rows))


def check_size(size: int, place: Place) -> None:
    if size > LARGEST_RECORD:
        raise FormatError(f"{place}: the record is {TOO_LARGE}. Divide it.")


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


def _column(batch: pa.RecordBatch, path: list[str]) -> pa.Array | list[Any]:
    column, field = batch.column(path[0]), batch.schema.field(path[0])
    for name in path[1:]:
        column, field = pc.struct_field(column, [column.type.get_field_index(name)]), field.type.field(name)
    if parse := json_parser(field):
        return list(map(parse, column.to_pylist()))
    return column.dictionary_decode() if pa.types.is_dictionary(column.type) else column


def _class_names(schema: pa.Schema, path: list[str]) -> list[str]:
    """If `datasets` wrote the column as a `ClassLabel`, the names that its numbers stand for."""
    with suppress(KeyError, TypeError, ValueError):
        feature, field = json.loads(schema.metadata[b"huggingface"])["info"]["features"], schema
        for name in path:
            feature, field = feature[name], field.field(name).type
        if "feature" in feature and hasattr(field, "value_type"):
            feature, field = feature["feature"], field.value_type
        # pyarrow keeps the metadata of a column that someone has since replaced with words.
        if feature["_type"] == "ClassLabel" and pa.types.is_integer(field):
            return list(map(str, feature["names"]))
    return []


def _checked(records: Records) -> Records:
    for key, names in records.classes.items():
        ids: Any = records.columns[key]
        owners = pc.list_parent_indices(ids) if hasattr(ids, "value_lengths") else None
        ids = ids if owners is None else pc.list_flatten(ids)
        is_odd = pc.less(ids, -1) if owners is None else pc.and_(pc.less(ids, -1), pc.not_equal(ids, IGNORE))
        if (index := pc.index(pc.or_(is_odd, pc.greater_equal(ids, len(names))), True).as_py()) >= 0:
            place = records.place(index if owners is None else owners[index].as_py())
            raise FormatError(
                f"{place}: {shown(key)} is {ids[index]}, but the file names only {len(names)} classes. "
                "Write it again with the right ClassLabel."
            )
    return records
