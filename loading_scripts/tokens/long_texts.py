"""Spares the tokenizer the part of a long text that `max_length` would cut off anyway."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from loading_scripts.files.limits import LARGEST_TOKENIZED

LONG = 1 << 16
SPARE_TOKENS = 1024
"""A cut changes the tokens next to it, so it is made this far past the last one that stays."""


class TooLong(Exception):
    def __init__(self, index: int) -> None:
        super().__init__(
            f"padloom could not fill a row from {LARGEST_TOKENIZED >> 20} million characters of the text, which is the "
            "most that it reads. Divide the record, or remove it."
        )
        self.index = index


def shortened(
    texts: pa.StringArray, pairs: pa.StringArray | None, max_length: int, count: Callable[[str], int], side: str
) -> tuple[pa.StringArray, pa.StringArray | None]:
    """Texts that give the same truncated ids. `count` gives a text's number of tokens, and `side` is the one to cut."""
    columns = [texts] if pairs is None else [texts, pairs]
    sizes = np.array([pc.binary_length(column).to_numpy() for column in columns])
    if sizes.max(initial=0) <= LONG:
        return texts, pairs
    values = [column.to_pylist() for column in columns]
    for index in np.flatnonzero(sizes.max(axis=0) > LONG).tolist():
        # Of a pair, only the longer text is cut, and it stays the longer: that decides which gets an odd token.
        *shorter, longer = (values[at] for at in sizes[:, index].argsort())
        if any(len(column[index]) > LARGEST_TOKENIZED for column in shorter):
            raise TooLong(index)
        needed = max([max_length, *(count(column[index]) for column in shorter)]) + SPARE_TOKENS
        if (part := _enough_of(longer[index], needed, count, side)) is None:
            raise TooLong(index)
        longer[index] = part
    return pa.array(values[0], pa.string()), None if pairs is None else pa.array(values[1], pa.string())


def _enough_of(text: str, tokens: int, count: Callable[[str], int], side: str) -> str | None:
    size, limit = 8 * tokens, max(LARGEST_TOKENIZED, 64 * tokens)
    while size < len(text):
        # From the left, tokens depend on where a word begins.
        part = text[:size] if side == "right" else text[max(text.rfind(" ", 0, -size), 0) :]
        if len(part) > limit:
            return None
        if count(part) >= tokens:
            return part
        size *= 2
    return text if len(text) <= limit else None
