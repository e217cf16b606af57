"""Reads the pages of a WARC file: its HTML responses with the status 200."""

import re
import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import IO, Any

import pyarrow as pa
from warcio.archiveiterator import WARCIterator
from warcio.bufferedreaders import ChunkedDataReader
from warcio.exceptions import ArchiveLoadFailed

from loading_scripts.files.compression import decompressed
from loading_scripts.files.data_files import BLOCK_SIZE, DataFile, Shard, Window
from loading_scripts.files.errors import FormatError, shown
from loading_scripts.files.limits import LARGEST_RECORD
from loading_scripts.files.readers.records import Reader, Records, Signs
from loading_scripts.pages.decoding import BadPage

CONTENT_TYPE = "\0content type"
MEMBER = re.compile(rb"\x1f\x8b\x08")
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

    def can_cut(self, file: DataFile) -> bool:
        return file.compression == ".gz" and file.seekable

    def cuts(self, file: DataFile, step: int) -> list[int]:
        """A crawler compresses each record by itself, so a reader can start at any gzip member."""
        starts: list[int] = []
        with file.raw() as raw:
            at, size = step, file.size
            while at < size:
                raw.seek(at)
                data = raw.read(BLOCK_SIZE // 4)
                found = next((m.start() for m in MEMBER.finditer(data) if _begins_record(data[m.start() :])), None)
                starts += [] if found is None else [at + found]
                at += len(data) if found is None else found + step
        return starts


def _begins_record(data: bytes) -> bool:
    with suppress(zlib.error):
        return zlib.decompressobj(31).decompress(data, 7) == b"WARC/1."
    return False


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


def _records(stream: IO[bytes], file: DataFile) -> Iterator[Any]:
    """warcio would take the end of a cut file for the end of its last record."""
    try:
        records = WARCIterator(stream)
        for record in records:
            whole = record.raw_stream
            yield record
            records.read_to_end()
            if getattr(whole, "limit", 1) or records.err_count:
                url = shown(record.rec_headers.get_header("WARC-Target-URI"), 200)
                raise FormatError(
                    f"{file.name}: the record of {url} is cut, or has a wrong length. Copy the file again."
                )
    except (ArchiveLoadFailed, EOFError, AttributeError) as error:
        raise FormatError(
            f"{file.name}: this is no whole WARC file ({shown(str(error), 120)}). Copy it again."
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
            stream = pa.CompressedInputStream(pa.BufferReader(data), coding.replace("br", "brotli"))
            return stream.read(LARGEST_RECORD + 1)
        has_header = data[:2] == b"\x1f\x8b" or (data[0] & 15 == 8 and int.from_bytes(data[:2]) % 31 == 0)
        page = (inflating := zlib.decompressobj(47 if has_header else -15)).decompress(data, LARGEST_RECORD + 1)
        if inflating.eof or is_cut or len(page) > LARGEST_RECORD:
            return page
    except (OSError, zlib.error):
        pass
    return BadPage(f"its {coding} body is cut or damaged.")


def _block(shard: Shard, pages: list[tuple[str, bytes | BadPage, str]], others: Counter[str]) -> Records:
    columns = {name: [page[at] for page in pages] for at, name in enumerate(("id", "html", CONTENT_TYPE))}
    return Records(shard, range(1, len(pages) + 1), columns, ["id", "html"], "page", signs=Signs(left_out=others))
