"""Finds texts that stand twice in a split or in two splits, and where they stand in the files."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

import numpy as np
import pyarrow as pa
import xxhash
from datasets import Dataset

from loading_scripts.core.origins import origin
from loading_scripts.core.provenance import Provenance
from loading_scripts.files.errors import FormatError
from padloom.fetch.tables import tables_of
from padloom.formats.format import Format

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


def find_repeats(splits: Mapping[str, Dataset], format: Format) -> tuple[dict[str, Repeats], Repeats]:
    """Each split's duplicates, and the leaks between splits. It keeps 8 bytes for each row."""
    columns = _key_columns(format, splits)
    keys = {
        name: np.concatenate([_keys(table, columns) for table in tables_of(split.select_columns(columns))])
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
        name: _places(split, name, format, columns, _rows_with(keys[name], shown_twice[name] + shown_leaks))
        for name, split in splits.items()
    }

    def example(key: int, names: list[str]) -> Repeat:
        names = [name for name in names if key in places[name]]
        row = splits[names[0]].with_format(None, columns[:1] if columns[0] in format.text else [])[
            int(np.argmax(keys[names[0]] == np.uint64(key)))
        ]
        text = row[columns[0]] if columns[0] in format.text else None
        text = " ".join(filter(None, text)) if isinstance(text, list) else text
        return Repeat(text and text[:200], {name: places[name][key] for name in names})

    duplicates = {
        name: Repeats(len(keys[name]) - len(distinct[name][0]), [example(key, [name]) for key in shown_twice[name]])
        for name in splits
    }
    return duplicates, Repeats(len(leaked), [example(key, list(splits)) for key in shown_leaks])


def find_shared_sources(splits: Mapping[str, Dataset], format: Format) -> Repeats:
    having = {
        name: split.select_columns(format.source) for name, split in splits.items() if format.source in split.features
    }
    keys = {
        name: np.concatenate([_keys(t, t.column_names) for t in tables_of(split)])
        for name, split in having.items()
        if len(having) > 1
    }
    values, counts = np.unique(
        np.concatenate([np.zeros(0, np.uint64), *map(np.unique, keys.values())]), return_counts=True
    )
    examples = []
    for key in values[counts > 1][:MOST_EXAMPLES].tolist():
        rows = {name: at[key] for name in keys if (at := _rows_with(keys[name], [key]))}
        name, (first, *_) = next(iter(rows.items()))
        source = str(having[name].with_format(None)[first][format.source])
        examples.append(Repeat(source[:200], {name: [f"row {n}" for n in at] for name, at in rows.items()}))
    return Repeats(int((counts > 1).sum()), examples)


def _key_columns(format: Format, splits: Mapping[str, Dataset]) -> list[str]:
    """Those of the text, or else of the ids or vectors, or else all that the splits share."""
    first, *others = splits.values()
    shared = [name for name in first.column_names if all(name in other.features for other in others)]
    if not shared:
        raise ValueError("The splits have no column in common. Inspect one at a time.")
    length = format.length(shared)
    return [name for name in format.text if name in shared] or ([length.column] if length else shared)


def _keys(table: pa.Table, columns: list[str]) -> np.ndarray:
    """A hash of each row's contents, with white space folded."""
    rows = zip(*(_contents(table[name].combine_chunks()) for name in columns), strict=True)
    return np.fromiter((xxhash.xxh3_64_intdigest(b"\n".join(parts)) for parts in rows), np.uint64, len(table))


def _contents(column: pa.Array) -> Iterator[bytes]:
    bounds = np.arange(len(column) + 1)
    while hasattr(column, "flatten") and hasattr(column, "value_lengths"):
        bounds = np.concatenate([[0], column.value_lengths().fill_null(0).to_numpy().cumsum()])[bounds]
        column = column.flatten()
    spans = zip(bounds[:-1].tolist(), bounds[1:].tolist(), strict=True)
    if pa.types.is_string(column.type) or pa.types.is_large_string(column.type):
        texts = column.fill_null("").to_pylist()
        return (" ".join(" ".join(texts[start:end]).split()).encode() for start, end in spans)
    if not (pa.types.is_integer(column.type) or pa.types.is_floating(column.type)):
        return (repr(column[start:end].to_pylist()).encode() for start, end in spans)
    numbers = column.to_numpy(zero_copy_only=False).astype(np.float64)
    return (numbers[start:end].tobytes() for start, end in spans)


def _rows_with(keys: np.ndarray, wanted: list[int]) -> dict[int, list[int]]:
    rows = {key: np.flatnonzero(keys == np.uint64(key))[:MOST_PLACES].tolist() for key in wanted}
    return {key: found for key, found in rows.items() if found}


def _places(
    split: Dataset, name: str, format: Format, columns: list[str], rows: dict[int, list[int]]
) -> dict[int, list[str]]:
    """Rows don't store their lines, so the files are read again, up to the last text that is looked for."""
    if format.source in split.features and "part" in split.features:
        parts = split.with_format(None, [format.source, "part"])
        return {key: [f"{parts[n][format.source]}, part {parts[n]['part']}" for n in at] for key, at in rows.items()}

    (build, *other_builds) = Provenance.of(split).builds
    builder = None if other_builds else build.builder
    places: dict[int, list[str]] = {key: [] for key in rows}
    if rows and builder is not None and name in builder.files and set(columns) <= set(builder.info.features):
        with suppress(OSError, FormatError):  # The files have changed since.
            for shard, table in builder.read_again(name):
                found_keys = _keys(table, columns)
                for index in np.flatnonzero(np.isin(found_keys, np.array(list(rows), np.uint64))).tolist():
                    if len(places[key := int(found_keys[index])]) < len(rows[key]):
                        places[key].append(origin(table, index, shard))
                if all(len(places[key]) == len(rows[key]) for key in rows):
                    break
    return {key: places[key] if len(places[key]) == len(at) else [f"row {n}" for n in at] for key, at in rows.items()}
