"""Compressed files, and zip archives that hold one data file."""

import bz2
import gzip
import io
import lzma
import posixpath
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import IO, Any

import pyarrow as pa

from loading_scripts.files.errors import FormatError, listed, printable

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


OPENERS: dict[str, Callable[[Any], Any]] = {
    ".gz": lambda raw: gzip.GzipFile(fileobj=raw),
    ".bz2": bz2.BZ2File,
    ".xz": lzma.LZMAFile,
    ".zst": lambda raw: pa.CompressedInputStream(raw, "zstd"),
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
        except (EOFError, OSError, zlib.error, lzma.LZMAError, zipfile.BadZipFile) as error:
            if isinstance(error, OSError) and (error.errno or type(error) not in (OSError, gzip.BadGzipFile)):
                raise  # The disk's, or the network's.
            raise FormatError(
                f"{name}: the {compression[1:].replace('gz', 'gzip')} data is cut or damaged before byte "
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
