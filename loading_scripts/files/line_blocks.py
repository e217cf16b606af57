"""A shard as valid UTF-8, in blocks of whole lines. Arrow parses those with no Python string in between."""

import codecs
import re
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import pyarrow as pa

from loading_scripts.files.data_files import BLOCK_SIZE, Shard

LINE = re.compile(rb"[^\r\n]*(?:\r\n?|\n)?")


class LineBlocks:
    """Iterating gives the next blocks, and `lines` the next lines. A reader may go from one to the other."""

    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._blocks, self._block, self._at = map(_valid, _whole_lines(chunks)), b"", 0

    def __iter__(self) -> Iterator[bytes]:
        while self._has_more():
            start, self._at = self._at, len(self._block)
            yield self._block[start:]

    def lines(self) -> Iterator[str]:
        while self._has_more() and (line := LINE.match(self._block, self._at)):
            self._at = line.end()
            yield line[0].decode()

    def _has_more(self) -> bool:
        if self._at == len(self._block):
            self._block, self._at = next(self._blocks, b""), 0
        return bool(self._block)


@contextmanager
def line_blocks(shard: Shard, columns: int = 1) -> Iterator[LineBlocks]:
    """A block has a fixed cost for each of the `columns` that are taken from it, so it grows with them."""
    size = BLOCK_SIZE * min(1 + columns // 64, 4)
    with shard.text(newline="") as stream:

        def chunks() -> Iterator[bytes]:
            if not shard.file.is_utf8:
                yield from iter(lambda: stream.read(size).encode(), b"")
                return
            yield stream.buffer.read(size).removeprefix(b"" if shard.start else codecs.BOM_UTF8)
            yield from iter(lambda: stream.buffer.read(size), b"")

        yield LineBlocks(chunks())


def with_line_feeds(data: bytes) -> bytes:
    return data.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in data else data


def in_arrow_memory(data: bytes) -> pa.Buffer:
    """A copy for Arrow's threads. If one lets go of a Python object while Python exits, the process aborts."""
    pa.FixedSizeBufferWriter(copy := pa.allocate_buffer(len(data))).write(data)
    return copy


def _whole_lines(chunks: Iterator[bytes]) -> Iterator[bytes]:
    waiting: list[bytes | memoryview] = []
    for chunk in chunks:
        end = chunk.rfind(b"\n") + 1
        if end := max(end, chunk.rfind(b"\r", end, -1) + 1):  # A CR at the very end may be half of a CR LF.
            yield b"".join([*waiting, memoryview(chunk)[:end]])
            waiting.clear()
        waiting.append(chunk[end:])
    if rest := b"".join(waiting):
        yield rest


def _valid(data: bytes) -> bytes:
    offsets = pa.py_buffer(np.array([0, len(data)], np.int32))
    try:
        pa.StringArray.from_buffers(1, offsets, pa.py_buffer(data)).validate(full=True)
    except pa.ArrowInvalid:
        raise UnicodeError from None  # `Shard.text` finds the line and the byte.
    return data
