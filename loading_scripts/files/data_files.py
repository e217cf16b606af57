"""Data files, local or remote, and the shards that they are read in."""

import io
import posixpath
import shutil
import sys
import tempfile
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import IO, Any, TextIO

from fsspec import AbstractFileSystem

from loading_scripts.files.binary import refuse_binary
from loading_scripts.files.compression import data_members, decompressed, split_compression
from loading_scripts.files.errors import FormatError
from loading_scripts.files.limits import LARGEST_RECORD, TOO_LARGE
from loading_scripts.files.private_api import with_large_reads

BLOCK_SIZE = 1 << 20
"""Characters of a text file that are read, checked and turned into one Arrow table at a time."""

LFS_POINTER = b"version https://git-lfs.github.com/spec/"


@dataclass(frozen=True)
class DataFile:
    """One file on an fsspec file system."""

    fs: AbstractFileSystem
    path: str
    name: str
    """What messages and reports call it. It holds no credentials."""
    encoding: str | None = None
    partner: "DataFile | None" = field(default=None, compare=False)
    """A second file, whose lines complete this one's records."""
    label: str | None = field(default=None, compare=False)
    """The class or topic that its folder gives to its records."""

    @cached_property
    def compression(self) -> str:
        """Such as `.gz`, or empty."""
        return split_compression(self.name)[1]

    @cached_property
    def suffix(self) -> str:
        """The extension in lower case, looking through any compression."""
        name = split_compression(self.name)[0]
        if self.compression == ".zip":
            name = self.name
            with suppress(zipfile.BadZipFile, FileNotFoundError), self.raw(seekable=True) as raw:
                name = members[0] if len(members := data_members(zipfile.ZipFile(raw))) == 1 else name
        return posixpath.splitext(name.lower())[1]

    @property
    def size(self) -> int:
        return self.fs.size(self.path) or 0

    @property
    def is_utf8(self) -> bool:
        return self.encoding in (None, "utf-8")

    @property
    def divisible(self) -> bool:
        """Whether a reader can start in the middle, after any line feed."""
        return not self.compression and self.is_utf8 and self.seekable

    @cached_property
    def seekable(self) -> bool:
        """Not so on an HTTP server that gives no length, or no ranges."""
        if not self.path.startswith(("http://", "https://")):
            return True
        with self.fs.open(self.path, "rb", cache_type="none") as raw:
            try:
                raw.seek(1)
                raw.read(1)
            except ValueError:
                return False
        return True

    @contextmanager
    def raw(self, *, seekable: bool = False) -> Iterator[IO[bytes]]:
        """The file's bytes as they are stored. For a reader that must seek where it can't, they are fetched first."""
        with ExitStack() as stack:
            if self.seekable:
                yield stack.enter_context(self.fs.open(self.path, "rb"))
                return
            stream: Any = io.BufferedReader(stack.enter_context(self.fs.open(self.path, "rb", block_size=0)))
            yield _on_disk(stream, stack) if seekable else stream

    @contextmanager
    def open(self, *, seekable: bool = False) -> Iterator[IO[bytes]]:
        """The file's bytes, decompressed."""
        with ExitStack() as stack:
            stream = stack.enter_context(
                self.raw(seekable=self.compression == ".zip" if self.compression else seekable)
            )
            if self.compression:
                stream = stack.enter_context(decompressed(stream, self.compression, self.name))
            yield _on_disk(stream, stack) if self.compression and seekable else stream

    def start(self) -> bytes:
        with self.open() as stream:
            return stream.read(512)

    def as_bytes_text(self) -> AbstractContextManager[TextIO]:
        """One character for each byte, to measure lines. UTF-8's delimiters, quotes and line breaks stay intact."""
        return Shard(replace(self, encoding="latin-1")).text(newline="")

    def refuse_lfs_pointer(self) -> None:
        with self.raw() as raw:
            if raw.read(len(LFS_POINTER)) == LFS_POINTER:
                raise FormatError(f"{self.name}:1: this is a Git LFS pointer, not data. Run `git lfs pull`.")

    def line_starts(self, step: int) -> list[int]:
        """Byte offsets, about `step` apart, at which a line begins. The file's start is not among them."""
        starts: list[int] = []
        size = self.size
        with self.open() as stream:
            while (target := stream.tell() + step) < size:
                stream.seek(target)
                if stream.readline(LARGEST_RECORD).endswith(b"\n") and stream.tell() < size:
                    starts.append(stream.tell())
        return starts


def _on_disk(stream: IO[bytes], stack: ExitStack) -> IO[bytes]:
    copy = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
    shutil.copyfileobj(stream, copy)
    copy.seek(0)
    return copy


