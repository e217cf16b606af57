"""Ragged data and its padding. Every collator pads here, whether its rows came from Arrow or from dicts."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

Lengths = tuple[np.ndarray, ...]
MASK = (1, 0)


class Ragged(NamedTuple):
    """Nested lists, as their values in one flat array and their lengths (int64) at each level.

    `[[1, 2], [3]]` is `values=[1, 2, 3], lengths=([2, 1],)`, and
    `[[[1, 2], [3]], [[4]]]` is `values=[1, 2, 3, 4], lengths=([2, 1], [2, 1, 1])`.
    """

    values: np.ndarray
    lengths: Lengths


class Layout:
    """Where each value of a ragged array goes in its padded form. Columns of the same lengths share one.

    `widths` are the padded sizes of the axes after the batch axis; `None` stands for the longest.
    `left` puts the padding of the first of those axes in front.
    """

    def __init__(self, lengths: Lengths, *widths: int | None, left: bool = False) -> None:
        self.lengths = lengths
        shape = [len(lengths[0])]
        shape += [longest(counts) if width is None else width for counts, width in zip(lengths, widths, strict=True)]
        self.shape = tuple(shape)
        real = np.arange(shape[1]) < lengths[0][:, None]
        self.places = (real[:, ::-1] if left else real).ravel().nonzero()[0]
        for counts, width in zip(lengths[1:], shape[2:], strict=True):
            self.places = runs(self.places * width, counts)

    def pad(self, columns: Mapping[str, tuple[Any, float]], dtype: DTypeLike = np.int64) -> dict[str, np.ndarray]:
        """Pad each column's `(values, fill)`. `MASK` gives 1 on the real values, whatever those are.

        The arrays are parts of one allocation: the system hands out one big block with far fewer page
        faults than several, and those faults would be half the time of a batch of pages.
        """
        block = np.empty((len(columns), math.prod(self.shape)), dtype)
        padded = {}
        for index, (name, (values, fill)) in enumerate(columns.items()):
            flat = block[index]
            # Zeroing bytes is a memset, and a scatter that need not cast is twice as fast.
            (flat if fill else flat.view(np.uint8)).fill(fill or 0)
            flat[self.places] = np.asarray(values, dtype)
            padded[name] = flat.reshape(self.shape)
        return padded


def longest(lengths: np.ndarray) -> int:
    return int(lengths[lengths.argmax()]) if len(lengths) else 0  # A fifth of the time of `max`, on a batch.


def pad(ragged: Ragged, fill: float, dtype: DTypeLike = np.int64) -> np.ndarray:
    """Pad every axis on the right, to its longest."""
    return Layout(ragged.lengths, *[None] * len(ragged.lengths)).pad({"": (ragged.values, fill)}, dtype)[""]


def starts(lengths: np.ndarray) -> np.ndarray:
    """Where each list begins among the values."""
    return np.add.accumulate(lengths) - lengths


def runs(firsts: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """`counts[i]` consecutive numbers from `firsts[i]`, for each i: `[7, 2], [2, 3]` gives `[7, 8, 2, 3, 4]`."""
    numbers = (firsts - starts(counts)).repeat(counts)
    numbers += np.arange(len(numbers))
    return numbers
