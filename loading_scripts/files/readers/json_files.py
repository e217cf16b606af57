"""JSON Lines and JSON arrays, both in bounded memory."""

import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, TextIO

from loading_scripts.files.data_files import BLOCK_SIZE, DataFile, Place, Shard
from loading_scripts.files.errors import FormatError, shown
from loading_scripts.files.limits import DEEPEST_JSON, LARGEST_RECORD, TOO_LARGE
from loading_scripts.files.readers.nested import Twice, depth_of, from_dicts
from loading_scripts.files.readers.records import Reader, Records

SPACE = re.compile(r"[ \t\r\n]*")
MOST_ITEMS = 1024
"""In one block of an array. With several thousand, a build gets slower as it goes on."""


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    record = dict(pairs)
    if len(record) < len(pairs):
        record |= {key: Twice() for key, count in Counter(key for key, _ in pairs).items() if count > 1}
    return record


DECODER = json.JSONDecoder(object_pairs_hook=_object)


def parse_object(line: str, place: Place) -> dict[str, Any]:
    """One line of JSON Lines."""
    try:
        record = DECODER.decode(line)
        _check_depth(record, line, 0, len(line))
    except (ValueError, RecursionError) as error:
        raise _syntax_error(place, error, "Each line must be one whole JSON object.") from None
    if not isinstance(record, dict):
        raise _not_an_object(place, record)
    return record


def _check_depth(record: object, text: str, start: int, end: int) -> None:
    """Make the limit ours, and not a matter of how much stack Python has left."""
    many_brackets = (
        end - start > DEEPEST_JSON and text.count("[", start, end) + text.count("{", start, end) > DEEPEST_JSON
    )
    if many_brackets and depth_of([record]) > DEEPEST_JSON:
        raise RecursionError


def _syntax_error(place: Place, error: Exception, advice: str) -> FormatError:
    if not isinstance(error, json.JSONDecodeError):
        deep = f"is nested too deeply; the limit is {DEEPEST_JSON} levels"
        cause = deep if isinstance(error, RecursionError) else "holds a number that is too long"
    elif error.doc.strip() == "{":
        cause = "object is spread over several lines"
    elif error.msg.startswith("Unterminated") or not error.doc[error.pos :].strip():
        cause = "ends too early; it may have been cut"
    else:
        cause = f"is not valid at {shown(error.doc[error.pos : error.pos + 20])} ({error.msg.removesuffix(' at')})"
    return FormatError(f"{place}: the JSON {cause}. {advice}")


def _not_an_object(place: Place, value: object) -> FormatError:
    return FormatError(f"{place}: found {shown(value)}, but a record must be a JSON object with named fields.")


class JsonLinesReader(Reader):
    def read(self, shard: Shard, keys: Sequence[str]) -> Iterator[Records]:
        for first, lines in shard.lines():
            numbers = [number for number, line in enumerate(lines, first) if not line.isspace()]
            if numbers:
                dicts = [parse_object(lines[number - first], Place(shard, number)) for number in numbers]
                yield from_dicts(shard, numbers, dicts, keys, "line")

    def cuts(self, file: DataFile, step: int) -> list[int]:
        return file.line_starts(step)


class JsonArrayReader(Reader):
    def read(self, shard: Shard, keys: Sequence[str]) -> Iterator[Records]:
        done = 0
        with shard.text(by_line=False) as stream:
            for dicts in _ArrayScanner(shard, stream).blocks():
                numbers = range(done + 1, done + len(dicts) + 1)
                for number, record in zip(numbers, dicts, strict=True):
                    if not isinstance(record, dict):
                        raise _not_an_object(Place(shard, number, "record"), record)
                yield from_dicts(shard, numbers, dicts, keys, "record")
                done += len(dicts)


class _ArrayScanner:
    """Takes the items of one big JSON array from a window that slides over its text."""

    def __init__(self, shard: Shard, stream: TextIO) -> None:
        self.shard, self.stream = shard, stream
        self.text, self.at, self.lines_before, self.slides = "", 0, 0, 0

    def blocks(self) -> Iterator[list[Any]]:
        self._take("[")
        items: list[Any] = []
        slides = self.slides
        more = self._peek() != "]" or self._take("]") != "]"
        while more:
            items.append(self._item())
            more = self._take(",]") == ","
            if self.slides > slides or len(items) == MOST_ITEMS or not more:
                yield items
                items, slides = [], self.slides
        if self._peek():
            raise self._error(json.JSONDecodeError("Text after the array", self.text, self.at))

    def _item(self) -> Any:
        self._peek()
        while True:
            try:
                item, end = DECODER.raw_decode(self.text, self.at)
                _check_depth(item, self.text, self.at, end)
                self.at = end
                return item
            except json.JSONDecodeError as error:
                at_the_edge = error.msg.startswith("Unterminated") or len(self.text) - error.pos < 16
                if not (at_the_edge and self._slide()):
                    raise self._error(error) from None
            except (ValueError, RecursionError) as error:
                raise self._error(error) from None

    def _peek(self) -> str:
        """The next character that is not white space, or `""` at the end."""
        while True:
            self.at = SPACE.match(self.text, self.at).end()  # type: ignore[union-attr]
            if self.at < len(self.text) or not self._slide():
                return self.text[self.at : self.at + 1]

    def _take(self, expected: str) -> str:
        if not (char := self._peek()) or char not in expected:
            raise self._error(json.JSONDecodeError(f"Expecting {' or '.join(expected)}", self.text, self.at))
        self.at += 1
        return char

    def _slide(self) -> bool:
        if (pending := len(self.text) - self.at) > LARGEST_RECORD:
            raise FormatError(f"{self._place(self.at)}: the record is {TOO_LARGE}, or it never ends. Divide it.")
        # Doubling keeps the time for one huge record linear.
        if not (more := self.stream.read(max(BLOCK_SIZE, min(pending, LARGEST_RECORD - pending)))):
            return False
        self.lines_before += self.text.count("\n", 0, self.at)
        self.text, self.at, self.slides = self.text[self.at :] + more, 0, self.slides + 1
        return True

    def _error(self, error: Exception) -> FormatError:
        place = self._place(getattr(error, "pos", self.at))
        return _syntax_error(place, error, "The file must be one array of JSON objects.")

    def _place(self, at: int) -> Place:
        return Place(self.shard, self.lines_before + self.text.count("\n", 0, at) + 1)
