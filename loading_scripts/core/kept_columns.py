"""Columns that pass through a load unchanged, and the one type that each gets in all splits."""

import json
from collections.abc import Sequence
from typing import Any

import pyarrow as pa
from datasets import Features

from loading_scripts.core.errors import FormatError, shown
from loading_scripts.core.limits import DEEPEST_KEPT
from loading_scripts.core.readers import Records
from loading_scripts.core.readers.nested import depth_of
from loading_scripts.core.readers.records import MISFITS, missing_column


class KeptColumns:
    """`add` every block of records to learn the types. A column whose types disagree is stored as text."""

    def __init__(self, keys: Sequence[str]) -> None:
        self.types: dict[str, pa.DataType] = dict.fromkeys(keys, pa.null())
        self.found: set[str] = set()
        self.mixed: set[str] = set()
        self.first: tuple[str, list[str]] | None = None
        """The first file's name and columns, for messages."""

    def add(self, records: Records) -> None:
        self.first = self.first or (records.shard.file.name, records.names)
        for key in self.types.keys() & records.columns.keys() - self.mixed:
            self.found.add(key)
            values = records.values(key)
            if depth_of(values) > DEEPEST_KEPT:
                index = next(index for index, value in enumerate(values) if depth_of([value]) > DEEPEST_KEPT)
                raise FormatError(
                    f"{records.place(index)}: {shown(key)} is nested deeper than the limit of {DEEPEST_KEPT} levels. "
                    "Store it as a string, or leave it out of keep_columns."
                )
            try:
                # Arrow would read `true` beside `1.5` as 1.0, so each Python type is asked by itself.
                groups = [[value for value in values if type(value) is kind] for kind in set(map(type, values))]
                types = [self.types[key], *(pa.array(group).type for group in groups)]
                schemas = [pa.schema([(key, arrow_type)]) for arrow_type in types]
                self.types[key] = pa.unify_schemas(schemas, promote_options="permissive")[0].type
            except MISFITS:
                self.types[key] = pa.string()
                self.mixed.add(key)

    def check_found(self) -> None:
        """A kept column may be missing from some files, but not from all."""
        for key in self.types:
            if self.first and key not in self.found:
                raise missing_column(self.first[0], key, "keep_columns", self.first[1])

    @property
    def features(self) -> Features:
        return Features.from_arrow_schema(pa.schema(self.types))

    @property
    def notes(self) -> list[str]:
        return [f"The column {shown(key)} mixes types, so it is stored as text." for key in sorted(self.mixed)]

    def arrays(self, records: Records) -> dict[str, pa.Array]:
        return {key: self._array(records, key) for key in self.types}

    def _array(self, records: Records, key: str) -> pa.Array:
        values = records.values(key)
        return records.to_arrow(key, list(map(_as_text, values)) if key in self.mixed else values, self.types[key])


def _as_text(value: Any) -> str | None:
    return value if value is None or isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)
