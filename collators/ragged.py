"""Ragged data and its padding. Every collator pads here, whether its rows came from Arrow or from dicts."""

from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike


class Ragged(NamedTuple):
    """Nested lists, as their values in one flat array and their lengths at each level.

    `[[1, 2], [3]]` is `values=[1, 2, 3], lengths=([2, 1],)`, and
    `[[[1, 2], [3]], [[4]]]` is `values=[1, 2, 3, 4], lengths=([2, 1], [2, 1, 1])`.
    """

    values: np.ndarray
    lengths: tuple[np.ndarray, ...]


class Layout:
    """Where each value of a ragged array goes in its padded form. Columns of the same lengths share one.

    `widths` are the padded sizes of the axes after the batch axis; `None` stands for the longest.
    `left` puts the padding of the first of those axes in front.
    """

    def __init__(self, lengths: tuple[np.ndarray, ...], *widths: int | None, left: bool = False) -> None:
        self.lengths = lengths
        shape = [len(lengths[0])]
        places = np.arange(shape[0])
        for level, (counts, width) in enumerate(zip(lengths, widths, strict=True)):
            width = longest(counts) if width is None else width
            shape.append(width)
            # A list that starts at `end - count` among the values starts at `place * width` when padded.
            ends = counts.cumsum()
            shift = places * width - ends + (width if left and level == 0 else counts)
            places = shift.repeat(counts)
            places += np.arange(len(places))
        self.shape = tuple(shape)
        self.places = places

    def pad(self, values: np.ndarray | int, fill: float, dtype: DTypeLike = np.int64) -> np.ndarray:
        padded = np.full(self.shape, fill, dtype) if fill else np.zeros(self.shape, dtype)
        padded.reshape(-1)[self.places] = values
        return padded

    def mask(self) -> np.ndarray:
        """1 on the real values. It follows from the lengths alone, so a value may equal the padding."""
        return self.pad(1, 0)


def longest(lengths: np.ndarray) -> int:
    return int(lengths.max(initial=0))


def pad(ragged: Ragged, fill: float, dtype: DTypeLike = np.int64) -> np.ndarray:
    """Pad every axis on the right, to its longest."""
    return Layout(ragged.lengths, *[None] * len(ragged.lengths)).pad(ragged.values, fill, dtype)


def starts(lengths: np.ndarray) -> np.ndarray:
    """Where each list begins among the values."""
    return lengths.cumsum() - lengths
