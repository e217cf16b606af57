"""Columns that pass through a load unchanged, and the one type that each gets in all splits."""

import json
import uuid
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from datasets import ClassLabel, Features

from loading_scripts.core.arrays import lists
from loading_scripts.core.counts import Counts
from loading_scripts.fields.field import Field, Rows
from loading_scripts.files.errors import BrokenFile, FormatError, shown
from loading_scripts.files.limits import DEEPEST_KEPT
from loading_scripts.files.readers import Records
from loading_scripts.files.readers.nested import depth_of
from loading_scripts.files.readers.records import MISFITS, missing_column


class KeptField(Field):
    """The survey learns the types. A column whose types disagree is stored as text."""

    def __init__(self, keys: Sequence[str]) -> None:
        self.types: dict[str, pa.DataType] = dict.fromkeys(keys, pa.null())
        self.found: set[str] = set()
        self.mixed: set[str] = set()
        self.classes: dict[str, list[str]] = {}
        """The names of the columns that Parquet files hold as class ids."""
        self.first: tuple[str, list[str]] | None = None
        """The first file's name and columns, for messages."""

    def keys(self, split: str) -> list[str]:
        return list(self.types)

    def wants_survey(self, split: str, *, streaming: bool) -> bool:
        return True

    def survey(self, records: Records) -> None:
        self.first = self.first or (records.shard.file.name, records.names)
        for key in self.types.keys() & records.columns.keys() - self.mixed:
            if self._is_as_stored(records, key):
                continue
            if key in self.found and (key in self.classes) != _is_class(records, key):
                raise BrokenFile(
                    f"{records.shard.file.name}: {shown(key)} is a ClassLabel in some files and not in others, so its "
                    "values may not mean the same. Give it the same type in all files, or leave it out of keep_columns."
                )
            self.found.add(key)
            if _is_class(records, key):
                self.classes[key] = list(dict.fromkeys([*self.classes.get(key, ()), *records.classes[key]]))
            try:
                schemas = [pa.schema([(key, arrow_type)]) for arrow_type in (self.types[key], *_types(records, key))]
                self.types[key] = pa.unify_schemas(schemas, promote_options="permissive")[0].type
            except MISFITS:
                self.types[key] = pa.string()
                self.mixed.add(key)

    def settle(self) -> list[str]:
        """A kept column may be missing from some files, but not from all."""
        for key in self.types:
            if self.first and key not in self.found:
                raise missing_column(self.first[0], key, "keep_columns", self.first[1])
        return [f"The column {shown(key)} mixes types, so it is stored as text." for key in sorted(self.mixed)]

    @property
    def features(self) -> Features:
        named = {key: ClassLabel(names=names) for key, names in self.classes.items()}
        return Features(Features.from_arrow_schema(pa.schema(self.types)) | named)

    def encode(self, records: Records, counts: Counts) -> Rows:
        return Rows({key: self._array(records, key) for key in self.types})

    def _is_as_stored(self, records: Records, key: str) -> bool:
        has_its_type = getattr(records.columns.get(key), "type", None) == self.types[key]
        return has_its_type and key in self.found and key not in self.classes and key not in records.classes

    def _array(self, records: Records, key: str) -> pa.Array:
        column: Any = records.columns.get(key)
        if self._is_as_stored(records, key):
            return column
        if _is_class(records, key):
            ids = {name: rank for rank, name in enumerate(self.classes[key])}
            return pa.array([-1, *map(ids.get, records.classes[key])], pa.int64()).take(pc.add(column, 1))
        if isinstance(column, pa.Array) and key not in self.mixed:
            with suppress(*MISFITS):  # The way through Python names the record that doesn't fit.
                return _storable(column).cast(self.types[key])
        values = records.values(key)
        return records.to_arrow(key, list(map(_as_text, values)) if key in self.mixed else values, self.types[key])


def _is_class(records: Records, key: str) -> bool:
    return key in records.classes and isinstance(records.columns[key], pa.IntegerArray)


def _types(records: Records, key: str) -> list[pa.DataType]:
    column = records.columns[key]
    if isinstance(column, pa.Array):
        too_deep = [0] if _depth(column.type) > DEEPEST_KEPT else []
    elif depth_of(column) > DEEPEST_KEPT:
        too_deep = [index for index, value in enumerate(column) if depth_of([value]) > DEEPEST_KEPT]
    else:
        too_deep = []
    if too_deep:
        raise FormatError(
            f"{records.place(too_deep[0])}: {shown(key)} is nested deeper than the limit of {DEEPEST_KEPT} levels. "
            "Store it as a string, or leave it out of keep_columns."
        )
    if isinstance(column, pa.Array):
        return [_storable(column.slice(0, 0)).type]
    # Arrow would read `true` beside `1.5` as 1.0, so each Python type is asked by itself.
    return [pa.array([value for value in column if type(value) is kind]).type for kind in set(map(type, column))]


def _depth(kind: pa.DataType) -> int:
    return max((1 + _depth(kind.field(at).type) for at in range(kind.num_fields)), default=0)


def _storable(column: pa.Array) -> pa.Array:
    """The same values, in types that every release of `datasets` has. A UUID becomes its usual text."""
    kind, nulls = column.type, column.is_null()
    if getattr(kind, "extension_name", None) == "arrow.uuid":
        return pa.array([data and str(uuid.UUID(bytes=data)) for data in column.storage.to_pylist()], pa.string())
    if isinstance(kind, pa.BaseExtensionType):
        return _storable(column.storage)
    if pa.types.is_dictionary(kind):
        return _storable(column.dictionary_decode())
    if pa.types.is_struct(kind):
        return pa.StructArray.from_arrays(list(map(_storable, column.flatten())), [f.name for f in kind], mask=nulls)
    if pa.types.is_map(kind):
        return _storable(column.cast(pa.list_(kind.field(0).type)))
    if kind.num_fields:
        lengths = pc.list_value_length(column).fill_null(0).to_numpy()
        return lists(_storable(column.flatten()), lengths, nulls)
    if pa.types.is_fixed_size_binary(kind) or pa.types.is_large_binary(kind):
        return column.cast(pa.binary())
    return column.cast(pa.string()) if pa.types.is_large_string(kind) else column


def _as_text(value: Any) -> str | None:
    return value if value is None or isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)
