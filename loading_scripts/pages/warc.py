"""Reads the pages of a WARC file: its HTML responses with the status 200."""

import re
import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import IO, Any

import pyarrow as pa
from warcio.archiveiterator import WARCIterator
from warcio.bufferedreaders import ChunkedDataReader
from warcio.exceptions import ArchiveLoadFailed

from loading_scripts.files.compression import READ_SIZE, decompressed
from loading_scripts.files.data_files import BLOCK_SIZE, DataFile, Shard, Window
from loading_scripts.files.errors import FormatError, shown
from loading_scripts.files.limits import LARGEST_HEADER, LARGEST_RECORD
from loading_scripts.files.readers.records import Reader, Records
from loading_scripts.pages.decoding import BadPage

CONTENT_TYPE = "\0content type"
CODECS = ("gzip", "x-gzip", "deflate", "br", "zstd")


class WarcReader(Reader):
    def read(self, shard: Shard, keys: Sequence[str]) -> Iterator[Records]:
        pages: list[tuple[str, bytes | BadPage, str]] = []
        others, size = Counter[str](), 0
        with _opened(shard) as stream:
            for record in _records(stream, shard.file):
                if not (content_type := _html_type(record)):
                    others["WARC records that are no HTML page"] += 1
                    continue
                is_cut = bool(record.rec_headers.get_header("WARC-Truncated"))
                others["pages that the crawler cut short"] += is_cut
                pages.append((record.rec_headers.get_header("WARC-Target-URI"), _body(record, is_cut), content_type))
                if (
                    size := size + record.length + len(pages[-1][1] if isinstance(pages[-1][1], bytes) else b"")
                ) > 2 * BLOCK_SIZE:
                    yield _block(shard, pages, others)
                    pages, others, size = [], Counter(), 0
        yield _block(shard, pages, others)

    def divide(self, shard: Shard, step: int) -> list[Shard]:
        """A crawler compresses each record by itself, so a reader can start at any gzip member."""
        if shard.file.compression != ".gz" or not shard.file.seekable:
            return [shard]
        starts = [0]
        with shard.file.raw() as raw, suppress(zlib.error):  # The reader says where the damage is.
            for start in _record_starts(raw):
                starts += [start] if start >= starts[-1] + step else []
        return shard.cut(starts[1:])


def _record_starts(raw: IO[bytes]) -> Iterator[int]:
    """Each member is inflated to find its end, as a record may hold an archive whose members look like the file's."""
    data, read = raw.read(READ_SIZE), 0
    while data:
        inflating, start, opening = zlib.decompressobj(31), read, b""
        while not inflating.eof and (data := data or raw.read(READ_SIZE)):
            opening = (opening + inflating.decompress(data, BLOCK_SIZE)[:7])[:7]
            rest = inflating.unused_data if inflating.eof else inflating.unconsumed_tail
            data, read = rest, read + len(data) - len(rest)
        yield from [start] if opening == b"WARC/1." else []
        data = data or raw.read(READ_SIZE)


@contextmanager
def _opened(shard: Shard) -> Iterator[IO[bytes]]:
    if not shard.start and shard.end is None:
        with shard.file.open() as stream:
            yield stream
        return
    with shard.file.raw() as raw:
        raw.seek(shard.start)
        window: Any = Window(raw, (shard.end or shard.file.size) - shard.start, by_line=False)
        with decompressed(window, ".gz", shard.file.name) as stream:
            yield stream


@dataclass
class _Bounded:
    """Stops warcio in a header that has no end. It would take minutes to collect the line."""

    stream: IO[bytes]
    file: DataFile
    room: int = 2 * LARGEST_HEADER

    def read(self, size: int) -> bytes:
        self.room -= len(data := self.stream.read(size))
        if self.room < 0:
            raise FormatError(
                f"{self.file.name}: a record's header is longer than the limit of {LARGEST_HEADER >> 20} MiB. "
                "Remove the record, or copy the file again."
            )
        return data


def _records(stream: IO[bytes], file: DataFile) -> Iterator[Any]:
    """warcio would take the end of a cut file for the end of its last record."""
    try:
        records = WARCIterator(bounded := _Bounded(stream, file))
        for record in records:
            whole, bounded.room = record.raw_stream, (record.length or 0) + 2 * LARGEST_HEADER
            yield record
            records.read_to_end()
            bounded.room = 2 * LARGEST_HEADER
            if getattr(whole, "limit", 1) or records.err_count:
                url = shown(record.rec_headers.get_header("WARC-Target-URI"), 200)
                raise FormatError(
                    f"{file.name}: the record of {url} is truncated, or has a wrong length. Copy the file again."
                )
    except (ArchiveLoadFailed, EOFError, AttributeError) as error:
        raise FormatError(
            f"{file.name}: the WARC file is truncated or damaged ({shown(str(error), 120)}). Copy it again."
        ) from None


def _html_type(record: Any) -> str | None:
    if record.rec_type != "response" or not record.http_headers or record.http_headers.get_statuscode() != "200":
        return None
    given = record.http_headers.get_header("Content-Type") or record.rec_headers.get_header(
        "WARC-Identified-Payload-Type", ""
    )
    return given if given.lower().lstrip().startswith(("text/html", "application/xhtml")) else None


def _body(record: Any, is_cut: bool) -> bytes | BadPage:
    """At most one byte more than the limit."""
    header = record.http_headers.get_header
    stream, coding = record.raw_stream, header("Content-Encoding", "").strip().lower()
    if "chunked" in header("Transfer-Encoding", "").lower():
        stream = ChunkedDataReader(stream)
    data = stream.read(LARGEST_RECORD + 1)
    # Some crawlers store the body decoded, and keep the header. A server may name a charset in it.
    if not data or coding not in CODECS or re.match(rb"(\xef\xbb\xbf)?\s*<[!?a-zA-Z]", data):
        return data
    try:
        if coding in ("br", "zstd"):
            return _unpacked(data, coding.replace("br", "brotli"), is_cut)
        has_header = data[:2] == b"\x1f\x8b" or (data[0] & 15 == 8 and int.from_bytes(data[:2]) % 31 == 0)
        page = (inflating := zlib.decompressobj(47 if has_header else -15)).decompress(data, LARGEST_RECORD + 1)
        if inflating.eof or is_cut or len(page) > LARGEST_RECORD:
            return page
    except (OSError, zlib.error):
        pass
    return BadPage(f"its {coding} body is truncated or damaged.")


def _unpacked(data: bytes, codec: str, is_cut: bool) -> bytes:
    """A read that fails gives nothing, so a body that is known to be cut is read in small steps."""
    stream, page = pa.CompressedInputStream(pa.BufferReader(data), codec), bytearray()
    with suppress(*[OSError] * is_cut):
        while len(page) <= LARGEST_RECORD and (part := stream.read(16 if is_cut else BLOCK_SIZE)):
            page += part
    return bytes(page)


def _block(shard: Shard, pages: list[tuple[str, bytes | BadPage, str]], others: Counter[str]) -> Records:
    columns = {name: [page[at] for page in pages] for at, name in enumerate(("id", "html", CONTENT_TYPE))}
    return Records(shard, range(1, len(pages) + 1), columns, ["id", "html"], "page", left_out=others)
