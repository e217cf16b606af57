"""The base of formats that are made of records, in any file type that has a reader."""

import csv
from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby
from typing import ClassVar, final

import numpy as np
import pyarrow as pa
from datasets import DatasetInfo, Features
from datasets.utils import tqdm

from loading_scripts.core.config import check_choice, name_list, option, whole_number
from loading_scripts.core.counts import Counts
from loading_scripts.core.origins import with_origins
from loading_scripts.fields.field import Field
from loading_scripts.fields.hold_outs import Shares, lost_classes, parse_ratios
from loading_scripts.fields.kept import KeptField
from loading_scripts.fields.spool import Spool
from loading_scripts.fields.tokenizing import TokenizingBuilder, TokenizingConfig
from loading_scripts.files.data_files import DataFile, Shard
from loading_scripts.files.discovery import SPLITS
from loading_scripts.files.errors import listed, shown
from loading_scripts.files.readers import READERS, Reader, ReaderOptions, Records, open_reader
from loading_scripts.tokens.encoder import Encoder

QUOTING_CONSTANTS: dict[object, str] = {csv.QUOTE_MINIMAL: "csv", csv.QUOTE_NONE: "none"}
COLUMNAR = (".parquet", ".arrow", ".feather")


@dataclass
class RecordConfig(TokenizingConfig):
    KEY_OPTION: ClassVar[str | None] = None
    """The option that names the main field's key, for messages."""

    keep_columns: list[str] | None = option(None, "Further columns to store as they are.")
    split_ratios: str | float | list[float] | None = option(
        None, 'Shares of the training files for train, validation and test, such as `"0.8,0.1,0.1"` or `"8/1/1"`.'
    )
    seed: int = option(0, "With a record's text, it decides the record's split.")
    delim: str | None = option(None, "The delimiter of CSV and TSV files. By default the header decides.")
    quoting: str | int | None = option(
        None, '`"csv"`, `"backslash"` for Spark\'s, or `"none"` if quotes are plain text. By default the file decides.'
    )
    extra_cells: str = option(
        "error",
        'For cells past the last named column: `"error"`, `"join"` to give them back to the text, or `"ignore"`.',
    )
    column_names: list[str] | None = option(
        None, "The columns of files that have no header, and of JSON records that are arrays."
    )
    field: str | None = option(None, "The key under which a JSON object holds its records.")
    sheet: str | None = option(None, "The sheet to read, of a workbook that has several.")

    def __post_init__(self) -> None:
        super().__post_init__()
        self.keep_columns = name_list("keep_columns", self.keep_columns) or None
        self.split_ratios = None if self.split_ratios is None else parse_ratios(self.split_ratios)
        self.seed = whole_number("seed", self.seed, minimum=0)
        if self.delim is not None and (len(self.delim) != 1 or self.delim in '"\r\n'):
            raise ValueError(f'delim must be one character, such as ";" or "\\t", not {shown(self.delim)}.')
        self.quoting = QUOTING_CONSTANTS.get(self.quoting, self.quoting)
        check_choice("quoting", self.quoting, (None, "csv", "backslash", "none"))
        check_choice("extra_cells", self.extra_cells, ("error", "join", "ignore"))
        self.column_names = name_list("column_names", self.column_names) or None

    @property
    def reader_options(self) -> ReaderOptions:
        return ReaderOptions(
            self.delim, self.quoting, self.column_names, self.extra_cells, self.field, self.sheet, self.KEY_OPTION
        )


