"""The pipeline: a source's records become a format's rows."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from datasets import Features
from datasets.utils import tqdm

from loading_scripts.core.collector import collector_paused
from loading_scripts.core.counts import Counts
from loading_scripts.fields.field import Field
from loading_scripts.files.data_files import DataFile, Shard
from loading_scripts.files.discovery import SPLITS
from loading_scripts.files.readers import Reader, Records
from loading_scripts.files.readers.records import EVERY
from loading_scripts.files.source import Source
from loading_scripts.pipeline.bad_records import Step, skipping
from loading_scripts.pipeline.cache_key import cache_key
from loading_scripts.pipeline.hold_outs import HoldOut
from loading_scripts.pipeline.reshaping import LEFT_OUT, reshaped
from loading_scripts.pipeline.spool import Spool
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
    spools: dict[object, Spool] = field(default_factory=dict)
    """The records that the survey has kept, by their shards."""
    _readers: dict[tuple[DataFile, str], Reader] = field(default_factory=dict)

    def __deepcopy__(self, memo: dict[int, Any]) -> "Pipeline":
        return self  # Each step on a stream copies what the stream reads from.

    @property
    def skips(self) -> bool:
        return getattr(self.config, "bad_records", None) == "skip"

    @property
    def has_user_function(self) -> bool:
        return any(callable(getattr(self.config, name, None)) for name in ("record_fn", "process_fn"))

    # 1. Find the shards of each split.

    @cached_property
    def hold_out(self) -> HoldOut | None:
        return HoldOut.of(self.config, self.source.shards)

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
        if (spool := self.spools.get(tuple(shards))) and spool.is_whole:
            yield from spool
            return
        record_fn = getattr(self.config, "record_fn", None)
        for reader, run in groupby(shards, self._reader):
            keys = [*_keys(fields, shards[0].split), *(key for own in fields for key in own.spare_keys)]
            seen: set[str] = set()
            for block in _each_paused(reader.read_all(run, [EVERY] if record_fn else list(dict.fromkeys(keys)))):
                block = reshaped(block, record_fn, keys) if record_fn else block
                if block.bad and not self.skips:
                    raise block.bad[0]
                if self.skips:  # In a block of only bad records, a column must not seem to be missing from the file.
                    seen.update(block.columns)
                    block.columns = {key: [None] * len(block) for key in seen - block.columns.keys()} | {
                        **block.columns
                    }
                yield block

    def _reader(self, shard: Shard) -> Reader:
        if (key := (shard.file, shard.split)) not in self._readers:
            self._readers[key] = self.source.reader(shard.file, _keys(self.fields, shard.split))
        return self._readers[key]

    # 3. Survey them, to learn what the features depend on, such as the labels.

    def survey(
        self, *, streaming: bool = False, spool_folder: Path | None = None, checks_records: bool = False
    ) -> None:
        """A text file is parsed whole for any column, so with a `spool_folder`, all that `tables` needs is kept.

        With `checks_records`, a bad text shows now. If bad records are skipped, one of them then adds no class.
        """
        checks_records = checks_records or self.skips

        def waiting(split: str) -> list[Field]:
            return [own for own in self.fields if own.wants_survey(split, streaming=streaming)]

        for file in self.source.files:
            file.refuse_lfs_pointer()
        with tqdm(desc="Scanning labels", unit=" records", delay=1) as progress:
            for split, shards in self.source.shards.items():
                fields, is_columnar = waiting(split), any(shard.file.suffix in COLUMNAR for shard in shards)
                blocks = self.read(shards, self.fields if checks_records else fields)
                if spool_folder and (not is_columnar or getattr(self.config, "record_fn", None)):
                    blocks = self.spools.setdefault(tuple(shards), Spool(spool_folder)).filled(
                        self.read(shards, self.fields)
                    )
                for block in filter(len, blocks) if fields else ():
                    records = self._prepared(block, Counts()) if checks_records else block
                    for own in fields if records else ():
                        self._on_good(_uncounted(own.survey), records, Counts())
                    progress.update(len(block))
                    if not waiting(split):
                        break
        self.notes = [note for own in reversed(self.fields) for note in own.settle()]
        if self.hold_out and self.config.stratify:
            self._stratify(self.hold_out)

    def _stratify(self, hold_out: HoldOut) -> None:
        def pairs(records: Records) -> tuple[np.ndarray, np.ndarray]:
            if (found := next(filter(None, (own.strata(records) for own in self.fields)), None)) is None:
                raise ValueError("stratify needs classes, but these records have none. Leave it out.")
            return hold_out.hashes(records, self.fields[0])[found[0]], found[1]

        blocks = self._blocks(self.source.shards["train"], Counts())
        found = [own for records in blocks if (own := self._on_good(_uncounted(pairs), records, Counts())[1])]
        if any(len(hashes) for hashes, _ in found):
            hold_out.stratify(*map(np.concatenate, zip(*found, strict=True)))

    @property
    def features(self) -> Features:
        features = {name: feature for own in self.fields for name, feature in own.features.items()}
        last = ("source", "part") if {"source", "part"} <= features.keys() else ()
        return Features({name: features[name] for name in (*(n for n in features if n not in last), *last)})

    # 4. Split each block.

    def records(self, shards: list[Shard], counts: defaultdict[str, Counts]) -> Iterator[tuple[str, Records]]:
        """What is left out before a record has its split is counted in the first that these shards fill."""
        hold_out = self.hold_out if shards and shards[0].split == "train" else None
        first = counts[hold_out.splits[0] if hold_out else shards[0].split] if shards else Counts()
        for records in self._blocks(shards, first):
            if hold_out is None:
                yield records.shard.split, records
                continue
            good, hashes = self._on_good(_uncounted(partial(hold_out.hashes, main=self.fields[0])), records, first)
            first.read += len(records) - len(good)
            if records.piece:  # All of a record goes where its first piece does.
                hashes = records.piece.carried.setdefault("hashes", hashes)
            places = good if hashes is None else hold_out.places(hashes)
            for place in np.flatnonzero(np.bincount(places)).tolist():
                yield hold_out.splits[place], records.take(good[places == place])

    def _blocks(self, shards: list[Shard], counts: Counts) -> Iterator[Records]:
        for block in self.read(shards, self.fields):
            counts.skip(block.bad, str)
            counts.losses.update(block.left_out)
            counts.read += len(block.bad) + block.left_out[LEFT_OUT]
            for part in block.parts(min(own.most_records for own in self.fields)):
                records = self._prepared(part, counts)
                counts.read += len(part) - len(records)
                yield from [records] if records else []

    def _prepared(self, records: Records, counts: Counts) -> Records:
        for own in reversed(self.fields):
            good, prepared = self._on_good(_uncounted(own.prepared), records, counts)
            if prepared is None:
                return records.take(good)
            records = prepared
        return records

    # 5. Encode its records as rows.

    def tables(
        self, shards: list[Shard], counts: defaultdict[str, Counts], only: str | None = None
    ) -> Iterator[tuple[str, pa.Table]]:
        """The rows of some shards, each table with its split. A hold-out fills all its splits, or `only` one."""
        return ((split, table) for split, table, _ in self.located(shards, counts, only))

    def located(
        self, shards: list[Shard], counts: defaultdict[str, Counts], only: str | None = None
    ) -> Iterator[tuple[str, pa.Table, Records]]:
        """The same, with the place of each row's record."""
        names = list(self.features)
        for split, records in self.records(shards, counts):
            if only in (None, split) and (rows := self.encode(records, counts[split])):
                yield split, pa.table({name: rows.columns[name] for name in names}), rows

    def encode(self, records: Records, counts: Counts) -> Records:
        """A record for each row, with the row's columns. The main field does the most work, so it comes last."""
        counts.read += records.piece.is_first if records.piece else len(records)
        counts.note_unused(records.unused(_keys(self.fields, records.shard.split)))
        rows, (main, *others) = replace(records, columns={}), self.fields
        for own in (*others, main):
            good, made = self._on_good(own.encode, records, counts)
            columns, owners = made or ({}, None)
            if owners is not None or len(good) < len(records):
                owners = good if owners is None else good[owners]
                rows, records = rows.take(owners), records if own is main else records.take(owners)
            if not rows:
                break
            rows.columns = {**rows.columns, **columns}
        counts.rows += len(rows)
        return rows

    def _on_good[T](self, step: Step[T], records: Records, counts: Counts) -> tuple[np.ndarray, T | None]:
        """Which records a step was run on, and its result. Unless bad records are skipped, it is run on all."""
        with collector_paused():
            return skipping(step, records, counts) if self.skips else (np.arange(len(records)), step(records, counts))


def _each_paused(blocks: Iterator[Records]) -> Iterator[Records]:
    return iter(collector_paused()(partial(next, blocks, None)), None)


def _uncounted[T](step: Callable[[Records], T]) -> Step[T]:
    return lambda records, _: step(records)


def _keys(fields: list[Field], split: str) -> list[str]:
    """The columns that the fields read. A joined text is read as its parts."""
    keys = (key for own in fields for key in own.keys(split))
    return list(dict.fromkeys(part for key in keys for part in getattr(key, "parts", [key])))
