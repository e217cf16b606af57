"""The tags of words, and their one mapping in all splits. Unlike a text's label, any sign may be a tag."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from loading_scripts.core.counts import Counts
from loading_scripts.files.errors import FormatError, listed, shown
from loading_scripts.files.limits import MOST_LISTED_CLASSES
from loading_scripts.files.readers import Records

NO_TAG = -100


class TagSet:
    """`add` every block of records unless the `names` are given, `decide`, then `encode`."""

    def __init__(self, key: str, names: Sequence[object] | None) -> None:
        self.key, self.names = key, list(map(str, names or ()))
        self.seen: dict[str, set[str]] = defaultdict(set)
        self.declared: list[str] = []

    def add(self, records: Records) -> None:
        if (tags := self._written(records)) is None:
            return
        self.declared = self.declared or records.classes.get(self.key, [])
        seen = self.seen[records.shard.split]
        seen.update(tags.flatten().unique().to_pylist())
        if len(seen) > MOST_LISTED_CLASSES:
            raise FormatError(
                f"{records.place(0)}: there are more than {MOST_LISTED_CLASSES:,} different tags, the limit. "
                "Check tags_key= or tag_column=."
            )

    def decide(self) -> tuple[list[str], list[str]]:
        """The names of the tags, and notes for the report."""
        found = set[str]().union(*self.seen.values())
        if self.names or (self.declared and found <= set(self.declared)):
            self.names = self.names or self.declared
        elif found and all(_is_id(tag) for tag in found):
            self.names = list(map(str, range(max(map(int, found)) + 1)))
        else:
            self.names = sorted(found, key=lambda tag: (tag != "O", tag))
        unseen = sorted(found - self.seen["train"]) if self.seen["train"] else []
        return self.names, [f"Tags that are unseen in training: {listed(unseen)}."] if unseen else []

    def encode(self, records: Records, sizes: np.ndarray, counts: Counts) -> np.ndarray:
        """Each word's id. `sizes` are the numbers of words in the records."""
        if (tags := self._written(records)) is None:
            return np.full(sizes.sum(), NO_TAG)
        for index in np.flatnonzero(tags.value_lengths().to_numpy() != sizes).tolist():
            raise FormatError(
                f"{records.place(index)}: there are {sizes[index]} words and {len(tags[index])} tags. "
                "Give each word one."
            )
        distinct = tags.flatten().dictionary_encode()
        ids = {name: rank for rank, name in enumerate(self.names)}
        if not any(map(_is_id, ids)):  # The names may be for ids in the files.
            ids |= (
                {str(rank): rank for rank in range(len(ids))}
                if all(map(_is_id, distinct.dictionary.to_pylist()))
                else {}
            )
        for code, tag in enumerate(distinct.dictionary.to_pylist()):
            if tag not in ids:
                index = pc.list_parent_indices(tags)[pc.index(distinct.indices, code).as_py()].as_py()
                raise FormatError(
                    f"{records.place(index)}: the tag {shown(tag)} is not among label_names ({listed(self.names)})."
                )
        found = np.array([ids[tag] for tag in distinct.dictionary.to_pylist()], np.int32)[distinct.indices.to_numpy()]
        counts.classes.update(dict(zip(self.names, np.bincount(found).tolist(), strict=False)))
        return found

    def _written(self, records: Records) -> pa.ListArray | None:
        """The tags as texts, or `None` in a file of validation or test that has none."""
        if self.key not in records.columns and records.shard.split != "train":
            return None
        column = records.columns.get(self.key, [])
        first = (
            next((tags[0] for tags in records.values(self.key)[:100] if isinstance(tags, list) and tags), "")
            if isinstance(column, list)
            else None
        )
        numbered = type(first) is int or pa.types.is_integer(
            getattr(getattr(column, "type", None), "value_type", pa.null())
        )
        tags = records.lists(self.key, "tags_key", pa.int64() if numbered else pa.string())
        if names := records.classes.get(self.key):
            return pa.ListArray.from_arrays(
                tags.offsets, pa.array([*names, "-1"]).take(tags.values.to_numpy() % (len(names) + 1))
            )
        return tags.cast(pa.list_(pa.string()))


def _is_id(tag: str) -> bool:
    return tag.isascii() and tag.isdigit() and str(int(tag[:9])) == tag and int(tag) < MOST_LISTED_CLASSES
