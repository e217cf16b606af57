"""Looks up keys, dotted ones too, in records that are dicts."""

from collections.abc import Sequence
from typing import Any

from loading_scripts.files.data_files import Place, Shard
from loading_scripts.files.readers.records import EVERY, Records, matches, twice

ABSENT: Any = object()


class Twice:
    """Stands in for the value of a key that a JSON object has twice."""

    def __repr__(self) -> str:
        return "given twice"


def from_dicts(shard: Shard, numbers: Any, dicts: Sequence[dict[str, Any]], keys: Sequence[str], unit: str) -> Records:
    if not dicts:
        return Records(shard, numbers, {}, [], unit)
    columns: dict[str, list[Any]] = {EVERY: list(dicts)} if EVERY in keys else {}
    present = sorted(set().union(*dicts))
    for key in keys:
        if not may_be_among(key, present):
            continue
        values = [record[key] if key in record else _look_up(record, key) for record in dicts]
        kinds = list(map(type, values))
        if Twice in kinds:
            raise twice(Place(shard, numbers[kinds.index(Twice)], unit), key)
        if (absent := kinds.count(object)) < len(values):
            columns[key] = [None if value is ABSENT else value for value in values] if absent else values
    return Records(shard, numbers, columns, all_names(dicts[0], present), unit, last_row=list(dicts[-1].values()))


def may_be_among(key: str, names: Sequence[str]) -> bool:
    """Whether a record with some of these names can have a value for the key."""
    return bool(matches(key, names) or matches(key.partition(".")[0], names))


def depth_of(values: list[Any]) -> int:
    """How many levels of lists and objects the deepest of the values has."""
    depth = 0
    while values := [value for value in values if isinstance(value, list | dict)]:
        values = [item for value in values for item in (value.values() if isinstance(value, dict) else value)]
        depth += 1
    return depth


def _look_up(record: Any, key: str) -> Any:
    if record is None or isinstance(record, Twice):
        return record
    if not isinstance(record, dict):
        return ABSENT
    names = list(record)
    if found := matches(key, names):
        return record[names[found[0]]] if len(found) == 1 else Twice()
    outer, dot, inner = key.partition(".")
    return _look_up(_look_up(record, outer), inner) if dot else ABSENT


def all_names(first: dict[str, Any], present: Sequence[str]) -> list[str]:
    """The first record's keys, with those of the objects directly inside it, and then the keys of other records."""
    paths = [
        path
        for key, value in first.items()
        for path in ([f"{key}.{inner}" for inner in value] if isinstance(value, dict) and value else [key])
    ]
    return paths + [name for name in present if name not in first]
