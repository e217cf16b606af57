"""`sentence`: texts or text pairs with one label each, for classification and regression. See docs/sentence.md."""

import csv
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import pyarrow as pa
from datasets import DatasetInfo, Features, Sequence, Value
from datasets.utils import tqdm

from loading_scripts.core.builder import FileBuilder
from loading_scripts.core.config import FileConfig, check_choice, name_list, whole_number
from loading_scripts.core.errors import FormatError, listed, shown
from loading_scripts.core.files import DataFile, Shard
from loading_scripts.core.kept_columns import KeptColumns
from loading_scripts.core.label_columns import LabelColumns
from loading_scripts.core.labels import LabelRules
from loading_scripts.core.origins import with_origins
from loading_scripts.core.readers import SUFFIXES, DelimitedOptions, Reader, Records, open_reader
from loading_scripts.text.encoder import AUTO, Encoder, row_limit
from loading_scripts.text.long_texts import TooLong
from loading_scripts.text.tokenizers import TokenizerSpec
from loading_scripts.text.unknown_tokens import TokenizingConfig, count_unknown

QUOTING_CONSTANTS: dict[object, str] = {csv.QUOTE_MINIMAL: "csv", csv.QUOTE_NONE: "none"}
OWN_COLUMNS = ("sentence", "sentence_pair", "input_ids", "token_type_ids", "attention_mask", "label", "labels")


