"""Finds the groups, such as customers, whose records lie in more than one split."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from typing import Any

from datasets import Dataset

from loading_scripts.core.counts import Counts
from loading_scripts.core.provenance import Provenance
from loading_scripts.files.errors import FormatError, listed
from loading_scripts.pipeline.hold_outs import group_of
from padloom.fetch.tables import tables_of
from padloom.inspection.repeats import MOST_EXAMPLES, Repeat, Repeats

Block = tuple[str, list[Any], Callable[[int], object]]
"""A split, the groups of some of its records, and what gives the place of each."""


def find_shared_groups(splits: Mapping[str, Dataset], group_key: str | None) -> Repeats | None:
    """It is `None` if the groups are not known. Rows that don't store theirs are read again, if they are as loaded."""
    provenance = Provenance.of(splits)
    (build, *others), report = provenance.builds, provenance.report
    key = group_key or (report.options.get("group_key") if report else None)
    if key and all(key in split.features for split in splits.values()):
        return _shared(_stored(splits, key))
    if group_key:
        raise ValueError(f"Not every split has the column {listed([key])}. Load it with keep_columns=.")
    if not key or not report or others or build.pipeline is None:
        return None
    with suppress(OSError, FormatError, KeyError):  # The files or the splits have changed since.
        if all(len(split) == report.splits[name].counts["rows"] for name, split in splits.items()):
            return _shared(block for block in _read_again(build.pipeline, key) if block[0] in splits)
    return None


def _stored(splits: Mapping[str, Dataset], key: str) -> Iterator[Block]:
    for name, split in splits.items():
        done = 0
        for table in tables_of(split.select_columns(key)):
            yield name, table[key].to_pylist(), lambda at, done=done: f"row {done + at}"  # type: ignore[misc]
            done += len(table)


def _read_again(pipeline: Any, key: str) -> Iterator[Block]:
    if pipeline.notes is None:
        pipeline.survey()
    for shards in pipeline.source.shards.values():
        for split, records in pipeline.records(shards, defaultdict(Counts)):
            yield split, records.values(key), records.place


def _shared(blocks: Iterator[Block]) -> Repeats:
    places: dict[str, dict[str, object]] = defaultdict(dict)
    for split, values, place in blocks:
        for at, group in enumerate(map(group_of, values)):
            if group is not None and split not in places[group]:
                places[group][split] = place(at)
    shared = [(group, own) for group, own in places.items() if len(own) > 1]
    examples = [
        Repeat(group[:200], {split: [str(at)] for split, at in own.items()}) for group, own in shared[:MOST_EXAMPLES]
    ]
    return Repeats(len(shared), examples)
