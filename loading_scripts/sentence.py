"""`sentence`: texts or text pairs with one label each, for classification and regression. See docs/sentence.md."""

import csv
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pyarrow as pa
from datasets import DatasetInfo, Features, Sequence, Value
from datasets.utils import tqdm

from loading_scripts.core.builder import FileBuilder
from loading_scripts.core.config import FileConfig, check_choice, name_list, whole_number
from loading_scripts.core.errors import listed, shown
from loading_scripts.core.files import DataFile, Shard
from loading_scripts.core.kept_columns import KeptColumns, to_arrow
from loading_scripts.core.label_scan import LabelScan
from loading_scripts.core.labels import LabelMap, LabelRules
from loading_scripts.core.readers import SUFFIXES, DelimitedOptions, Reader, Records, open_reader
from loading_scripts.core.readers.records import missing_column
from loading_scripts.text.encoder import Encoder
from loading_scripts.text.tokenizers import TokenizerSpec

QUOTING_CONSTANTS: dict[object, str] = {csv.QUOTE_MINIMAL: "csv", csv.QUOTE_NONE: "none"}
OWN_COLUMNS = (
    "sentence",
    "sentence_pair",
    "input_ids",
    "token_type_ids",
    "attention_mask",
    "label",
    "labels",
)


@dataclass
class SentenceConfig(FileConfig):
    """Options of the `sentence` format."""

    tokenizer: TokenizerSpec | None = None
    """A tokenizer, or what `padloom.load_tokenizer` takes. Without one, rows hold no ids."""

    max_length: int | None = 512
    """Longest row, in tokens. Longer rows are truncated and counted in the report."""

    text_key: str = "sentence"
    """The column that holds the text. A dotted key reaches into nested records."""

    text_pair_key: str | None = None
    """The column that holds the second text of a pair."""

    label_key: str | None = "label"
    """The column that holds the label, or `None` to load no labels."""

    label_names: list[Any] | None = None
    """All labels as the files write them, in the order of their ids."""

    label_type: str | None = None
    """`"class"` or `"float"`. By default the labels decide."""

    missing_label: Any = None
    """A value that means "no label"."""

    unlabelled: str = "error"
    """What to do with a missing label in train or in a float split: `"error"`, `"drop"` or `"keep"`."""

    keep_columns: list[str] | None = None
    """Further columns to store as they are."""

    delim: str | None = None
    """The delimiter of CSV and TSV files. By default the header decides."""

    quoting: str | int | None = None
    """`"csv"`, or `"none"` if quotes are plain text. By default the file decides."""

    column_names: list[str] | None = None
    """The columns of CSV and TSV files that have no header."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.max_length is not None:
            self.max_length = whole_number("max_length", self.max_length)
        self.quoting = QUOTING_CONSTANTS.get(self.quoting, self.quoting)
        check_choice("quoting", self.quoting, (None, "csv", "none"))
        if self.delim is not None and (len(self.delim) != 1 or self.delim in '"\r\n'):
            raise ValueError(f'delim must be one character, such as ";" or "\\t", not {shown(self.delim)}.')
        self.column_names = name_list("column_names", self.column_names) or None
        self.keep_columns = name_list("keep_columns", self.keep_columns) or None
        if taken := [name for name in self.keep_columns or () if name in OWN_COLUMNS]:
            raise ValueError(f"keep_columns cannot hold {listed(taken)}: padloom uses that name itself.")
        if self.label_names is not None and not isinstance(self.label_names, str | set):
            self.label_names = list(self.label_names)
        self.label_rules.check()

    @property
    def label_rules(self) -> LabelRules:
        return LabelRules(self.label_names, self.label_type, self.missing_label, self.unlabelled)


class Sentence(FileBuilder):
    """Labelled texts in JSON, JSON Lines, CSV, TSV or Parquet, one row per record."""

    BUILDER_CONFIG_CLASS = SentenceConfig
    SUFFIXES = SUFFIXES

    labels: LabelMap | None = None
    kept = KeptColumns([])

    def _info(self) -> DatasetInfo:
        features = Features(sentence=Value("string"))
        if self.config.text_pair_key:
            features["sentence_pair"] = Value("string")
        if self.encoder:
            features["input_ids"] = Sequence(Value("int32"))
            if self.encoder.has_token_types:
                features["token_type_ids"] = Sequence(Value("int8"))
        if self.labels:
            features["label"] = self.labels.feature
        return DatasetInfo(features=Features(features | self.kept.features))

    def make_encoder(self) -> Encoder | None:
        encoder = super().make_encoder()
        if encoder and self.config.max_length:
            specials = encoder.tokenizer.num_special_tokens_to_add(pair=bool(self.config.text_pair_key))
            whole_number("max_length", self.config.max_length, minimum=specials + 1)
        return encoder

    def survey(self, shards: list[Shard], *, streaming: bool) -> None:
        """Read all labels and kept columns, unless the options settle the schema of a stream."""
        config = self.config
        self.kept, scan = KeptColumns(config.keep_columns or []), LabelScan(config.label_rules)
        if not (config.label_key or config.keep_columns):
            return
        glance = streaming and config.label_names and not config.keep_columns
        with tqdm(desc="Scanning labels", unit=" records", delay=1) as progress:
            for shard in shards:
                label_key, records, has_label_column = config.label_key, None, False
                if glance and scan.has_label(shard.split):
                    continue
                for records in self.records(shard):
                    self.kept.add(records)
                    progress.update(len(records))
                    if label_key:
                        scan.add(records, label_key)
                        has_label_column |= label_key in records.columns
                    if glance and scan.has_label(shard.split):
                        break
                if records and label_key and shard.split == "train" and not has_label_column:
                    raise missing_column(shard.file.name, label_key, "label_key", records.names)
        self.kept.check_found()
        self.notes = self.kept.notes
        if config.label_key:
            self.labels = scan.decide()
            self.notes += scan.notes + ([] if glance else scan.unseen_in_training(self.labels))

    def tables(self, shard: Shard, counts: Counter[str]) -> Iterator[pa.Table]:
        config = self.config
        for records in self.records(shard):
            counts["read"] += len(records)
            columns = {}
            if self.labels:
                columns["label"] = labels = self.labels.encode(records, config.label_key)
                if labels.null_count and self.labels.drops_nulls(shard.split):
                    counts["dropped for having no label"] += labels.null_count
                    records, columns["label"] = (
                        records.where(labels.is_valid().to_pylist()),
                        labels.drop_null(),
                    )
            if records:
                columns |= self.text_columns(records, counts) | self.kept.arrays(records)
                yield pa.table({name: columns[name] for name in self.info.features})

    def text_columns(self, records: Records, counts: Counter[str]) -> dict[str, pa.Array]:
        config = self.config
        texts = records.texts(config.text_key, "text_key")
        columns = {"sentence": to_arrow(records, config.text_key, texts, pa.string())}
        pairs = records.texts(config.text_pair_key, "text_pair_key") if config.text_pair_key else None
        if pairs:
            columns["sentence_pair"] = to_arrow(records, config.text_pair_key, pairs, pa.string())
        if self.encoder:
            encoded = self.encoder.encode(texts, pairs, max_length=config.max_length)
            counts["truncated"] += encoded.truncated
            columns |= {"input_ids": encoded.input_ids, "token_type_ids": encoded.token_type_ids}
        return columns

    def records(self, shard: Shard) -> Iterator[Records]:
        return self._reader(shard.file).read(shard, self._keys)

    def cuts(self, file: DataFile, step: int) -> list[int]:
        return self._reader(file).cuts(file, step)

    def absent_columns(self, split: str) -> list[str]:
        return ["label"] if self.labels and split in self.labels.unlabelled_splits else []

    @property
    def _keys(self) -> list[str]:
        config = self.config
        keys = [config.text_key, config.text_pair_key, config.label_key, *(config.keep_columns or ())]
        return [key for key in dict.fromkeys(keys) if key]

    @cached_property
    def _readers(self) -> dict[DataFile, Reader]:
        return {}

    def _reader(self, file: DataFile) -> Reader:
        if file not in self._readers:
            options = DelimitedOptions(self.config.delim, self.config.quoting, self.config.column_names)
            self._readers[file] = open_reader(file, self._keys, options)
        return self._readers[file]
