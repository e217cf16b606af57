"""Lines that are Python literals of numbers in lists and tuples. They are parsed as JSON, and never evaluated."""

import re
from typing import Any

import numpy as np
import simdjson

from loading_scripts.files.errors import shown

SQUARE = bytes.maketrans(b"()", b"[]")
TO_JSON = [
    (re.compile(rb"(?<![\w.])(\d+)\.(?![\d.])"), rb"\1.0"),  # 1.
    (re.compile(rb"(?<![\d.])(?=\.\d)"), b"0"),  # .5
    (re.compile(rb"([\[,]\s*)\+(?=\d)"), rb"\1"),  # +1
    (re.compile(rb"(?<=[\d\]])\s*,(?=\s*\])"), b""),  # A trailing comma.
]
PADDING = ",; \t\n"
"""A spreadsheet fills a line up with empty cells."""
NOT_FINITE = re.compile(r"\b(nan|inf|infinity)\b|e\+?\d{3}", re.IGNORECASE)


class BadLine(Exception):
    """What is wrong with a line, and what to do. The field adds where it is."""


def parse_literal(parser: simdjson.Parser, value: Any) -> tuple[Any, int]:
    """The outer list of a line, or of a value that is written as one, and how many lists it holds in all."""
    line = value if isinstance(value, str) else repr(value)
    data = line.strip().rstrip(PADDING).strip('"').encode().translate(SQUARE)  # A CSV writer quotes the line.
    try:
        try:
            value = parser.parse(data)
        except ValueError:
            for pattern, replacement in TO_JSON:
                data = pattern.sub(replacement, data)
            value = parser.parse(data)
    except (ValueError, RuntimeError):
        value = None
    if isinstance(value, simdjson.Array):
        return value, data.count(b"[")
    if not data:
        raise BadLine(
            "this line is blank, but the same line of the other file is not. Both must have one line for each row."
        )
    if NOT_FINITE.search(line):
        raise BadLine("a value is not finite. Replace or remove every nan and inf.")
    raise BadLine(
        f"{shown(line.strip())} is not a complete list of numbers; it may be truncated. "
        "Write each line as Python's repr of lists or tuples."
    )


def numbers(array: Any) -> np.ndarray:
    """All numbers in a list, at any depth."""
    try:
        return np.frombuffer(array.as_buffer(of_type="d"))
    except TypeError:
        raise BadLine("a value is not a number. Write only numbers in the lists.") from None


def vectors(array: Any, width: int | None) -> np.ndarray:
    """A list of vectors as a matrix. `width` is that of all vectors so far."""
    if not isinstance(array, simdjson.Array) or set(map(type, array)) != {simdjson.Array}:
        raise BadLine("there is no list of vectors here. Write one, with at least one vector: [[0.5, 1.0], ...].")
    rows: Any = array
    widths = set(map(len, rows))
    width = width or len(rows[0])
    if widths != {width} or not width:
        wrong = min(widths - {width}, default=0)
        raise BadLine(f"a vector has {wrong} values, but the first one has {width}. Make them equally wide.")
    values = numbers(array)
    if len(values) != len(array) * width:
        raise too_deep()
    return values.reshape(-1, width)


def too_deep() -> BadLine:
    return BadLine("there is a list where a number should be. Check the nesting, and mode=.")