@dataclass(frozen=True)
class Shard:
    """A file, or a run of whole records from one: the unit of work for a process."""

    file: DataFile
    split: str = "train"
    start: int = 0
    end: int | None = None
    partner: "Shard | None" = None
    """The same lines of a second file, for a format that pairs two."""

    def cut(self, offsets: Sequence[int]) -> list["Shard"]:
        """Divide a whole file at the given byte offsets."""
        return [replace(self, start=start, end=end) for start, end in zip([0, *offsets], [*offsets, None], strict=True)]

    @contextmanager
    def text(self, newline: str | None = None, *, by_line: bool = True) -> Iterator[TextIO]:
        """The shard as text. Only CR and LF end a line. A reader that takes no whole lines passes `by_line=False`."""
        with self._decoded(newline, by_line) as stream:
            try:
                yield stream
            except _LongLine as error:
                place = Place(self, self._line_breaks(error.start) + 1)
                raise FormatError(f"{place}: the line is {TOO_LARGE}. Put each record on a line of its own.") from None
            except UnicodeError:
                raise self._decoding_error() from None

    def lines(self) -> Iterator[tuple[int, list[str]]]:
        """Blocks of lines, each with the number of its first line in this shard."""
        first = 1
        with self.text() as stream:
            while block := stream.readlines(BLOCK_SIZE):
                yield first, block
                first += len(block)

    @cached_property
    def lines_before(self) -> int:
        return Shard(self.file)._line_breaks(self.start) if self.start else 0

    def _line_breaks(self, size: int) -> int:
        """How many lines end in the shard's first `size` bytes."""
        with replace(self, end=self.start + size)._decoded(None, by_line=False) as stream:
            stream.reconfigure(errors="replace")  # type: ignore[attr-defined]
            return sum(block.count("\n") for block in iter(lambda: stream.read(BLOCK_SIZE), ""))

    @contextmanager
    def _decoded(self, newline: str | None, by_line: bool) -> Iterator[TextIO]:
        encoding = "utf-8-sig" if self.file.is_utf8 and not self.start else self.file.encoding or "utf-8"
        with self.file.open() as raw:
            if self.start:
                raw.seek(self.start)
            window: Any = Window(raw, sys.maxsize if self.end is None else self.end - self.start, by_line)
            yield with_large_reads(io.TextIOWrapper(window, encoding=encoding, newline=newline))

    def _decoding_error(self) -> FormatError:
        """Read again, a line at a time, to learn where the bytes stop being text."""
        refuse_binary(self.file.name, self.file.start())
        line, found = 1, "the bytes are"
        with self._decoded(None, by_line=False) as stream:
            try:
                while part := stream.readline(BLOCK_SIZE):
                    line += part.endswith("\n")
            except UnicodeDecodeError as error:
                line += error.object[: error.start].decode(error.encoding, "replace").count("\n")
                found = f"byte 0x{error.object[error.start]:02x} is"
            except UnicodeError:
                pass
        return FormatError(
            f"{Place(self, line)}: {found} not valid {self.file.encoding or 'UTF-8'}. Pass the file's "
            'encoding, such as encoding="cp1252" or encoding="utf-16", or save it as UTF-8.'
        )


@dataclass(frozen=True, slots=True)
class Place:
    """A line or record of a shard. The lines before the shard are counted only if it is printed."""

    shard: Shard
    number: int
    unit: str = "line"

    def __str__(self) -> str:
        if self.unit == "index":  # Of records in memory, which Python counts from 0.
            return f"{self.shard.file.name}, row {self.number} (index {self.number - 1})"
        if self.unit != "line":
            return f"{self.shard.file.name}, {self.unit} {self.number}"
        return f"{self.shard.file.name}:{self.shard.lines_before + self.number}"


@dataclass
class _LongLine(Exception):
    start: int


class Window(io.BufferedIOBase):
    """The next `size` bytes of a stream. With `by_line`, it stops a line that is too long before it fills memory."""

    def __init__(self, stream: IO[bytes], size: int, by_line: bool) -> None:
        self.stream, self.size, self.by_line = stream, size, by_line
        self.at = self.line_start = 0

    def readable(self) -> bool:
        return True

    def tell(self) -> int:
        return self.stream.tell()

    def read(self, size: int | None = BLOCK_SIZE) -> bytes:
        return self.read1(size or 0)

    def read1(self, size: int = BLOCK_SIZE) -> bytes:
        data = self.stream.read(min(size, self.size - self.at))
        if self.by_line:
            last = data.rfind(b"\n")
            if (last := max(last, data.rfind(b"\r", last + 1))) >= 0:
                self.line_start = self.at + last + 1
            if self.at + len(data) - self.line_start > LARGEST_RECORD:
                raise _LongLine(self.line_start)
        self.at += len(data)
        return data
