"""Reads a JSON file of any size in bounded memory."""

import json
import re
from collections.abc import Callable, Iterator
from typing import Any, TextIO

from loading_scripts.files.data_files import BLOCK_SIZE, Place, Shard
from loading_scripts.files.errors import FormatError
from loading_scripts.files.limits import LARGEST_RECORD, TOO_LARGE
from loading_scripts.files.readers.json_values import DECODER, check_depth, syntax_error

SPACE = re.compile(r"[ \t\r\n]*")
BETWEEN_OBJECTS = re.compile(r"\},[ \t\n]*\{")
MOST_ITEMS = 1024
"""In one block of an array. With several thousand, a build gets slower as it goes on."""


class Scanner:
    """Takes the values of one big JSON array or object from a window that slides over its text."""

    def __init__(self, shard: Shard, stream: TextIO) -> None:
        self.shard, self.stream = shard, stream
        self.text, self.at, self.lines_before, self.slides = "", 0, 0, 0

    def blocks(self, read_lines: Callable[[str], Any] | None = None) -> Iterator[Any]:
        """The items of the array that begins here, in lists, or as `read_lines` gives a run that it takes."""
        self._take("[")
        items: list[Any] = []
        slides, tried = self.slides, -1
        more = self.peek() != "]" or self._take("]") != "]"
        while more:
            if read_lines and not items and tried < self.slides:
                tried = self.slides
                yield from self._as_lines(read_lines)
            items.append(self.item())
            more = self._take(",]") == ","
            if self.slides > slides or len(items) == MOST_ITEMS or not more:
                yield items
                items, slides = [], self.slides

    def _as_lines(self, read_lines: Callable[[str], Any]) -> Iterator[Any]:
        """Offer the window's whole objects as JSON Lines. A break that falls inside a value makes them invalid."""
        if self.peek() == "{" and (between := BETWEEN_OBJECTS.search(self.text, self.at)):
            end, mark = self.text.rfind(between[0]), between[0].replace("\n", "\t")
            if block := read_lines(self.text[self.at : end + 1].replace("\n", "\t").replace(mark, "}\n{")):
                self.at = end + len(mark) - 1
                yield block

    def keys(self) -> Iterator[str]:
        """Those of the object that begins here. The caller takes each one's value."""
        self._take("{")
        more = self.peek() != "}" or self._take("}") != "}"
        while more:
            key = self.item()
            self._take(":")
            yield str(key)
            more = self._take(",}") == ","

    def skip(self) -> None:
        for _ in self.blocks() if self.peek() == "[" else [self.item()]:
            pass

    def finish(self) -> None:
        if self.peek():
            raise self._error(json.JSONDecodeError("Text after the end", self.text, self.at))

    def item(self) -> Any:
        self.peek()
        while True:
            try:
                item, end = DECODER.raw_decode(self.text, self.at)
                check_depth(item, self.text, self.at, end)
                self.at = end
                return item
            except json.JSONDecodeError as error:
                at_the_edge = error.msg.startswith("Unterminated") or len(self.text) - error.pos < 16
                if not (at_the_edge and self._slide()):
                    raise self._error(error) from None
            except (ValueError, RecursionError) as error:
                raise self._error(error) from None

    def peek(self) -> str:
        """The next character that is not white space, or `""` at the end."""
        while True:
            self.at = SPACE.match(self.text, self.at).end()  # type: ignore[union-attr]
            if self.at < len(self.text) or not self._slide():
                return self.text[self.at : self.at + 1]

    def _take(self, expected: str) -> str:
        if not (char := self.peek()) or char not in expected:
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
        return syntax_error(place, error, "The file must be one array of records, or one object that holds them.")

    def _place(self, at: int) -> Place:
        return Place(self.shard, self.lines_before + self.text.count("\n", 0, at) + 1)
