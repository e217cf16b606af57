"""Compressed files, and zip archives that hold one data file."""

import bz2
import gzip
import io
import lzma
import posixpath
import re
import sys
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import IO, Any

from loading_scripts.files.errors import FormatError, listed, printable

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

READ_SIZE = 1 << 16
HIDDEN = re.compile(r"[._]|~\$")
CLUTTER = re.compile(r"(readme|licen[sc]e)(\..*)?|thumbs\.db|desktop\.ini|.*\.(md|py|ipynb)|.*~", re.IGNORECASE)
"""Names that are no data, in a folder or in an archive."""


def data_members(archive: zipfile.ZipFile) -> list[str]:
    names = (member.filename for member in archive.infolist() if not member.is_dir())
    visible = (name for name in names if not any(map(HIDDEN.match, name.removeprefix("./").split("/"))))
    return [name for name in visible if not CLUTTER.fullmatch(posixpath.basename(name))]


def _only_member(raw: IO[bytes]) -> IO[bytes]:
    archive = zipfile.ZipFile(raw)
    if len(names := data_members(archive)) != 1:
        raise FormatError(f"the archive holds {listed(names, 5) or 'no data file'}, not one data file. Unpack it.")
    try:
        return archive.open(names[0])
    except (RuntimeError, NotImplementedError) as error:  # A password, or a rare method.
        raise FormatError(f"the archive cannot be read ({printable(str(error))}). Unpack it.") from None


class _Streams(io.RawIOBase):
    """One compressed stream after another, with any zeros between them.

    Python's own readers take an error at the start of a later stream for the end of the data.
    """

    def __init__(self, start: Callable[[], Any], raw: IO[bytes]) -> None:
        self.start, self.raw, self.stream = start, raw, start()

    def readinto(self, buffer: Any) -> int:
        found = b""
        while not found:
            data = b""
            if self.stream.eof:
                data = self.stream.unused_data.lstrip(b"\0")
                while not data and (block := self.raw.read(READ_SIZE)):
                    data = block.lstrip(b"\0")
                if not data:
                    return 0
                self.stream = self.start()
            elif self.stream.needs_input and not (data := self.raw.read(READ_SIZE)):
                raise EOFError("it ends within a stream")
            found = self.stream.decompress(data, len(buffer))
        buffer[: len(found)] = found
        return len(found)


def _zstd() -> zstd.ZstdDecompressor:
    """Reddit's dumps need a window of 2 GiB. Memory is taken only as the data fills it."""
    return zstd.ZstdDecompressor(options={zstd.DecompressionParameter.window_log_max: 31})


OPENERS: dict[str, Callable[[Any], Any]] = {
    ".gz": lambda raw: gzip.GzipFile(fileobj=raw),
    ".bz2": partial(_Streams, bz2.BZ2Decompressor),
    ".xz": partial(_Streams, lzma.LZMADecompressor),
    ".zst": partial(_Streams, _zstd),
    ".zip": _only_member,
}


def split_compression(name: str) -> tuple[str, str]:
    """`"a.csv.gz"` gives `("a.csv", ".gz")`, and `"a.csv"` gives `("a.csv", "")`."""
    rest, suffix = posixpath.splitext(name)
    return (rest, suffix.lower()) if suffix.lower() in OPENERS else (name, "")


@contextmanager
def decompressed(raw: IO[bytes], compression: str, name: str) -> Iterator[IO[bytes]]:
    @contextmanager
    def explained() -> Iterator[None]:
        try:
            yield
        except FormatError as error:
            raise FormatError(f"{name}: {error}") from None
        except (EOFError, OSError, zlib.error, lzma.LZMAError, zstd.ZstdError, zipfile.BadZipFile) as error:
            if isinstance(error, OSError) and (error.errno or type(error) not in (OSError, gzip.BadGzipFile)):
                raise  # The disk's, or the network's.
            raise FormatError(
                f"{name}: the {compression[1:].replace('gz', 'gzip')} data is truncated or damaged before byte "
                f"{raw.tell():,} ({printable(str(error))}). Copy or download it again."
            ) from None

    class Reader(io.RawIOBase):
        def readable(self) -> bool:
            return True

        def readinto(self, buffer: Any) -> int:
            with explained():
                return stream.readinto(buffer)

    with explained():
        stream = OPENERS[compression](raw)
    yield io.BufferedReader(Reader())
