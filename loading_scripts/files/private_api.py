"""All that the readers use of Python's private API."""

from typing import Any


def with_large_reads(text_stream: Any) -> Any:
    text_stream._CHUNK_SIZE = 1 << 18  # The default of 8 KiB doubles the time that long lines take.
    return text_stream
