"""Parses the regular blocks of JSON Lines with Arrow, which is much faster than `json`.

Arrow guesses types and tells no line numbers. So it gets only blocks in which every line is one object or empty, and
the wanted values have the plain types of the first line's. `json` reads all others, and says what is wrong with them.
"""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import json

from loading_scripts.files.data_files import BLOCK_SIZE, Place
from loading_scripts.files.errors import FormatError
from loading_scripts.files.limits import DEEPEST_JSON
from loading_scripts.files.line_blocks import in_arrow_memory
from loading_scripts.files.readers.json_values import parse_object
from loading_scripts.files.readers.nested import all_names, from_dicts, may_be_among
from loading_scripts.files.readers.records import EVERY, Records, matches

TYPES = {str: pa.string(), int: pa.int64(), float: pa.float64(), bool: pa.bool_()}
FEWEST_LINES = 50
"""Fewer or longer lines gain nothing."""
LARGEST_BLOCK = 8 * BLOCK_SIZE
"""Arrow takes several times the memory of what it reads."""


def regular_records(data: bytes, start: Place, keys: Sequence[str]) -> Records | None:
    """The lines of `data`, of which the first is at `start`, or `None` if they need a closer look."""
    if EVERY in keys or len(data) > LARGEST_BLOCK or (lines := _lines_of_objects(data)) is None:
        return None
    numbers, starts, ends = lines
    try:
        first, last = (parse_object(data[starts[at] : ends[at]].decode(), start) for at in (0, -1))
        types = _types(first, keys)
        if None in types.values():
            return None
        options = json.ParseOptions(explicit_schema=pa.schema(types))
        table = json.read_json(in_arrow_memory(data), json.ReadOptions(False, len(data) + 1), options).combine_chunks()
        table.validate(full=True)
        present = set(table.column_names)
    except (FormatError, pa.ArrowException, UnicodeError):
        return None
    if len(table) != len(ends) or (columns := _columns(table.to_batches()[0], first, keys)) is None:
        return None
    if any(
        _was_no_float(key.rpartition(".")[2], column, data)
        for key, column in columns.items()
        if column.type == pa.float64()
    ):
        return None
    both = from_dicts(start.shard, [], [first, last], [], start.unit)
    return replace(both, numbers=start.number + numbers, columns=columns, names=all_names(first, sorted(present)))


def _lines_of_objects(data: bytes) -> tuple[np.ndarray, np.ndarray, np.ndarray] | None:
    """The index, start and end of each line but the empty ones, if all are in braces and have few brackets."""
    codes = np.frombuffer(data, np.uint8)
    ends = np.append(np.flatnonzero(codes == ord("\n")), len(data))
    starts = np.append(0, ends[:-1] + 1)
    numbers = np.flatnonzero(starts < ends)
    starts, ends = starts[numbers], ends[numbers]
    if len(ends) < FEWEST_LINES or (codes[starts] != ord("{")).any() or (codes[ends - 1] != ord("}")).any():
        return None
    brackets = np.flatnonzero(codes | 0x20 == ord("{"))  # That bit turns [ into {.
    return (numbers, starts, ends) if np.diff(brackets.searchsorted(ends), prepend=0).max() <= DEEPEST_JSON else None


def _inner_keys(record: dict[str, Any], keys: Sequence[str]) -> dict[str, list[str]]:
    """For each of a record's objects that dotted keys reach into, the rest of those keys."""
    found: dict[str, list[str]] = {}
    for outer, dot, inner in (key.partition(".") for key in keys if not matches(key, list(record))):
        if dot and isinstance(record.get(outer), dict):
            found.setdefault(outer, []).append(inner)
    return found


def _types(record: dict[str, Any], keys: Sequence[str]) -> dict[str, pa.DataType | None]:
    inner = {outer: _types(record[outer], own) for outer, own in _inner_keys(record, keys).items()}
    structs = {outer: None if None in own.values() else pa.struct(own) for outer, own in inner.items()}
    return structs | {key: _type(record[key]) for key in keys if key in record}


def _columns(rows: pa.RecordBatch, first: dict[str, Any], keys: Sequence[str]) -> dict[str, pa.Array] | None:
    """Where a record lacks a key, it may have it in another spelling. Then there are none."""
    columns, names = {key: rows[key] for key in keys if key in first}, rows.schema.names
    for outer, own in _inner_keys(first, keys).items():
        if rows[outer].null_count or any(matches(f"{outer}.{key}", names) for key in own):
            return None
        if (inner := _columns(pa.RecordBatch.from_struct_array(rows[outer]), first[outer], own)) is None:
            return None
        columns |= {f"{outer}.{key}": column for key, column in inner.items()}
        keys = [key for key in keys if key not in (f"{outer}.{name}" for name in own)]
    unsure = (key for key in keys if key not in columns or columns[key].null_count)
    return None if any(may_be_among(key, [*set(names) - ({key} & columns.keys())]) for key in unsure) else columns


def _type(value: Any) -> pa.DataType | None:
    if isinstance(value, list) and value and type(value[0]) in (str, int):
        return pa.list_(TYPES[type(value[0])])
    return TYPES.get(type(value))


def _was_no_float(key: str, column: pa.Array, data: bytes) -> bool:
    """Arrow reads `1` as 1.0, and takes spellings of infinity that are no JSON."""
    if not pc.all(pc.is_finite(column)).as_py():
        return True
    whole = rb'%s"\s*:\s*-?\d+\s*[,}]' % re.escape(key if key.isascii() and key.isidentifier() else "").encode()
    return pc.any(pc.equal(pc.floor(column), column)).as_py() and re.search(whole, data) is not None