@dataclass
class SentenceConfig(TokenizingConfig):
    """Options of the `sentence` format."""

    tokenizer: TokenizerSpec | None = None
    """A tokenizer, or what `padloom.load_tokenizer` takes. Without one, rows hold no ids."""

    max_length: int | str | None = AUTO
    """Longest row, in tokens: by default the tokenizer's limit, and 512 at most. Longer rows are cut and counted."""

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

    missing_label: list[Any] | str | float | None = None
    """A value that means "no label", or several."""

    unlabelled: str = "error"
    """What to do with a missing label in train or in a float split: `"error"`, `"drop"` or `"keep"`."""

    keep_columns: list[str] | None = None
    """Further columns to store as they are."""

    delim: str | None = None
    """The delimiter of CSV and TSV files. By default the header decides."""

    quoting: str | int | None = None
    """`"csv"`, `"backslash"` for Spark's, or `"none"` if quotes are plain text. By default the file decides."""

    extra_cells: str = "error"
    """For cells past the last named column: `"error"`, `"join"` to give them back to the text, or `"ignore"`."""

    column_names: list[str] | None = None
    """The columns of CSV and TSV files that have no header."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.max_length not in (None, AUTO):
            self.max_length = whole_number("max_length", self.max_length)
        self.quoting = QUOTING_CONSTANTS.get(self.quoting, self.quoting)
        check_choice("quoting", self.quoting, (None, "csv", "backslash", "none"))
        check_choice("extra_cells", self.extra_cells, ("error", "join", "ignore"))
        if self.extra_cells == "join" and self.text_pair_key:
            raise ValueError('extra_cells="join" cannot tell to which text of a pair a cell belongs. Quote the texts.')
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


class Keys(NamedTuple):
    """The columns that a split is read from."""

    text: str
    pair: str | None
    labels: list[str]


class Sentence(FileBuilder):
    """Labelled texts in JSON, JSON Lines, CSV, TSV or Parquet, one row per record."""

    BUILDER_CONFIG_CLASS: ClassVar[type[FileConfig]] = SentenceConfig
    SUFFIXES = SUFFIXES

    labels: LabelColumns | None = None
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
        self.config.max_length = row_limit(self.config.max_length, encoder)
        if encoder and self.config.max_length:
            specials = encoder.tokenizer.num_special_tokens_to_add(pair=bool(self.config.text_pair_key))
            whole_number("max_length", self.config.max_length, minimum=specials + 1)
        return encoder

    def keys(self, split: str) -> Keys:
        config = self.config
        return Keys(config.text_key, config.text_pair_key, [config.label_key] if config.label_key else [])

    def label_columns(self) -> LabelColumns | None:
        return LabelColumns(self.config.label_rules) if self.config.label_key else None

    def processed(self, texts: pa.StringArray) -> pa.StringArray:
        """The texts as the tokenizer gets them."""
        return texts

    def is_shared(self, split: str) -> bool:
        """Whether the split has only a `share` of the records in its files."""
        return False

    def share(self, records: Records) -> list[bool] | None:
        return None

    def records(self, shard: Shard) -> Iterator[Records]:
        for records in self._read(shard, texts=True):
            if (share := self.share(records)) is None or any(share):
                yield records if share is None else records.where(share)

    def _read(self, shard: Shard, *, texts: bool) -> Iterator[Records]:
        keys = self.keys(shard.split)
        wanted = [*([keys.text, keys.pair] if texts else []), *keys.labels, *(self.config.keep_columns or ())]
        return self._reader(shard).read(shard, [key for key in dict.fromkeys(wanted) if key])

    def survey(self, shards: list[Shard], *, streaming: bool) -> None:
        """Read all labels and kept columns, unless the options settle the schema of a stream."""
        config = self.config
        self.kept, labels = KeptColumns(config.keep_columns or []), self.label_columns()
        glance = bool(streaming and config.label_names and not config.keep_columns)

        def settled(shard: Shard) -> bool:
            return labels.has_label(shard.split) and glance if labels else not config.keep_columns

        with tqdm(desc="Scanning labels", unit=" records", delay=1) as progress:
            for shard in (shard for shard in shards if not settled(shard)):
                for records in self._read(shard, texts=self.is_shared(shard.split)):
                    self.kept.add(records)
                    if labels:
                        labels.add(records, self.keys(shard.split).labels, self.share(records))
                    progress.update(len(records))
                    if settled(shard):
                        break
        self.kept.check_found()
        self.labels, self.notes = labels, self.kept.notes + (labels.decide(complete=not glance) if labels else [])

    def tables(self, shard: Shard, counts: Counter[str]) -> Iterator[pa.Table]:
        keys = self.keys(shard.split)
        for records in self.records(shard):
            counts["read"] += len(records)
            columns = {}
            if self.labels:
                columns["label"] = labels = self.labels.encode(records, keys.labels)
                if labels.null_count and self.labels.drops_nulls(shard.split):
                    counts["dropped for having no label"] += labels.null_count
                    records, columns["label"] = records.where(labels.is_valid().to_pylist()), labels.drop_null()
            if records:
                columns |= self._text_columns(records, keys, counts) | self.kept.arrays(records)
                table = pa.table({name: columns[name] for name in self.info.features})
                yield with_origins(table, records.numbers, records.unit)

    def _text_columns(self, records: Records, keys: Keys, counts: Counter[str]) -> dict[str, pa.Array]:
        columns = {"sentence": records.texts(keys.text, "text_key")}
        if keys.pair:
            columns["sentence_pair"] = records.texts(keys.pair, "text_pair_key")
        if self.encoder:
            try:
                encoded = self.encoder.encode(*map(self.processed, columns.values()), max_length=self.config.max_length)
            except TooLong as problem:
                raise FormatError(f"{records.place(problem.index)}: {problem}") from None
            counts["truncated"] += encoded.truncated
            added = len(records) * self.encoder.tokenizer.num_special_tokens_to_add(pair=bool(keys.pair))
            count_unknown(counts, self.encoder.tokenizer, encoded.input_ids.values.to_numpy(), added)
            columns |= {"input_ids": encoded.input_ids, "token_type_ids": encoded.token_type_ids}
        return columns

    def divide(self, shard: Shard, step: int) -> list[Shard]:
        return shard.cut(self._reader(shard).cuts(shard.file, step))

    def absent_columns(self, split: str) -> list[str]:
        return ["label"] if self.labels and self.labels.is_unlabelled(split) else []

    @cached_property
    def _readers(self) -> dict[tuple[DataFile, str], Reader]:
        return {}

    def _reader(self, shard: Shard) -> Reader:
        config, keys = self.config, self.keys(shard.split)
        if (shard.file, keys.text) not in self._readers:
            options = DelimitedOptions(config.delim, config.quoting, config.column_names, config.extra_cells)
            wanted = list(dict.fromkeys([keys.text, keys.pair or keys.text, *keys.labels]))
            self._readers[shard.file, keys.text] = open_reader(shard.file, wanted, options)
        return self._readers[shard.file, keys.text]
