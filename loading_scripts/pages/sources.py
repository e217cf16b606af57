"""Finds the reader for a file of pages: an HTML file, a WARC file, or records with an `html` column."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from loading_scripts.core.arrays import batched
from loading_scripts.files.data_files import BLOCK_SIZE, DataFile, Shard
from loading_scripts.files.errors import FormatError
from loading_scripts.files.limits import LARGEST_RECORD
from loading_scripts.files.readers import READERS, Reader, Records
from loading_scripts.files.readers.records import among
from loading_scripts.pages.warc import WarcReader

PAGE_SUFFIXES = (".html", ".htm")


def page_reader(file: DataFile) -> Reader | None:
    """It is `None` for a file of records."""
    start = b"" if file.suffix in PAGE_SUFFIXES else file.start()
    if file.suffix == ".warc" or start.startswith(b"WARC/"):
        return WarcReader()
    is_markup = file.suffix not in (READERS.keys() - {".txt"}) and start.lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"<")
    return PageFileReader() if file.suffix in PAGE_SUFFIXES or is_markup else None


@dataclass
class PageFileReader(Reader):
    def read(self, shard: Shard, keys: Sequence[str]) -> Iterator[Records]:
        return self.read_all([shard], keys)

    def read_all(self, shards: Iterable[Shard], keys: Sequence[str]) -> Iterator[Records]:
        pages = ((shard, _bytes(shard.file) if "html" in among(keys, ["html"]) else b"") for shard in shards)
        for block in batched(
            pages, lambda page: 1024 + len(page[1] if isinstance(page[1], bytes) else b""), 2 * BLOCK_SIZE
        ):
            files, contents = [shard.file for shard, _ in block], [content for _, content in block]
            yield Records(block[0][0], range(len(block)), {"html": contents}, ["html"], files=files)


def _bytes(file: DataFile) -> bytes | FormatError:
    """An error takes the page's place, as it may be one to skip."""
    try:
        with file.open() as stream:
            return stream.read(LARGEST_RECORD + 1)
    except FormatError as error:
        return error
