"""Finds texts that stand twice in a split or in two splits, and where they stand in the files."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
import xxhash
from datasets import Dataset

from loading_scripts.core.errors import FormatError
from loading_scripts.core.origins import origin
from padloom.lengths import length_column, tables_of

MOST_EXAMPLES = 20
MOST_PLACES = 5


@dataclass
class Repeat:
    text: str | None
    """Its start, or `None` if the rows hold only numbers."""
    places: dict[str, list[str]]
    """For each split, the first few files and lines."""


@dataclass
class Repeats:
    count: int
    examples: list[Repeat]


def find_repeats(splits: Mapping[str, Dataset], builder: Any) -> tuple[dict[str, Repeats], Repeats]:
    """Each split's duplicates, and the leaks between splits. It keeps 8 bytes for each row."""
    keys = {
        name: np.concatenate([_keys(table) for table in tables_of(split.select_columns(_key_columns(split.features)))])
        for name, split in splits.items()
    }
    distinct = {name: np.unique(values, return_counts=True) for name, values in keys.items()}
    doubled = {name: values[counts > 1] for name, (values, counts) in distinct.items()}
    values, counts = np.unique(np.concatenate([values for values, _ in distinct.values()]), return_counts=True)
    leaked = values[counts > 1]

    def first_few(wanted: np.ndarray, among: np.ndarray) -> list[int]:
        return list(islice(dict.fromkeys(among[np.isin(among, wanted)].tolist()), MOST_EXAMPLES))

    shown_twice = {name: first_few(doubled[name], keys[name]) for name in splits}
    shown_leaks = first_few(leaked, np.concatenate(list(keys.values())))
    places = {
        name: _places(splits[name], name, keys[name], shown_twice[name] + shown_leaks, builder) for name in splits
    }

    def example(key: int, names: list[str]) -> Repeat:
        names = [name for name in names if key in places[name]]
        row = splits[names[0]].with_format(None)[int(np.argmax(keys[names[0]] == np.uint64(key)))]
        text = row.get("sentence", " ".join(row["paragraph"]) if "paragraph" in row else None)
        return Repeat(text and text[:200], {name: places[name][key] for name in names})

    duplicates = {
        name: Repeats(len(keys[name]) - len(distinct[name][0]), [example(key, [name]) for key in shown_twice[name]])
        for name in splits
    }
    return duplicates, Repeats(len(leaked), [example(key, list(splits)) for key in shown_leaks])


def _key_columns(names: Any) -> list[str]:
    return [name for name in ("sentence", "sentence_pair") if name in names] or [length_column(names)]


def _keys(table: pa.Table) -> np.ndarray:
    """A hash of each row's text, white space folded, or else of its ids or vectors."""
    rows = zip(*(_contents(table[name].combine_chunks()) for name in _key_columns(table.column_names)), strict=True)
    return np.fromiter((xxhash.xxh3_64_intdigest(b"\n".join(parts)) for parts in rows), np.uint64, len(table))


def _contents(column: pa.Array) -> Iterator[bytes]:
    bounds = np.arange(len(column) + 1)
    while hasattr(column, "flatten") and hasattr(column, "value_lengths"):
        bounds = np.concatenate([[0], column.value_lengths().to_numpy().cumsum()])[bounds]
        column = column.flatten()
    spans = zip(bounds[:-1].tolist(), bounds[1:].tolist(), strict=True)
    if pa.types.is_string(column.type) or pa.types.is_large_string(column.type):
        texts = column.fill_null("").to_pylist()
        return (" ".join(" ".join(texts[start:end]).split()).encode() for start, end in spans)
    numbers = column.to_numpy().astype(np.float64)
    return (numbers[start:end].tobytes() for start, end in spans)


def _places(split: Dataset, name: str, keys: np.ndarray, wanted: list[int], builder: Any) -> dict[int, list[str]]:
    """Rows don't store their lines, so the files are read again, up to the last text that is looked for."""
    rows = {key: np.flatnonzero(keys == np.uint64(key))[:MOST_PLACES].tolist() for key in wanted}
    rows = {key: found for key, found in rows.items() if found}
    if "source" in split.features and "part" in split.features:
        pages = split.select_columns(["source", "part"]).with_format(None)
        return {key: ["{source}, part {part}".format(**pages[row]) for row in found] for key, found in rows.items()}

    places: dict[int, list[str]] = {key: [] for key in rows}
    if rows and builder is not None and name in builder.files:
        with suppress(OSError, FormatError):  # The files have changed since.
            for shard, table in builder.read_again(name):
                found_keys = _keys(table)
                for index in np.flatnonzero(np.isin(found_keys, np.array(list(rows), np.uint64))).tolist():
                    if len(places[key := int(found_keys[index])]) < len(rows[key]):
                        places[key].append(origin(table, index, shard))
                if all(len(places[key]) == len(rows[key]) for key in rows):
                    break
    return {key: places[key] if len(places[key]) == len(at) else [f"row {n}" for n in at] for key, at in rows.items()}
