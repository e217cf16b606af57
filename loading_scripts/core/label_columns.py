"""The `label` column of a load: from one column of the files, or as a float vector from several."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
from datasets import ClassLabel, Value
from datasets import Sequence as ListOf

from loading_scripts.core.arrays import lists
from loading_scripts.core.errors import FormatError, shown
from loading_scripts.core.files import DataFile, Place
from loading_scripts.core.label_scan import LabelScan
from loading_scripts.core.labels import LabelMap, LabelRules
from loading_scripts.core.readers import Records
from loading_scripts.core.readers.records import missing_column


class LabelColumns:
    """`add` every block of records, `decide`, then `encode`. `vector_size` is the number of columns, if several."""

    def __init__(self, rules: LabelRules, vector_size: int | None = None) -> None:
        self.is_vector = vector_size is not None
        self._scans = [LabelScan(rules) for _ in range(vector_size or 1)]
        self._maps: list[LabelMap] = []
        self._unseen: dict[DataFile, tuple[list[str], list[str]]] = {}
        """For each training file, the label columns that none of its records has had, and those that it has."""

    def add(self, records: Records, keys: Sequence[str], share: Sequence[bool] | None = None) -> None:
        for scan, key in zip(self._scans, keys, strict=True):
            scan.add(records, key, share)
        if records.shard.split == "train":
            unseen, names = self._unseen.get(records.shard.file, (keys, records.names))
            self._unseen[records.shard.file] = [key for key in unseen if key not in records.columns], names

    def has_label(self, split: str) -> bool:
        return all(scan.has_label(split) for scan in self._scans)

    def decide(self, *, complete: bool) -> list[str]:
        """Settle the mapping, and return notes for the report. `complete` says that all records were added."""
        for file, (unseen, names) in self._unseen.items():
            for key in unseen:
                raise missing_column(file.name, key, "non_binary_cols" if self.is_vector else "label_key", names)
        self._maps = [scan.decide() for scan in self._scans]
        scan, self._scans = self._scans[0], []
        return scan.notes + (scan.unseen_in_training(self._maps[0]) if complete else [])

    @property
    def feature(self) -> ClassLabel | Value | ListOf:
        return ListOf(Value("float32")) if self.is_vector else self._maps[0].feature

    def is_unlabelled(self, split: str) -> bool:
        return all(split in mapping.unlabelled_splits for mapping in self._maps)

    def drops_nulls(self, split: str) -> bool:
        return self._maps[0].drops_nulls(split)

    def encode(self, records: Records, keys: Sequence[str]) -> pa.Array:
        self._refuse_swallowed(records, keys)
        columns = [mapping.encode(records, key) for mapping, key in zip(self._maps, keys, strict=True)]
        if not self.is_vector:
            return columns[0]
        matrix = np.stack([column.to_numpy(zero_copy_only=False) for column in columns], axis=1)
        nulls = np.isnan(matrix)
        empty = nulls.all(axis=1)
        for row, column in np.argwhere(nulls & ~empty[:, None])[:1]:
            raise FormatError(
                f"{records.place(row)}: {shown(keys[column])} has no value, but other label columns do. "
                "Fill in all of a record's labels, or none."
            )
        return lists(matrix[~empty].ravel(), ~empty * len(keys), pa.array(empty))

    def _refuse_swallowed(self, records: Records, keys: Sequence[str]) -> None:
        for line, columns in records.signs.swallowed.items():
            pairs = zip(self._maps, keys, strict=True)
            if all(key in columns and mapping.knows_all(columns[key], records.decimal_comma) for mapping, key in pairs):
                raise FormatError(
                    f"{Place(records.shard, line)}: a quote opens here and swallows {len(columns[keys[0]])} lines, "
                    'each of which is a whole row with a known label. If quotes are plain text, pass quoting="none". '
                    'If this is one text with line breaks, pass quoting="csv".'
                )
