"""Ragged data and its padding. Every collator pads here, whether its rows came from Arrow or from dicts."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from loading_scripts.core.arrays import runs

MASK = (1, 0)
"""As a column to pad: 1 on the real values. It follows from the lengths, so a value may equal the padding."""


class Ragged(NamedTuple):
    """Nested lists, as their values in one flat array and their lengths (int64) at each level.

    `[[1, 2], [3]]` is `values=[1, 2, 3], lengths=([2, 1],)`, and
    `[[[1, 2], [3]], [[4]]]` is `values=[1, 2, 3, 4], lengths=([2, 1], [2, 1, 1])`.
    """

    values: np.ndarray
    lengths: tuple[np.ndarray, ...]


class Layout(NamedTuple):
    """Where each item of ragged lists goes in a padded array. Columns of the same lengths share one."""

    shape: tuple[int, ...]
    where: np.ndarray | None
    """The items in the flattened array: a mask, their indices, or `None` if they fill it."""

    @classmethod
    def of(cls, lengths: np.ndarray, width: int | None = None, *, left: bool = False) -> "Layout":
        """For a list in each row, padded to `width` or to the longest, in front if `left`."""
        width = longest(lengths) if width is None else width
        if lengths[lengths.argmin()] == width:
            return cls((len(lengths), width), None)
        narrow: Any = np.int16 if width < 1 << 15 else np.int64  # Such numbers compare faster.
        steps = np.arange(width - 1, -1, -1, dtype=narrow) if left else np.arange(width, dtype=narrow)
        mask = steps < lengths.astype(narrow)[:, None]
        return cls((len(lengths), width), mask.ravel())

    @property
    def places(self) -> np.ndarray:
        """Each item's index in the flattened array."""
        if self.where is None:
            return np.arange(math.prod(self.shape))
        return self.where.nonzero()[0] if self.where.dtype == bool else self.where

    def nested(self, lengths: np.ndarray, width: int | None = None) -> "Layout":
        """For one level deeper, where each of this layout's items is a list."""
        width = longest(lengths) if width is None else width
        return Layout((*self.shape, width), runs(self.places * width, lengths))

    def pad(
        self, columns: Mapping[str, tuple[Any, float]], dtype: DTypeLike = np.int64, item: tuple[int, ...] = ()
    ) -> dict[str, np.ndarray]:
        """Pad each column's `(values, fill)`. `item` is the shape of one value, if it is no scalar.

        The arrays are parts of one allocation: the system hands out one big block with far fewer page
        faults than several, and those faults would be half the time of a batch of pages.
        """
        block = np.empty((len(columns), math.prod(self.shape), *item), dtype)
        padded, where, shape = {}, self.where, self.shape + item
        is_mask = where is not None and where.dtype == bool
        for index, (name, column) in enumerate(columns.items()):
            flat, (values, fill) = block[index], column
            if where is None or (is_mask and column is MASK):
                flat[:] = values if where is None else where
            else:
                (flat if fill else flat.view(np.uint8)).fill(fill)  # Zero bytes are written fastest.
                flat[where] = values if is_mask else np.asarray(values, dtype)  # A scatter that casts is slow.
            padded[name] = flat.reshape(shape)
        return padded

    def rows(self, items: np.ndarray | slice = slice(None)) -> np.ndarray:
        """The row that each item is in."""
        return self.places[items] // (math.prod(self.shape[1:]) or 1)


def longest(lengths: np.ndarray) -> int:
    return int(lengths[lengths.argmax()]) if len(lengths) else 0  # A fifth of the time of `max`, on a batch.
