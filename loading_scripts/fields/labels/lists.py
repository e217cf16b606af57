"""Records with several labels: lists, or cells with a separator. Their items are judged as single labels are."""

from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from loading_scripts.core.arrays import lists, runs, starts
from loading_scripts.fields.labels.scan import LabelScan
from loading_scripts.fields.labels.values import LabelMap, class_key, parse_label
from loading_scripts.files.errors import FormatError, shown
from loading_scripts.files.limits import MOST_LISTED_CLASSES
from loading_scripts.files.readers import Records
from loading_scripts.files.readers.list_cells import list_in, lists_of_names
from loading_scripts.files.readers.records import MISFITS


class Items(NamedTuple):
    records: Records
    """One for each item of a list, and for each null."""
    owners: np.ndarray


def has_lists(records: Records, key: str) -> bool:
    column = records.columns.get(key, [])
    return list in set(map(type, column)) if isinstance(column, list) else hasattr(column, "value_lengths")


@dataclass
class LabelLists:
    """`add` every block of records, `decide`, then `encode`."""

    scan: LabelScan
    lengths: set[int] = field(default_factory=set)
    width: int | None = None
    """That of lists which are vectors already."""
    may_be_vectors: bool = False
    """`0,1` in a cell names two classes, but brackets or a repeated number say that it is a list of places."""

    def add(self, records: Records, key: str) -> None:
        if (items := self._items(records, key, self.lengths)).records:
            self.scan.add(items.records, key)

    def decide(self) -> LabelMap:
        scan, rules = self.scan, self.scan.rules
        labels = {class_key(label): place for seen in scan.splits.values() for label, place in seen.labels.items()}
        floats = rules.kind == "float" or float in set(map(type, labels))
        width = max(self.lengths, default=0)
        fits = len(self.lengths) == 1 and width > 0 and len(rules.names or range(width)) == width
        if floats and not labels:
            raise FormatError("The lists of labels hold no number. Check label_key=, or pass label_key=None.")
        if floats and not fits:
            raise FormatError(
                f"{next(iter(labels.values()))}: the labels are lists of numbers, but their lengths are "
                f"{shown(sorted(self.lengths))}. Give each record a number for every place."
            )
        if floats or (fits and labels.keys() <= {0, 1, "False", "True"} and self.may_be_vectors):
            self.width, scan.rules = width, replace(rules, names=None, kind="float")
            return scan.decide(in_lists=True)
        mapping = scan.decide(in_lists=True)
        if not 0 < len(mapping.classes or ()) <= MOST_LISTED_CLASSES:
            raise FormatError(
                f"The lists of labels hold {len(mapping.classes or ()):,} classes, but there must be 1 to "
                f"{MOST_LISTED_CLASSES:,}. Check label_key=, or number the classes from 0 with label_names=."
            )
        return mapping

    def encode(self, records: Records, key: str, mapping: LabelMap) -> pa.Array:
        items, owners = self._items(records, key, set())
        values = mapping.encode(items, key).to_numpy(zero_copy_only=False) if items else np.zeros(0)
        nulls = np.full(len(records), records.shard.split in mapping.unlabelled_splits)
        nulls[owners[np.isnan(values)]] = True
        present, width = ~nulls[owners], self.width or len(mapping.classes or ())
        if self.width:
            return lists(values[present].astype(np.float32), ~nulls * width, pa.array(nulls))
        matrix = np.zeros((len(records), width), np.float32)
        matrix[owners[present], values[present].astype(np.int64)] = 1
        return lists(matrix[~nulls].ravel(), ~nulls * width, pa.array(nulls))

    def _items(self, records: Records, key: str, lengths: set[int]) -> Items:
        """Each distinct cell of a table is parsed once."""
        cells: Any = records.columns.get(key) or records.values(key)
        codes = np.arange(len(records))
        if isinstance(cells, pa.StringArray):
            distinct = cells.dictionary_encode("encode")
            cells, codes = distinct.dictionary, distinct.indices.to_numpy()
        if (regular := self._regular_lists(cells)) is not None:
            sizes = pc.list_value_length(regular).fill_null(-1).to_numpy()
            items = (regular.fill_null(pa.scalar([None], regular.type)) if regular.null_count else regular).flatten()
        else:
            firsts = np.flatnonzero(np.diff(np.maximum.accumulate(codes), prepend=-1)).tolist()
            values = cells if isinstance(cells, list) else cells.to_pylist()
            found = [self._as_list(cell, records, index) for index, cell in zip(firsts, values, strict=True)]
            sizes = np.array([-1 if cell is None else len(cell) for cell in found], np.int64)
            items = [item for cell in found for item in ([None] if cell is None else cell)]
            with suppress(*MISFITS):  # Texts are faster in Arrow.
                items = pa.array(items, pa.string()) if set(map(type, items)) <= {str, type(None)} else items
        lengths.update(np.unique(sizes[sizes >= 0]).tolist())
        sizes = abs(sizes)  # A null is one item.
        each = replace(records, numbers=np.zeros(len(items), int), columns={key: items})
        owners = np.arange(len(records)).repeat(counts := sizes[codes])
        each = each.take(runs(starts(sizes)[codes], counts))
        return Items(replace(each, numbers=np.asarray(records.numbers)[owners]), owners)

    def _regular_lists(self, cells: Any) -> pa.ListArray | None:
        """What `_as_list` would give for each cell, if Arrow can find it."""
        if isinstance(cells, pa.ListArray) and not cells.type.value_type.num_fields:
            self.may_be_vectors = self.may_be_vectors or cells.null_count < len(cells)
            return cells
        separator = self.scan.rules.separator if isinstance(cells, pa.StringArray) else None
        if (found := separator and lists_of_names(cells, separator)) and not self.may_be_vectors:
            ids = found.flatten().dictionary_encode().indices.to_numpy()
            pairs = np.sort(pc.list_parent_indices(found).to_numpy() * len(ids) + ids)
            self.may_be_vectors = bool(pc.starts_with(cells, "[").true_count or (pairs[1:] == pairs[:-1]).any())
        return found

    def _as_list(self, cell: Any, records: Records, index: int) -> list[Any] | None:
        if cell is None or isinstance(cell, list):
            self.may_be_vectors = self.may_be_vectors or cell is not None
            return cell
        if (separator := self.scan.rules.separator) is None or not isinstance(cell, str):
            return None if parse_label(cell) is None else [cell]
        if (items := list_in(cell, separator)) is not None:
            self.may_be_vectors = True
            return items
        if cell.startswith("[") and " ... " in cell:
            raise FormatError(
                f"{records.place(index)}: the list {shown(cell)} was abbreviated when it was printed. Call tolist() "
                "before you write it."
            )
        items = [item.strip() for item in cell.split(separator) if item.strip()]
        self.may_be_vectors = self.may_be_vectors or len(set(items)) < len(items)
        return items
