"""The tags of words. They are labels, one for each word, and get their ids by the same rules."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from loading_scripts.core.arrays import IGNORE
from loading_scripts.core.counts import Counts
from loading_scripts.fields.labels.scan import LabelScan
from loading_scripts.fields.labels.values import LabelMap, LabelRules
from loading_scripts.files.errors import FormatError
from loading_scripts.files.limits import MOST_LISTED_CLASSES
from loading_scripts.files.readers import Records


class TagSet:
    """`add` every block of records, `decide`, then `encode`."""

    def __init__(self, key: str, rules: LabelRules) -> None:
        missing = rules.missing if isinstance(rules.missing, list | tuple | set) else [rules.missing]
        self.key = key
        self.scan = LabelScan(
            replace(rules, kind="class", missing=[IGNORE, *missing], unlabelled="keep", of_words=True)
        )
        self.mapping = LabelMap(self.scan.rules, [])

    def add(self, records: Records) -> None:
        if (tags := self._written(records)) is not None and (items := self._items(records, tags)):
            self.scan.add(items, self.key)

    def decide(self) -> tuple[list[str], list[str]]:
        """The names of the tags, and notes for the report."""
        self.mapping = self.scan.decide(in_lists=True)
        if len(names := list(map(str, self.mapping.classes or ()))) > MOST_LISTED_CLASSES:
            raise FormatError(
                f"There are {len(names):,} different tags, and the limit is {MOST_LISTED_CLASSES:,}. "
                "Check tags_key= or tag_column=."
            )
        notes = self.scan.notes + self.scan.unseen_in_training(self.mapping)
        self.scan.forget()
        return names, notes

    def encode(self, records: Records, sizes: np.ndarray, counts: Counts) -> np.ndarray:
        """Each word's id. `sizes` are the numbers of words in the records."""
        if (tags := self._written(records)) is None:
            return np.full(sizes.sum(), IGNORE)
        for index in np.flatnonzero(tags.value_lengths().to_numpy() != sizes).tolist():
            raise FormatError(
                f"{records.place(index)}: there are {sizes[index]} words and {len(tags[index])} tags. "
                "Give each word one."
            )
        ids = self.mapping.encode(self._items(records, tags), self.key)
        if records.shard.split not in self.mapping.unlabelled_splits:
            counts.losses["words without a tag"] += ids.null_count
        numbers = np.bincount(ids.drop_null().to_numpy()).tolist()
        counts.classes.update(dict(zip(map(str, self.mapping.classes or ()), numbers, strict=False)))
        return ids.fill_null(IGNORE).to_numpy()

    def _items(self, records: Records, tags: pa.ListArray) -> Records:
        """A record for each word."""
        numbers = np.asarray(records.numbers)[pc.list_parent_indices(tags).to_numpy()]
        return replace(records, numbers=numbers, columns={self.key: tags.flatten()})

    def _written(self, records: Records) -> pa.ListArray | None:
        """There are none in a file of validation or test that has only words."""
        if self.key not in records.columns and records.shard.split != "train":
            return None
        item_type = pa.int64() if self.key in records.classes else pa.string()
        return records.lists(self.key, "tags_key", item_type, takes_numbers=True)
