"""Reads raw pages: one from each HTML file, or one from each record with an `html` column."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from loading_scripts.core.counts import Counts
from loading_scripts.files.data_files import DataFile, Place, Shard
from loading_scripts.files.errors import FormatError, listed, shown
from loading_scripts.files.limits import LARGEST_RECORD, TOO_LARGE
from loading_scripts.files.readers import Reader, ReaderOptions, open_reader
from loading_scripts.pages.decoding import BadPage, decode_page
from loading_scripts.pages.outline import Outline, outline_of

PAGE_SUFFIXES = (".html", ".htm")
KEYS = ("html", "id")


def record_reader(file: DataFile) -> Reader | None:
    """The reader of a file of records, or `None` if the file is a page."""
    if file.suffix in PAGE_SUFFIXES:
        return None
    with file.open() as raw:
        if raw.read(1024).lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"<"):
            return None
    return open_reader(file, KEYS, ReaderOptions())


@dataclass
class PageReader:
    names: Mapping[DataFile, str]
    skip_bad: bool

    def read(self, shard: Shard, counts: Counts) -> Iterator[tuple[str, Outline]]:
        """The source and the outline of each page."""
        for source, place, content in self._contents(shard):
            counts.read += 1
            try:
                outline = outline_of(_text(content, shard.file.encoding, counts))
            except (BadPage, FormatError) as problem:
                message = f"{place}: {problem}" if isinstance(problem, BadPage) else str(problem)
                if not self.skip_bad:
                    raise FormatError(f'{message} To leave such pages out, pass bad_pages="skip".') from None
                counts.skip(message)
            else:
                yield source, outline

    def _contents(self, shard: Shard) -> Iterator[tuple[str, object, Any]]:
        file, name = shard.file, self.names[shard.file]
        if (reader := record_reader(file)) is None:
            yield name, file.name, file
            return
        before, seen = shard.lines_before(), shard.start > 0
        for records in reader.read(shard, KEYS):
            if "html" not in records.columns and not seen:
                raise FormatError(
                    f"{records.place(0)}: there is no column 'html'; the columns are {listed(records.names)}. "
                    "Store each page under that name."
                )
            seen = True
            for number, html, key in zip(records.numbers, *map(records.values, KEYS), strict=True):
                place = Place(Shard(file), before + number, records.unit)
                source = f"{name}:{place.number}" if key is None else str(key).encode(errors="replace").decode()
                yield source, place, html


def _text(content: object, encoding: str | None, counts: Counts) -> str:
    if isinstance(content, DataFile):
        with content.open() as raw:
            content = raw.read(LARGEST_RECORD + 1)
    if not isinstance(content, str | bytes):
        found = "null or missing" if content is None else f"{shown(content)}, not text"
        raise BadPage(f"'html' is {found}. Store the page as a string.")
    if len(content) > LARGEST_RECORD:
        raise BadPage(f"the page is {TOO_LARGE}. Divide it.")
    if isinstance(content, str):
        return content
    text, replaced = decode_page(content, encoding)
    counts.losses["read with a few undecodable bytes"] += replaced > 0
    return text
