"""All that the readers use of the private API of Python and `datasets`."""

from typing import Any


def with_large_reads(text_stream: Any) -> Any:
    text_stream._CHUNK_SIZE = 1 << 18  # The default of 8 KiB doubles the time that long lines take.
    return text_stream


def stored_table(dataset: Any) -> Any:
    """A `Dataset`'s Arrow table, unless its rows are in another order. A copy of the dataset would take memory."""
    return dataset.data.table if dataset._indices is None else dataset
