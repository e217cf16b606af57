"""An export's files have a digest for each block, so that a reader checks what it reads and no more."""

import io
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import IO, Any

import xxhash

from loading_scripts.files.errors import FormatError

BLOCK = 8 << 20


def block_digests(stream: IO[bytes]) -> list[str]:
    return [xxhash.xxh3_64_hexdigest(block) for block in _blocks(stream)]


def digests_of(path: Path) -> list[str]:
    with path.open("rb") as stream:
        return block_digests(stream)


def _blocks(stream: IO[bytes]) -> Iterator[bytes]:
    return iter(lambda: stream.read(BLOCK), b"")


def damaged(name: str) -> FormatError:
    return FormatError(
        f"{name} is not what was exported: it is damaged, cut or edited. Copy it again (in a Git clone, run "
        '`git lfs pull`; from the Hub, pass download_mode="force_redownload"), or export the dataset again.'
    )


class Checked(io.RawIOBase):
    """A seekable file that gives out no byte of a block that has changed."""

    def __init__(self, stream: IO[bytes], digests: list[str], name: str) -> None:
        self._size, self._at = stream.seek(0, io.SEEK_END), 0
        if -(-self._size // BLOCK) != len(digests):
            raise damaged(name)

        @lru_cache(3)
        def block(number: int) -> memoryview:
            stream.seek(number * BLOCK)
            if xxhash.xxh3_64_hexdigest(data := stream.read(BLOCK)) != digests[number]:
                raise damaged(name)
            return memoryview(data)

        self._block = block

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._at = offset + (0, self._at, self._size)[whence]
        return self._at

    def read(self, size: int = -1) -> Any:
        parts, end = [], self._size if size < 0 else min(self._at + size, self._size)
        while self._at < end:
            number, offset = divmod(self._at, BLOCK)
            parts.append(self._block(number)[offset : offset + end - self._at])
            self._at += len(parts[-1])
        return b"".join(parts)
