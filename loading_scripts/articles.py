"""`articles`: news in topic partitions, for causal language models. See docs/articles.md."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any
from urllib.parse import unquote

from loading_scripts.core.config import check_choice, name_list, option
from loading_scripts.core.options import AUTO, TokenizingConfig
from loading_scripts.fields.articles import ArticleField, refuse_unknown_topics
from loading_scripts.fields.field import Field
from loading_scripts.files.data_files import DataFile, Shard
from loading_scripts.files.discovery import SPLIT_WORDS, SPLITS, Splits
from loading_scripts.files.errors import FormatError
from loading_scripts.files.readers import Reader, Records
from loading_scripts.files.readers.parquet import ParquetReader
from loading_scripts.files.source import Source
from loading_scripts.pipeline.builder import RecordBuilder
from loading_scripts.tokens.tokenizers import TokenizerSpec

NO_VALUE = "__HIVE_DEFAULT_PARTITION__"


@dataclass
class ArticlesConfig(TokenizingConfig):
    """Options of the `articles` format."""

    AUTO_LENGTH, NEEDS_LENGTH = 512, True

    topics: list[str] | None = option(None, "The topics to load. By default, all that are found.")
    tokenizer: TokenizerSpec | None = option(
        None, "A tokenizer, or what `padloom.load_tokenizer` takes. Without one, rows hold the sentences."
    )
    max_length: int | str = option(AUTO, "Longest row, in tokens: by default the tokenizer's limit, and 512 at most.")
    overflow: str = option(
        "continue", 'Whether a long article continues in the next row (`"continue"`), or is cut (`"drop"`).'
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.topics is not None:
            self.topics = sorted({unicodedata.normalize("NFC", name) for name in name_list("topics", self.topics)})
        check_choice("overflow", self.overflow, ("continue", "drop"))


class PartitionReader(ParquetReader):
    def read(self, shard: Shard, keys: Sequence[str]) -> Iterator[Records]:
        for records in super().read(shard, keys):
            yield replace(
                records,
                columns={**records.columns, "topic": [shard.file.label] * len(records)},
                classes={key: names for key, names in records.classes.items() if key != "topic"},
            )


class Partitions(Source):
    """The files below `topic=<topic>/label=<split>` folders. None is opened to find them."""

    def suffixes(self) -> Sequence[str]:
        return (".parquet",)

    def open_reader(self, file: DataFile, keys: list[str]) -> Reader:
        return PartitionReader()

    def find(self) -> Splits:
        refuse_unknown_topics(self.config.topics, self.topics)
        wanted = self.config.topics or self.topics
        found = {split: [file for file in files if file.label in wanted] for split, files in self._all.items()}
        return {
            split: sorted(found[split], key=lambda f: str(f.label)) for split in (*SPLITS, *found) if found.get(split)
        }

    @property
    def topics(self) -> list[str]:
        return sorted({str(file.label) for files in self._all.values() for file in files})

    @cached_property
    def _all(self) -> Splits:
        finder, data_files, data_dir = self.finder, self.data_files, self.data_dir
        given: dict[Any, list[DataFile]]
        if isinstance(data_files, Mapping) or data_files is data_dir is None:
            given = finder.find(data_files, data_dir)
        elif data_files is not None:
            given = {None: finder.expand(data_files, data_dir)}
        else:
            given = {None: finder.below(*finder.folder(data_dir or "."))}
        found = defaultdict(list)
        for split, file in ((split, file) for split, files in given.items() for file in files):
            values = dict(part.partition("=")[::2] for part in file.path.split("/")[:-1] if "=" in part)
            if NO_VALUE in (values.get("topic"), values.get("label")):
                raise FormatError(f"{file.name}: these articles have no topic or split. Give them one, or remove them.")
            if "topic" in values and (name := split or SPLIT_WORDS.get(values.get("label", "").lower())):
                found[name].append(replace(file, label=_topic_name(values["topic"])))
            else:
                finder.left_out.append(file.name)
        if not found:
            raise FileNotFoundError("No file lies in a folder like topic=<topic>/label=<train|valid|test>.")
        return finder.checked(found)


class Articles(RecordBuilder):
    """Parquet files in `topic=<topic>/label=<split>` folders, with an article in each `paragraph`."""

    BUILDER_CONFIG_CLASS = ArticlesConfig
    SOURCE = Partitions
    source: Partitions

    def make_fields(self) -> list[Field]:
        by_folder = self.source.has_files and not self.config.record_fn
        return [ArticleField(self.config, self.encoder, self.source.topics if by_folder else [])]


def _topic_name(folder_value: str) -> str:
    """Undo percent-encoding and NFD. A `%` that encodes no UTF-8 is part of the name."""
    name = unquote(folder_value)
    return unicodedata.normalize("NFC", folder_value if "\ufffd" in name else name)
