"""`articles`: news in topic partitions, for causal language models. See docs/articles.md."""

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
from datasets import ClassLabel, DatasetInfo, Features, Sequence, Value

from loading_scripts.core.arrays import lists
from loading_scripts.core.config import check_choice, name_list, option, whole_number
from loading_scripts.core.counts import Counts
from loading_scripts.core.origins import with_origins
from loading_scripts.fields.tokenizing import TokenizingBuilder, TokenizingConfig, count_unknown
from loading_scripts.files.data_files import DataFile, Shard
from loading_scripts.files.discovery import SPLITS
from loading_scripts.files.errors import FormatError, listed, shown
from loading_scripts.files.readers import Records
from loading_scripts.files.readers.parquet import ParquetReader
from loading_scripts.tokens.encoder import AUTO, Encoder, row_limit
from loading_scripts.tokens.tokenizers import TokenizerSpec
from loading_scripts.topics.partitions import Partition, partitions
from loading_scripts.topics.rows import Frame

LINE_BREAK = re.compile(r"[\r\n]+")


@dataclass
class ArticlesConfig(TokenizingConfig):
    """Options of the `articles` format."""

    topics: list[str] | None = option(None, "The topics to load. By default, all that are found.")
    tokenizer: TokenizerSpec | None = option(
        None, "A tokenizer, or what `padloom.load_tokenizer` takes. Without one, rows hold the sentences."
    )
    max_length: int | str = option(AUTO, "Longest row, in tokens: by default the tokenizer's limit, and 512 at most.")
    overflow: str = option(
        "continue", 'What doesn\'t fit a row goes on in the next (`"continue"`), or is lost (`"drop"`).'
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.topics is not None:
            self.topics = sorted({unicodedata.normalize("NFC", name) for name in name_list("topics", self.topics)})
        if self.max_length != AUTO:
            self.max_length = whole_number("max_length", self.max_length)
        check_choice("overflow", self.overflow, ("continue", "drop"))


class Articles(TokenizingBuilder):
    """Parquet files in `topic=<topic>/label=<split>` folders, with an article in each `paragraph`."""

    BUILDER_CONFIG_CLASS = ArticlesConfig
    suffixes = (".parquet",)

    def _info(self) -> DatasetInfo:
        text = {"input_ids": Sequence(Value("int32"))} if self.encoder else {"paragraph": Sequence(Value("string"))}
        return DatasetInfo(features=Features(topic=ClassLabel(names=self._topics), **text))

    @cached_property
    def _partitions(self) -> list[Partition]:
        return partitions(self.finder, self.data_files, self.data_dir)

    @cached_property
    def _topic_of(self) -> dict[DataFile, str]:
        return {partition.file: partition.topic for partition in self._partitions}

    @property
    def _topics(self) -> list[str]:
        return sorted(set(self._topic_of.values()))

    def find_files(self) -> dict[str, list[DataFile]]:
        wanted = self._topics if self.config.topics is None else self.config.topics
        if (unknown := [topic for topic in wanted if topic not in self._topics]) or not wanted:
            raise ValueError(f"There is no topic {listed(unknown)}. The topics are {listed(self._topics, 100)}.")
        files: dict[str, list[DataFile]] = {split: [] for split in SPLITS}
        for topic, split, file in self._partitions:
            if topic in wanted:
                files.setdefault(split, []).append(file)
        return {split: found for split, found in files.items() if found}

    def key_contents(self) -> dict[str, object]:
        topics = {split: [self._topic_of[file] for file in files] for split, files in self.files.items()}
        return super().key_contents() | {"all topics": self._topics, "topic of each file": topics}

    def make_encoder(self) -> Encoder | None:
        if encoder := super().make_encoder():
            Frame.of(encoder.tokenizer, [])  # Refuse a tokenizer without an end token before any work.
        self.config.max_length = row_limit(self.config.max_length, encoder)
        return encoder

    def divide(self, shard: Shard, step: int) -> list[Shard]:
        return [shard]

    def tables(self, shard: Shard, counts: Counts) -> Iterator[pa.Table]:
        topic = self._topic_of[shard.file]
        for records in ParquetReader().read(shard, ["paragraph"]):
            paragraphs = zip(records.numbers, _paragraphs(records), strict=True)
            articles = {number: sentences for number, sentences in paragraphs if any(map(str.strip, sentences))}
            counts.read += len(records)
            counts.note_unused(records.unused(["paragraph"]))
            counts.losses["left out as empty"] += len(records) - len(articles)
            if not articles:
                continue
            rows, numbers = pa.array(articles.values(), pa.list_(pa.string())), np.array(list(articles))
            if self.encoder:
                topic_ids = self.encoder.bare(pa.array([topic]))[0].tolist()
                sentences = lists(*self.encoder.bare(rows.values))
                count_unknown(counts, self.encoder.tokenizer, sentences.values.to_numpy())
                sizes, first_only = list(map(len, articles.values())), self.config.overflow == "drop"
                frame = Frame.of(self.encoder.tokenizer, topic_ids)
                rows, row_counts = frame.rows(sentences, sizes, self.config.max_length, first_only, counts)
                numbers = numbers.repeat(row_counts)
            table = pa.table([np.full(len(rows), self._topics.index(topic)), rows], names=list(self.info.features))
            yield with_origins(table, numbers, records.unit)


def _paragraphs(records: Records) -> Iterator[list[str]]:
    if "paragraph" not in records.columns:
        raise FormatError(
            f"{records.shard.file.name}: there is no column 'paragraph'; the columns are {listed(records.names)}. "
            "Store each article's sentences under that name."
        )
    for index, value in enumerate(records.values("paragraph")):
        if value is None or isinstance(value, str):
            yield [line for line in LINE_BREAK.split(value or "") if line.strip()]
        elif isinstance(value, list) and all(isinstance(sentence, str) for sentence in value):
            yield value
        else:
            raise FormatError(
                f"{records.place(index)}: paragraph is {shown(value)}, not a text or a list of texts. Fix the row."
            )
