"""The `label` column of a load: from one column of the files, or as a float vector from several."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from datasets import Sequence as ListOf
from datasets import Value

from loading_scripts.core.arrays import lists
from loading_scripts.core.config import FileConfig, option
from loading_scripts.core.counts import Counts
from loading_scripts.fields.field import Field, Rows
from loading_scripts.fields.labels.scan import LabelScan
from loading_scripts.fields.labels.values import LabelMap, LabelRules
from loading_scripts.files.data_files import DataFile, Place
from loading_scripts.files.errors import FormatError, shown
from loading_scripts.files.readers import Records
from loading_scripts.files.readers.records import missing_column


@dataclass
class LabelConfig(FileConfig):
    label_key: str | None = option("label", "The column that holds the label, or `None` to load no labels.")
    label_names: list[Any] | None = option(None, "All labels as the files write them, in the order of their ids.")
    label_type: str | None = option(None, '`"class"` or `"float"`. By default the labels decide.')
    missing_label: list[Any] | str | float | None = option(None, 'A value that means "no label", or several.')
    unlabelled: str = option(
        "error", 'What to do with a missing label in train or in a float split: `"error"`, `"drop"` or `"keep"`.'
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.label_names is not None and not isinstance(self.label_names, str | set):
            self.label_names = list(self.label_names)
        self.label_rules.check()

    @property
    def label_rules(self) -> LabelRules:
        return LabelRules(self.label_names, self.label_type, self.missing_label, self.unlabelled)

    def label_fields(self) -> list[Field]:
        return [LabelField(self.label_rules, self.label_key)] if self.label_key else []


class LabelField(Field):
    """A list of keys gives a vector. `eval_key` stands in for the key in the files of validation and test."""

    def __init__(self, rules: LabelRules, key: str | list[str], eval_key: str | None = None) -> None:
        self.rules, self.is_vector, self._eval_key = rules, isinstance(key, list), eval_key
        self._keys = key if isinstance(key, list) else [key]
        self._scans = [LabelScan(rules) for _ in self._keys]
        self._maps: list[LabelMap] = []
        self._only_glances = False
        self._unseen: dict[DataFile, tuple[list[str], list[str]]] = {}
        """For each training file, the label columns that none of its records has had, and those that it has."""

    def keys(self, split: str) -> list[str]:
        return [self._eval_key] if self._eval_key and split != "train" else self._keys

    def wants_survey(self, split: str, *, streaming: bool) -> bool:
        """If the classes are named, a stream needs to know only whether a split has labels."""
        self._only_glances = streaming and bool(self.rules.names)
        return not (self._only_glances and all(scan.has_label(split) for scan in self._scans))

    def survey(self, records: Records) -> None:
        keys = self.keys(records.shard.split)
        for scan, key in zip(self._scans, keys, strict=True):
            scan.add(records, key)
        if records.shard.split == "train":
            unseen, names = self._unseen.get(records.shard.file, (keys, records.names))
            self._unseen[records.shard.file] = [key for key in unseen if key not in records.columns], names

    def settle(self) -> list[str]:
        for file, (unseen, names) in self._unseen.items():
            for key in unseen:
                raise missing_column(file.name, key, "non_binary_cols" if self.is_vector else "label_key", names)
        self._maps = [scan.decide() for scan in self._scans]
        scan, self._scans = self._scans[0], [LabelScan(self.rules) for _ in self._keys]
        return scan.notes + ([] if self._only_glances else scan.unseen_in_training(self._maps[0]))

    @property
    def features(self) -> Mapping[str, Any]:
        if not self._maps:
            return {}
        return {"label": ListOf(Value("float32")) if self.is_vector else self._maps[0].feature}

    def absent_columns(self, split: str) -> list[str]:
        return ["label"] if all(split in mapping.unlabelled_splits for mapping in self._maps) else []

    def encode(self, records: Records, counts: Counts) -> Rows:
        keys, first = self.keys(records.shard.split), self._maps[0]
        self._refuse_swallowed(records, keys)
        columns = [mapping.encode(records, key) for mapping, key in zip(self._maps, keys, strict=True)]
        labels = _vectors(columns, records, keys) if self.is_vector else columns[0]
        if first.classes:
            ids, numbers = np.unique(labels.drop_null(), return_counts=True)
            counts.classes.update({str(first.classes[at]): n for at, n in zip(ids, numbers.tolist(), strict=True)})
        if not (labels.null_count and first.drops_nulls(records.shard.split)):
            return Rows({"label": labels})
        counts.losses["dropped for having no label"] += labels.null_count
        return Rows({"label": labels.drop_null()}, np.flatnonzero(labels.is_valid()))

    def _refuse_swallowed(self, records: Records, keys: Sequence[str]) -> None:
        for line, columns in records.signs.swallowed.items():
            pairs = zip(self._maps, keys, strict=True)
            if all(key in columns and mapping.knows_all(columns[key], records.decimal_comma) for mapping, key in pairs):
                raise FormatError(
                    f"{Place(records.shard, line)}: a quote opens here and swallows {len(columns[keys[0]])} lines, "
                    'each of which is a whole row with a known label. If quotes are plain text, pass quoting="none". '
                    'If this is one text with line breaks, pass quoting="csv".'
                )


def _vectors(columns: list[pa.Array], records: Records, keys: Sequence[str]) -> pa.Array:
    matrix = np.stack([column.to_numpy(zero_copy_only=False) for column in columns], axis=1)
    nulls = np.isnan(matrix)
    empty = nulls.all(axis=1)
    for row, column in np.argwhere(nulls & ~empty[:, None])[:1]:
        raise FormatError(
            f"{records.place(row)}: {shown(keys[column])} has no value, but other label columns do. "
            "Fill in all of a record's labels, or none."
        )
    return lists(matrix[~empty].ravel(), ~empty * len(keys), pa.array(empty))
