"""A stray quote makes several rows into one. This finds the records that would be whole rows but for their quotes."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from loading_scripts.core.arrays import lists, runs, starts
from loading_scripts.files.readers.dialect import Dialect
from loading_scripts.files.readers.records import Unquoted


def unquoted(lines: pa.ListArray, numbers: np.ndarray, dialect: Dialect, wanted: Mapping[str, int]) -> Unquoted | None:
    """`lines` are those of each record as they were written, and `numbers` say where each record starts."""
    texts, sizes, width = lines.flatten(), lines.value_lengths().to_numpy(), len(dialect.names)
    owners = np.arange(len(sizes)).repeat(sizes)
    is_filled = ~pc.utf8_is_space(texts).to_numpy(zero_copy_only=False)
    is_whole = is_filled & (pc.count_substring(texts, dialect.delim).to_numpy() >= width - 1)
    filled, whole = (np.bincount(owners[own], minlength=len(sizes)) for own in (is_filled, is_whole))
    if not (is_found := (filled == whole) & (filled > 1)).any():
        return None
    split, sizes = pc.split_pattern(texts.filter(is_whole & is_found[owners]), dialect.delim), whole[is_found]
    cells, edges = split.values, split.offsets.to_numpy()
    # Delimiters in the text would shift the cells after it, so those are counted from the end.
    counts = np.diff(edges)[starts(sizes)]
    places = runs(np.zeros_like(counts), counts)
    opens = pc.starts_with(cells, '"').to_numpy(zero_copy_only=False)[places + edges[starts(sizes)].repeat(counts)]
    broken = np.maximum.reduceat(places * opens, starts(counts)).repeat(sizes)
    columns = {
        key: lists(
            pc.ascii_trim(cells.take(np.where(at <= broken, edges[:-1] + at, edges[1:] + at - width)), '"\r\n'), sizes
        )
        for key, at in wanted.items()
    }
    return Unquoted(numbers[is_found], columns)
