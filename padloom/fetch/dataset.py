"""`Dataset` and `DatasetDict` with the fast batch fetch."""

import copy
import functools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from datasets import Dataset, DatasetDict

from loading_scripts.core.unlabelled import as_stored
from padloom import private_api
from padloom.fetch.columns import ArrowColumns, TableReader
from padloom.fetch.lazy_rows import LazyRows
from padloom.fetch.null_classes import TENSOR_FORMATS, class_columns, whole_classes, with_whole_classes
from padloom.fetch.subclassing import converted, surviving

PLAIN_FORMATS = (None, *TENSOR_FORMATS)
"""The formats that change a value's container and not the value."""


def with_fast_fetch(dataset: Any) -> Any:
    """The same dataset, or dict of datasets, with the fast batch fetch. Anything else is returned as it is.

    `padloom.load_dataset` does this for you. Call it after `load_from_disk`.
    """
    return converted(dataset, {Dataset: FastDataset, DatasetDict: FastDatasetDict})


@surviving(with_fast_fetch)
class FastDataset(Dataset):
    """A `Dataset` whose batches reach our collators as Arrow buffers. All else is inherited."""

    _reader: TableReader | None = None

    def __getitems__(self, keys: Sequence[int]) -> list[dict[str, Any]]:
        kind, options, *_ = private_api.formatting(self)
        indices, reader = np.array(keys), self._current_reader()
        is_plain = kind in PLAIN_FORMATS and not options and indices.ndim == 1 and indices.dtype.kind == "i"
        if not is_plain or min(keys) < 0 or max(keys) >= reader.size:
            return super().__getitems__(keys)
        read_rows = functools.partial(Dataset.__getitems__, reader.dataset, indices.tolist())
        return LazyRows(ArrowColumns(reader, indices), len(indices), read_rows)

    def _getitem(self, key: Any, **kwargs: Any) -> Any:
        found = super()._getitem(key, **kwargs)
        if kwargs.get("format_type", private_api.formatting(self)[0]) not in TENSOR_FORMATS:
            return found
        names = class_columns(self.info.features)
        if isinstance(key, str):
            return whole_classes(found) if key in names else found
        return with_whole_classes(found, names)

    def iter(self, batch_size: int, drop_last_batch: bool = False) -> Iterator[Any]:
        batches, names = super().iter(batch_size, drop_last_batch), class_columns(self.info.features)
        return (with_whole_classes(b, names) for b in batches) if self.format["type"] in TENSOR_FORMATS else batches

    def _current_reader(self) -> TableReader:
        # The reader has a copy, as `set_format` changes a dataset in place.
        if self._reader is None or _state(self._reader.dataset) != _state(self):
            self._reader = TableReader(copy.copy(self))
        return self._reader

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_reader"}


def _state(dataset: Dataset) -> tuple[Any, ...]:
    return private_api.tables_behind(dataset), private_api.formatting(dataset)


@surviving(with_fast_fetch)
class FastDatasetDict(DatasetDict):
    """A `DatasetDict` that can be published although a split has no labels."""

    def push_to_hub(self, *args: Any, **kwargs: Any) -> Any:
        """The stock call. The Hub needs the same columns in all splits, so unlabelled ones get a null `label`."""
        features = max((split.features for split in self.values()), key=len, default=None)
        return DatasetDict({name: as_stored(split, features) for name, split in self.items()}).push_to_hub(
            *args, **kwargs
        )
