"""`tags`: a tag for each word, as for named entities and parts of speech. See docs/tags.md."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from loading_scripts.core.config import option, whole_number
from loading_scripts.core.options import AUTO, RecordConfig
from loading_scripts.fields.field import Field
from loading_scripts.fields.labels.values import LabelRules
from loading_scripts.fields.sources import SourceField
from loading_scripts.fields.tagged_words import TaggedWords
from loading_scripts.files.binary import refuse_binary
from loading_scripts.files.data_files import DataFile
from loading_scripts.files.readers import READERS, Reader
from loading_scripts.files.readers.conll import ConllReader, SentenceLineReader
from loading_scripts.files.readers.conll_columns import find_columns
from loading_scripts.files.source import Source
from loading_scripts.pipeline.builder import RecordBuilder

CONLL_SUFFIXES = (".conll", ".conllu", ".bio", ".iob", ".iob2", ".tsv", ".txt")
RECORDS = re.compile(rb"\[?\{\"|PAR1\x15|ARROW1|.*\t.*\n(.*\t)?\"?\[['\"].*['\"][],\x20]")
"""The start of JSON, Parquet, Arrow, or a table that has lists of words in its cells."""


@dataclass
class TagsConfig(RecordConfig):
    """Options of the `tags` format."""

    KEY_OPTION, NEEDS_LENGTH = "tokens_key", True

    max_length: int | str = option(
        AUTO, "Longest row, in tokens: by default the tokenizer's limit, and 1,024 at most. A longer sentence is split."
    )
    tokens_key: str = option("tokens", "The key of a record's list of words.")
    tags_key: str | None = option("tags", "The key of its list of tags, or `None` to load no tags.")
    word_column: int | None = option(
        None, "The column of the words in a CoNLL file, from 0: by default the first that holds no numbering or tags."
    )
    tag_column: int | None = option(None, "The column of its tags: by default the last, or CoNLL-U's UPOS.")
    label_names: list[Any] | None = option(
        None, "The tags in the order of their ids: as the files write them, or names for the files' ids from 0."
    )
    missing_label: list[Any] | str | float | None = option(None, 'A tag that means "no tag", as -100 does, or several.')

    def __post_init__(self) -> None:
        super().__post_init__()
        LabelRules(self.label_names).check()
        for name in ("word_column", "tag_column"):
            if getattr(self, name) is not None:
                setattr(self, name, whole_number(name, getattr(self, name), minimum=-1000))


class TaggedFiles(Source):
    def suffixes(self) -> Sequence[str]:
        return (*READERS, *CONLL_SUFFIXES)

    def open_reader(self, file: DataFile, keys: list[str]) -> Reader:
        config = self.config
        may_be_conll = file.suffix in CONLL_SUFFIXES or file.suffix not in READERS
        if not may_be_conll or RECORDS.match(start := file.start()):
            return super().open_reader(file, keys)
        refuse_binary(file.name, start)
        columns = find_columns(file, config.word_column, config.tag_column, wants_tags=bool(config.tags_key))
        if columns is None:
            return SentenceLineReader(config.tokens_key)
        return ConllReader(config.tokens_key, config.tags_key or "tags", columns)


class Tags(RecordBuilder):
    """Tagged sentences in CoNLL files, or in records with lists of `tokens` and `tags`."""

    BUILDER_CONFIG_CLASS = TagsConfig
    SOURCE = TaggedFiles

    def make_fields(self) -> list[Field]:
        return [TaggedWords(self.config, self.needed_encoder()), SourceField(self.source)]