class RecordBuilder(TokenizingBuilder):
    """A script names its fields in `make_fields`. Readers, kept columns and hold-outs come with the base."""

    BATCH_KEYS: ClassVar[Sequence[str]] = ("input_ids", "token_type_ids", "attention_mask", "label", "labels")
    """The columns that the format's collator would take for its own."""

    def needed_encoder(self) -> Encoder:
        if self.encoder is None:
            raise ValueError(f"{self.format_name} stores token ids, so it needs tokenizer=.")
        return self.encoder

    @abstractmethod
    def make_fields(self) -> list[Field]:
        """The main field, which every record has, and any others."""

    @cached_property
    def fields(self) -> list[Field]:
        own, kept = self.make_fields(), self.config.keep_columns or []
        names = {*self.BATCH_KEYS, *(name for field in own for name in field.features)}
        if taken := [name for name in kept if name in names]:
            raise ValueError(f"keep_columns cannot hold {listed(taken)}: padloom uses that name itself.")
        return [*own, KeptField(kept)] if kept else own

    def _info(self) -> DatasetInfo:
        features = {name: feature for field in self.fields for name, feature in field.features.items()}
        for name in ("source", "part") if {"source", "part"} <= features.keys() else ():
            features[name] = features.pop(name)
        return DatasetInfo(features=Features(features))

    # Files and hold-outs.

    @property
    def suffixes(self) -> Sequence[str] | None:
        return tuple(READERS)

    @cached_property
    def given_files(self) -> dict[str, list[DataFile]]:
        return self.finder.find(self.data_files, self.data_dir)

    @cached_property
    def shares(self) -> Shares | None:
        if self.config.split_ratios is None:
            return None
        if "train" not in self.given_files:
            raise ValueError("split_ratios divides the training files, but there are none. Pass data_files=.")
        return Shares.of(self.config.split_ratios, self.given_files.keys() - {"train"}, self.config.seed)

    @property
    def pool(self) -> Sequence[str]:
        return tuple(self.shares.ranges) if self.shares else ()

    def find_files(self) -> dict[str, list[DataFile]]:
        files = {split: found for split, found in self.given_files.items() if not (self.pool and split == "train")}
        files |= dict.fromkeys(self.pool, self.given_files.get("train", []))
        return {split: files[split] for split in (*SPLITS, *files) if split in files} if self.pool else files

    def key_contents(self) -> dict[str, object]:
        # Whether a split is a share of its file or has it to itself does not show in the list of files.
        return super().key_contents() | {
            "shares": self.shares and self.shares.ranges,
            "fields": [field.key_contents() for field in self.fields],
        }

    def is_divisible(self, shard: Shard) -> bool:
        return self.reader(self._as_given(shard)).can_cut(shard.file)

    def divide(self, shard: Shard, step: int) -> list[Shard]:
        return shard.cut(self.reader(self._as_given(shard)).cuts(shard.file, step))

    def _as_given(self, shard: Shard) -> Shard:
        """A record that is held out is still read and checked as one of train."""
        return replace(shard, split="train") if shard.split in self.pool else shard

    # Records.

    @cached_property
    def _readers(self) -> dict[tuple[DataFile, str], Reader]:
        return {}

    def reader(self, shard: Shard) -> Reader:
        if (key := (shard.file, shard.split)) not in self._readers:
            self._readers[key] = self.open_reader(shard, _keys(self.fields, shard.split))
        return self._readers[key]

    def open_reader(self, shard: Shard, keys: list[str]) -> Reader:
        return open_reader(shard.file, keys, self.config.reader_options)

    def records(self, shards: list[Shard], fields: list[Field]) -> Iterator[Records]:
        """The shards are of one split. Those that follow each other and have equal readers are read together."""
        shards = list(map(self._as_given, shards))
        if (spool := self.spools.pop(tuple(shards), None)) and spool.is_whole:
            yield from spool.emptied()
            return
        for reader, run in groupby(shards, self.reader):
            yield from reader.read_all(run, _keys(fields, shards[0].split))

    def _surveyed(self, shards: list[Shard], fields: list[Field]) -> Iterator[Records]:
        """Text files have to be parsed whole for any column, so all that the build needs is kept."""
        if self.spool_folder is None or any(shard.file.suffix in COLUMNAR for shard in shards):
            yield from self.records(shards, fields)
            return
        spool = Spool(self.spool_folder)
        yield from spool.filled(self.records(shards, self.fields))
        self.spools[tuple(shards)] = spool

    def survey(self, shards: list[Shard], *, streaming: bool) -> list[str]:
        def waiting(split: str) -> list[Field]:
            return [field for field in self.fields if field.wants_survey(split, streaming=streaming)]

        with tqdm(desc="Scanning labels", unit=" records", delay=1) as progress:
            for split, run in groupby(dict.fromkeys(map(self._as_given, shards)), lambda shard: shard.split):
                for records in self._surveyed(list(run), fields) if (fields := waiting(split)) else ():
                    for field in fields if records else ():
                        field.survey(records)
                    progress.update(len(records))
                    if not waiting(split):
                        break
        return [note for field in reversed(self.fields) for note in field.settle()]

    def absent_columns(self, split: str) -> list[str]:
        given = "train" if split in self.pool else split
        return [name for field in self.fields for name in field.absent_columns(given)]

    @property
    def label_names(self) -> list[str] | None:
        return next((field.label_names for field in self.fields if field.label_names), None)

    def review(self, counts: Mapping[str, Counts]) -> list[str]:
        return super().review(counts) + lost_classes({split: counts[split] for split in self.pool if split in counts})

    # Rows.

    @final
    def tables(self, shard: Shard, counts: Counts) -> Iterator[pa.Table]:
        return (table for _, table in self.tables_by_split([shard], {shard.split: counts}))

    def tables_by_split(self, shards: list[Shard], counts: Mapping[str, Counts]) -> Iterator[tuple[str, pa.Table]]:
        most = min(field.most_records for field in self.fields)
        first = self.pool[0] if shards[0].split in self.pool else shards[0].split
        for block in (part for whole in self.records(shards, self.fields) for part in _parts(whole, most)):
            if first in counts:
                counts[first].losses.update(block.signs.left_out)
                counts[first].note_unused(block.unused(_keys(self.fields, block.shard.split)))
            for split, records in self.shared_out(block, list(counts), self.fields[0]) if block else ():
                counts[split].read += len(records) if records.piece is None else records.piece.is_first
                if (table := self._table(records, counts[split])) is not None:
                    yield split, table

    def shared_out(self, records: Records, splits: list[str], main: Field) -> Iterator[tuple[str, Records]]:
        """The records that belong to each of the splits, if any do."""
        records = main.prepared(records)
        if self.shares is None or splits[0] not in self.pool:
            yield splits[0], records
            return
        points = self.shares.points(main.identities(records))
        if records.piece:  # All of a record goes where its first piece does.
            points = records.piece.carried.setdefault("points", points)
        for split in splits:
            if len(indices := self.shares.within(points, split)):
                yield split, records.take(indices)

    def _table(self, records: Records, counts: Counts) -> pa.Table | None:
        """The main field comes last, as it does the most work and may give many rows for a record."""
        columns: dict[str, pa.Array] = {}
        numbers = records.numbers
        for field in (*self.fields[1:], self.fields[0]):
            own, owners = field.encode(records, counts)
            if owners is not None:
                if not len(owners):
                    return None
                columns = {name: column.take(owners) for name, column in columns.items()}
                numbers = np.asarray(numbers)[owners].tolist()
                records = records if field is self.fields[0] else records.take(owners)
            columns.update(own)
        table = pa.table({name: columns[name] for name in self.info.features})
        return table if records.files else with_origins(table, numbers, records.unit)


def _parts(records: Records, size: int) -> Iterator[Records]:
    if len(records) <= size:
        return iter([records])
    return (records.take(np.arange(start, min(start + size, len(records)))) for start in range(0, len(records), size))


def _keys(fields: list[Field], split: str) -> list[str]:
    return list(dict.fromkeys(key for field in fields for key in field.keys(split)))
