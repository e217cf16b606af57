"""The pipeline: a source's records become a format's rows."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from datasets import Features
from datasets.utils import tqdm

from loading_scripts.core.counts import Counts
from loading_scripts.fields.field import Field
from loading_scripts.files.data_files import DataFile, Shard
from loading_scripts.files.discovery import SPLITS
from loading_scripts.files.readers import Reader, Records
from loading_scripts.files.source import Source
from loading_scripts.pipeline.cache_key import cache_key
from loading_scripts.pipeline.hold_outs import HoldOut
from loading_scripts.pipeline.spool import spooled, unspooled
from loading_scripts.tokens.encoder import Encoder

COLUMNAR = (".parquet", ".arrow", ".feather")


@dataclass(eq=False)
class Pipeline:
    """Its steps are find, read, survey, split and encode. A consumer runs `survey` once, and then takes `tables`."""

    name: str
    config: Any
    source: Source
    fields: list[Field]
    """The main one comes first."""
    encoder: Encoder | None
    script: type
    """Its code counts in the cache key."""
    notes: list[str] | None = None
    """For the report. They are `None` until the survey has run."""
    spools: dict[object, Path] = field(default_factory=dict)
    """The records that the survey has kept, by their shards."""
    _readers: dict[tuple[DataFile, str], Reader] = field(default_factory=dict)

    def __deepcopy__(self, memo: dict[int, Any]) -> "Pipeline":
        return self  # Each step on a stream copies what the stream reads from.

    # 1. Find the shards of each split.

    @cached_property
    def hold_out(self) -> HoldOut | None:
        return HoldOut.of(self.config.options(), self.source.shards)

    @cached_property
    def splits(self) -> dict[str, list[Shard]]:
        """Those of a hold-out all have the shards of train."""
        given = self.source.shards
        if not self.hold_out:
            return given
        splits = {split: shards for split, shards in given.items() if split != "train"}
        splits |= dict.fromkeys(self.hold_out.splits, given["train"])
        return {split: splits[split] for split in (*SPLITS, *splits) if split in splits}

    def divided(self, shards: list[Shard], step: int) -> list[Shard]:
        """Big files are cut into shards of about `step` bytes."""
        cut = (self._reader(shard).divide(shard, step) if shard.file.size > step else [shard] for shard in shards)
        return [part for parts in cut for part in parts]

    def key(self, digests: Mapping[DataFile, str]) -> str:
        """A digest of all that decides the rows. `digests` stand for the files' bytes."""

        def described(file: DataFile | None) -> object:
            return file and (file.suffix, file.compression, digests[file], file.label, described(file.partner))

        files = {split: [described(shard.file) for shard in own] for split, own in sorted(self.source.shards.items())}
        fields = [own.key_contents() for own in self.fields]
        return cache_key(
            self.script, self.config.key_options(), [files, fields, self.encoder and self.encoder.digest()]
        )

    # 2. Read their records.

    def read(self, shards: list[Shard], fields: list[Field]) -> Iterator[Records]:
        """Blocks of what the fields need. The shards are of one split, and those with equal readers share blocks."""
        if spool := self.spools.get(tuple(shards)):
            yield from unspooled(spool)
            return
        keys = _keys(fields, shards[0].split) + [key for own in fields for key in own.spare_keys]
        for reader, run in groupby(shards, self._reader):
            yield from reader.read_all(run, list(dict.fromkeys(keys)))

    def _reader(self, shard: Shard) -> Reader:
        if (key := (shard.file, shard.split)) not in self._readers:
            self._readers[key] = self.source.open_reader(shard.file, _keys(self.fields, shard.split))
        return self._readers[key]

    # 3. Survey them, to learn what the features depend on, such as the labels.

    def survey(self, *, streaming: bool = False, spool_folder: Path | None = None) -> None:
        """A text file is parsed whole for any column, so with a `spool_folder`, all that `tables` needs is kept."""

        def waiting(split: str) -> list[Field]:
            return [own for own in self.fields if own.wants_survey(split, streaming=streaming)]

        for file in self.source.files:
            file.refuse_lfs_pointer()
        with tqdm(desc="Scanning labels", unit=" records", delay=1) as progress:
            for split, shards in self.source.shards.items():
                blocks = self.read(shards, fields := waiting(split))
                if spool_folder and not any(shard.file.suffix in COLUMNAR for shard in shards):
                    blocks = spooled(self.read(shards, self.fields), spool_folder, self.spools, tuple(shards))
                for records in filter(len, blocks) if fields else ():
                    for own in fields:
                        own.survey(records)
                    progress.update(len(records))
                    if not waiting(split):
                        break
        self.notes = [note for own in reversed(self.fields) for note in own.settle()]

    @property
    def features(self) -> Features:
        features = {name: feature for own in self.fields for name, feature in own.features.items()}
        last = ("source", "part") if {"source", "part"} <= features.keys() else ()
        return Features({name: features[name] for name in (*(n for n in features if n not in last), *last)})

    # 4. Split each block, and 5. encode its records as rows.

    def tables(
        self, shards: list[Shard], counts: defaultdict[str, Counts], only: str | None = None
    ) -> Iterator[tuple[str, pa.Table]]:
        """The rows of some shards, each table with its split. A hold-out fills all its splits, or `only` one."""
        return ((split, table) for split, table, _ in self.located(shards, counts, only))

    def located(
        self, shards: list[Shard], counts: defaultdict[str, Counts], only: str | None = None
    ) -> Iterator[tuple[str, pa.Table, Records]]:
        """The same, with the place of each row's record."""
        names, most = list(self.features), min(own.most_records for own in self.fields)
        first = next(split for split, own in self.splits.items() if own[0].split == shards[0].split)
        for block in self.read(shards, self.fields):
            counts[first].losses.update(block.left_out)
            for part in block.parts(most):
                for split, records in self._split(part):
                    if only in (None, split) and (found := self._encode(records, counts[split])):
                        yield split, pa.table({name: found.columns[name] for name in names}), found

    def _split(self, records: Records) -> Iterator[tuple[str, Records]]:
        for own in self.fields:
            records = own.prepared(records)
        if not self.hold_out or records.shard.split != "train":
            yield records.shard.split, records
            return
        places = self.hold_out.places(self.fields[0].identities(records))
        if records.piece:  # All of a record goes where its first piece does.
            places = records.piece.carried.setdefault("places", places)
        for place in np.flatnonzero(np.bincount(places)).tolist():
            yield self.hold_out.splits[place], records.take(np.flatnonzero(places == place))

    def _encode(self, records: Records, counts: Counts) -> Records:
        """A record for each row, with the row's columns. The main field does the most work, so it comes last."""
        counts.read += records.piece.is_first if records.piece else len(records)
        counts.note_unused(records.unused(_keys(self.fields, records.shard.split)))
        rows, (main, *others) = replace(records, columns={}), self.fields
        for own in (*others, main):
            columns, owners = own.encode(records, counts)
            if owners is not None:
                rows, records = rows.take(owners), records if own is main else records.take(owners)
            if not rows:
                break
            rows.columns = {**rows.columns, **columns}
        counts.rows += len(rows)
        return rows


def _keys(fields: list[Field], split: str) -> list[str]:
    return list(dict.fromkeys(key for own in fields for key in own.keys(split)))
