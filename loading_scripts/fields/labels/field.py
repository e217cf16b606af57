"""The `label` column of a load: from one column of the files, or as a float vector from several."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
from datasets import Sequence as ListOf
from datasets import Value

from loading_scripts.core.arrays import lists
from loading_scripts.core.config import FileConfig, name_list, option
from loading_scripts.core.counts import Counts
from loading_scripts.fields.field import Field, Rows
from loading_scripts.fields.labels.lists import LabelLists, has_lists
from loading_scripts.fields.labels.scan import LabelScan
from loading_scripts.fields.labels.stray_quotes import StrayQuotes
from loading_scripts.fields.labels.values import LabelMap, LabelRules
from loading_scripts.files.data_files import DataFile
from loading_scripts.files.errors import FormatError, shown
from loading_scripts.files.readers import Records
from loading_scripts.files.readers.records import missing_column
from loading_scripts.tokens.checkpoints import saved_labels

VALUES_PER_BLOCK = 1 << 22


@dataclass
class LabelConfig(FileConfig):
    label_key: list[str] | str | None = option(
        "label", "The column that holds the label, several columns of numbers, or `None` to load no labels."
    )
    label_separator: str | None = option(None, 'What stands between several labels in one cell, such as `","`.')
    label_names: list[Any] | None = option(
        None, "The classes in the order of their ids: as the files write them, or names for the files' ids from 0."
    )
    label_type: str | None = option(None, '`"class"` or `"float"`. By default the labels decide.')
    missing_label: list[Any] | str | float | None = option(None, 'A value that means "no label", or several.')
    unlabelled: str = option(
        "error", 'What to do with a missing label in train or in a float split: `"error"`, `"drop"` or `"keep"`.'
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.label_names is not None and not isinstance(self.label_names, str | set):
            self.label_names = list(self.label_names)
        if self.label_key is not None and not isinstance(self.label_key, str):
            keys = name_list("label_key", self.label_key)
            self.label_key = keys if keys[1:] else next(iter(keys), None)
        if isinstance(self.label_key, list) and (
            self.label_names or self.label_separator or self.label_type == "class"
        ):
            raise ValueError(
                "Several label columns hold numbers, so label_names, label_separator and label_type don't apply."
            )
        self.label_rules.check()

    @property
    def label_rules(self) -> LabelRules:
        options = self.label_names, self.label_type, self.missing_label, self.unlabelled, self.label_separator
        skips_bad = getattr(self, "bad_records", None) == "skip"
        return LabelRules(*options, saved_labels(getattr(self, "tokenizer", None)), skips_bad)

    def label_fields(self) -> list[Field]:
        return [LabelField(self.label_rules, self.label_key)] if self.label_key else []


class LabelField(Field):
    """A list of keys gives a vector. `eval_key` stands in for the key in the files of validation and test."""

    def __init__(
        self, rules: LabelRules, key: str | list[str], eval_key: str | None = None, option: str = "label_key"
    ) -> None:
        self._keys, self._eval_key, self._option = key if isinstance(key, list) else [key], eval_key, option
        self.label_names = key if isinstance(key, list) else None
        self.rules = replace(rules, kind="float") if self.label_names else rules
        self._scans = [LabelScan(self.rules) for _ in self._keys]
        self._lists = LabelLists(self._scans[0]) if rules.separator else None
        self._maps: list[LabelMap] = []
        self._quotes = StrayQuotes()
        self._only_glances = self._is_surveyed = False
        self._unseen: dict[DataFile, tuple[list[str], list[str]]] = {}
        """For each training file, the label columns that none of its records has had, and those that it has."""

    def keys(self, split: str) -> list[str]:
        return [self._eval_key] if self._eval_key and split != "train" else self._keys

    def key_contents(self) -> object:
        return self.rules.saved_names

    def wants_survey(self, split: str, *, streaming: bool) -> bool:
        """If the classes are named, a stream needs to know only whether a split has labels."""
        self._only_glances = streaming and bool(self.rules.names) and not self._lists
        return not (self._only_glances and all(scan.has_label(split) for scan in self._scans))

    def survey(self, records: Records) -> None:
        keys, self._is_surveyed = self.keys(records.shard.split), True
        if not self._lists and self._option == "label_key" and not keys[1:] and has_lists(records, keys[0]):
            self._lists = LabelLists(self._scans[0], {1} if self._scans[0].ends else set())
        for scan, key in zip(self._scans, keys, strict=True):
            (self._lists or scan).add(records, key)
        self._quotes.add(records, keys)
        if records.shard.split == "train":
            unseen, names = self._unseen.get(records.shard.file, (keys, records.names))
            self._unseen[records.shard.file] = [key for key in unseen if key not in records.columns], names

    def settle(self) -> list[str]:
        for file, (unseen, names) in self._unseen.items():
            for key in unseen:
                raise missing_column(file.name, key, self._option, names)
        if not self._is_surveyed:  # There are no rows, and a later error says that.
            self._lists = None
        self._maps = [(self._lists or scan).decide() for scan in self._scans]
        self._quotes.refuse(self._maps)
        if self._lists:
            self.label_names = list(
                map(str, self._maps[0].classes or self.rules.names or range(self._lists.width or 0))
            )
            self.most_records = VALUES_PER_BLOCK // len(self.label_names) + 1
        self._names = np.array(list(map(str, self.label_names or self._maps[0].classes or ())), object)
        notes = self._scans[0].notes + ([] if self._only_glances else self._scans[0].unseen_in_training(self._maps[0]))
        for scan in self._scans:
            scan.forget()
        return notes

    @property
    def features(self) -> Mapping[str, Any]:
        if not self._maps:
            return {}
        return {"label": ListOf(Value("float32")) if self.label_names else self._maps[0].feature}

    def is_unlabelled(self, split: str) -> bool:
        return all(split in mapping.unlabelled_splits for mapping in self._maps)

    def encode(self, records: Records, counts: Counts) -> Rows:
        keys, first = self.keys(records.shard.split), self._maps[0]
        if self._only_glances:  # The survey has not seen this block.
            self._quotes.add(records, keys)
            self._quotes.refuse(self._maps)
        if self._lists:
            labels = self._lists.encode(records, keys[0], first)
        else:
            columns = [mapping.encode(records, key) for mapping, key in zip(self._maps, keys, strict=True)]
            labels = _vectors(columns, records, keys) if self.label_names else columns[0]
        if len(names := self._names):
            values = (labels.flatten() if self.label_names else labels.drop_null()).to_numpy()
            numbers = np.count_nonzero(values.reshape(-1, len(names)), 0) if self.label_names else np.bincount(values)
            found = np.flatnonzero(numbers)
            counts.classes.update(dict(zip(names[found].tolist(), numbers[found].tolist(), strict=True)))
        if not (labels.null_count and first.drops_nulls(records.shard.split)):
            return Rows({"label": labels})
        counts.losses["dropped for having no label"] += labels.null_count
        return Rows({"label": labels.drop_null()}, np.flatnonzero(labels.is_valid()))

    def strata(self, records: Records) -> tuple[np.ndarray, np.ndarray] | None:
        if not (self.label_names or self._maps[0].classes):
            return None
        columns, kept = self.encode(records, Counts())
        labels, owners = (
            columns["label"].drop_null(),
            np.flatnonzero(columns["label"].is_valid()) if kept is None else kept,
        )
        if not self.label_names:
            return owners, labels.to_numpy()
        rows, ids = labels.flatten().to_numpy().reshape(-1, len(self.label_names)).nonzero()
        return owners[rows], ids


def _vectors(columns: list[pa.Array], records: Records, keys: Sequence[str]) -> pa.Array:
    matrix = np.stack([column.to_numpy(zero_copy_only=False) for column in columns], axis=1)
    nulls = np.isnan(matrix)
    empty = nulls.all(axis=1)
    for row, column in np.argwhere(nulls & ~empty[:, None])[:1].tolist():
        raise FormatError(
            f"{records.place(row)}: {shown(keys[column])} has no value, but other label columns do. "
            "Fill in all of a record's labels, or none."
        )
    return lists(matrix[~empty].ravel(), ~empty * len(keys), pa.array(empty))
