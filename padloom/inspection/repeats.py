"""Finds texts that stand twice in a split or in two splits, and where they stand in the files."""

from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

import numpy as np
from datasets import Dataset

from loading_scripts.core.counts import Counts
from loading_scripts.core.provenance import Provenance
from loading_scripts.files.errors import FormatError
from loading_scripts.tokens.tokenizers import Tokenizer
from padloom.fetch.tables import tables_of
from padloom.formats.format import Format
from padloom.inspection.keys import Keys, keys_for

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


def find_repeats(
    splits: Mapping[str, Dataset], format: Format, tokenizer: Tokenizer
) -> tuple[dict[str, Repeats], Repeats]:
    """Each split's duplicates, and the leaks between splits. It keeps 8 bytes for each row."""
    exact, loose = keys_for(splits, format, tokenizer)
    duplicates = {}
    for name, split in splits.items():
        keys = _all_keys(split, exact)
        values, counts = np.unique(keys, return_counts=True)
        examples = _examples({name: split}, format, exact, {name: keys}, values[counts > 1])
        duplicates[name] = Repeats(len(keys) - len(values), examples)
    if len(splits) == 1:
        return duplicates, Repeats(0, [])
    by_split = {name: _all_keys(split, loose) for name, split in splits.items()}
    leaked = _in_several(by_split)
    return duplicates, Repeats(len(leaked), _examples(splits, format, loose, by_split, leaked))


def _examples(
    splits: Mapping[str, Dataset], format: Format, keys_of: Keys, keys: dict[str, np.ndarray], wanted: np.ndarray
) -> list[Repeat]:
    among, column = np.concatenate(list(keys.values())), keys_of.columns[0]
    shown = list(islice(dict.fromkeys(among[np.isin(among, wanted)].tolist()), MOST_EXAMPLES))
    rows = {name: _rows_with(keys[name], shown) for name in splits}
    places = {name: _places(split, name, format, keys_of, rows[name]) for name, split in splits.items()}
    examples = []
    for key in shown:
        first, *_ = names = [name for name in splits if key in rows[name]]
        text = splits[first].with_format(None, [column])[rows[first][key][0]][column] if column in format.text else None
        text = " ".join(filter(None, text)) if isinstance(text, list) else text
        examples.append(Repeat(text and text[:200], {name: places[name][key] for name in names}))
    return examples


def find_shared_sources(splits: Mapping[str, Dataset], format: Format) -> Repeats:
    having = {name: split for name, split in splits.items() if {format.source, "part"} <= split.features.keys()}
    if len(having) < 2:
        return Repeats(0, [])
    keys = {name: _all_keys(split, Keys([str(format.source)])) for name, split in having.items()}
    shared, examples = _in_several(keys), []
    for key in shared[:MOST_EXAMPLES].tolist():
        rows = {name: at[key] for name in keys if (at := _rows_with(keys[name], [key]))}
        name, (first, *_) = next(iter(rows.items()))
        source = str(having[name].with_format(None, [format.source])[first][format.source])
        examples.append(Repeat(source[:200], {name: [f"row {n}" for n in at] for name, at in rows.items()}))
    return Repeats(len(shared), examples)


def _all_keys(split: Dataset, keys_of: Keys) -> np.ndarray:
    return np.concatenate(list(map(keys_of, tables_of(split.select_columns(keys_of.columns)))))


def _in_several(keys: Mapping[str, np.ndarray]) -> np.ndarray:
    values, counts = np.unique(np.concatenate(list(map(np.unique, keys.values()))), return_counts=True)
    return values[counts > 1]


def _rows_with(keys: np.ndarray, wanted: list[int]) -> dict[int, list[int]]:
    rows = {key: np.flatnonzero(keys == np.uint64(key))[:MOST_PLACES].tolist() for key in wanted}
    return {key: found for key, found in rows.items() if found}


def _places(
    split: Dataset, name: str, format: Format, keys_of: Keys, rows: dict[int, list[int]]
) -> dict[int, list[str]]:
    """Rows don't store their lines, so the files are read again, up to the last text that is looked for."""
    if format.source in split.features and "part" in split.features:
        parts = split.with_format(None, [format.source, "part"])
        return {key: [f"{parts[n][format.source]}, part {parts[n]['part']}" for n in at] for key, at in rows.items()}

    (build, *other_builds) = Provenance.of(split).builds
    pipeline = None if other_builds else build.pipeline
    places: dict[int, list[str]] = {key: [] for key in rows}
    if rows and pipeline is not None and name in pipeline.splits and set(keys_of.columns) <= set(pipeline.features):
        with suppress(OSError, FormatError):  # The files have changed since.
            if pipeline.notes is None:
                pipeline.survey()
            for _, table, records in pipeline.located(pipeline.splits[name], defaultdict(Counts), name):
                found_keys = keys_of(table)
                for index in np.flatnonzero(np.isin(found_keys, np.array(list(rows), np.uint64))).tolist():
                    if len(places[key := int(found_keys[index])]) < len(rows[key]):
                        places[key].append(str(records.place(index)))
                if all(len(places[key]) == len(rows[key]) for key in rows):
                    break
    return {key: places[key] if len(places[key]) == len(at) else [f"row {n}" for n in at] for key, at in rows.items()}
