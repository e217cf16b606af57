"""The columns that options name beside the fields' own: the parts of a joined text, and the group."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from loading_scripts.core.arrays import is_blank
from loading_scripts.core.config import JoinedKey
from loading_scripts.core.counts import Counts
from loading_scripts.fields.field import Field, Rows
from loading_scripts.files.readers import Records
from loading_scripts.files.readers.records import missing_column


class FurtherKeys(Field):
    """It stores nothing. A record may lack any of these columns, but some record of the load must have each."""

    def __init__(self, fields: list[Field], group_key: str | None) -> None:
        self.fields, self.group_key = fields, group_key
        self.found: set[str] = set()
        self.sought: dict[str, tuple[str, list[str]]] = {}
        """For each key, the first file that was searched for it, and that file's columns."""

    def _joined_keys(self, split: str) -> list[JoinedKey]:
        return [key for field in self.fields for key in field.keys(split) if isinstance(key, JoinedKey)]

    def keys(self, split: str) -> list[str]:
        return [part for key in self._joined_keys(split) for part in key.parts] + [*filter(None, [self.group_key])]

    @property
    def features(self) -> Mapping[str, Any]:
        return {}

    def wants_survey(self, split: str, *, streaming: bool) -> bool:
        return not self.found.issuperset(self.keys(split))

    def survey(self, records: Records) -> None:
        self.found.update(records.columns)
        for key in self.keys(records.shard.split):
            self.sought.setdefault(key, (records.shard.file.name, records.names))

    def settle(self) -> list[str]:
        for key, (file, names) in ((key, place) for key, place in self.sought.items() if key not in self.found):
            raise missing_column(file, key, "group_key" if key == self.group_key else None, names)
        return []

    def prepared(self, records: Records) -> Records:
        joined = {str(key): _joined(records, key) for key in self._joined_keys(records.shard.split)}
        return replace(records, columns={**records.columns, **joined}) if joined else records

    def encode(self, records: Records, counts: Counts) -> Rows:
        return Rows({})


def _joined(records: Records, key: JoinedKey) -> pa.StringArray:
    """The texts with a blank line between them. Blank and null ones are skipped."""
    if records.columns.keys().isdisjoint(key.parts):
        raise missing_column(records.place(0), key.parts[0], None, records.names)
    whole = pa.repeat("", len(records))
    for part in (part for part in key.parts if part in records.columns):
        texts = records.texts(part, null="")
        separators = pc.if_else(pc.equal(whole, ""), "", "\n\n")
        whole = pc.if_else(is_blank(texts), whole, pc.binary_join_element_wise(whole, texts, separators))
    return whole
