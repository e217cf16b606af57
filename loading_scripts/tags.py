"""`tags`: a tag for each word, as for named entities and parts of speech. See docs/tags.md."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from loading_scripts.core.config import option, whole_number
from loading_scripts.fields.field import Field
from loading_scripts.fields.labels.values import LabelRules
from loading_scripts.fields.records import RecordBuilder, RecordConfig
from loading_scripts.fields.sources import SourceField
from loading_scripts.fields.tagged_words import TaggedWords
from loading_scripts.fields.tokens.encoder import AUTO, row_limit
from loading_scripts.files.binary import refuse_binary
from loading_scripts.files.data_files import Shard
from loading_scripts.files.readers import READERS, Reader
from loading_scripts.files.readers.conll import ConllReader

CONLL_SUFFIXES = (".conll", ".conllu", ".bio", ".iob", ".iob2", ".tsv", ".txt")


@dataclass
class TagsConfig(RecordConfig):
    """Options of the `tags` format."""

    KEY_OPTION = "tokens_key"

    max_length: int | str = option(
        AUTO, "Longest row, in tokens: by default the tokenizer's limit, and 1,024 at most. A long sentence goes on."
    )
    tokens_key: str = option("tokens", "The key of a record's list of words.")
    tags_key: str | None = option("tags", "The key of its list of tags, or `None` to load no tags.")
    tag_column: int = option(
        -1, "The column of the tags in a CoNLL file, from 0: by default the last, or CoNLL-U's UPOS."
    )
    label_names: list[Any] | None = option(
        None, "The tags in the order of their ids: as the files write them, or names for the files' ids from 0."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        LabelRules(self.label_names).check()
        self.tag_column = whole_number("tag_column", self.tag_column, minimum=-1000)


class Tags(RecordBuilder):
    """Tagged sentences in CoNLL files, or in records with lists of `tokens` and `tags`."""

    BUILDER_CONFIG_CLASS = TagsConfig

    def make_fields(self) -> list[Field]:
        config, encoder = self.config, self.needed_encoder()
        config.max_length = whole_number(
            "max_length", row_limit(config.max_length, encoder, 1024), encoder.frame.added + 1
        )
        return [TaggedWords(config, encoder), SourceField(self)]

    @property
    def suffixes(self) -> Sequence[str]:
        return (*READERS, *CONLL_SUFFIXES)

    def open_reader(self, shard: Shard, keys: list[str]) -> Reader:
        file, config = shard.file, self.config
        may_be_conll = file.suffix in CONLL_SUFFIXES or file.suffix not in READERS
        if not may_be_conll or (start := file.start()).startswith((b'{"', b'[{"', b"PAR1\x15", b"ARROW1")):
            return super().open_reader(shard, keys)
        refuse_binary(file.name, start)
        return ConllReader.of(file, config.tokens_key, config.tags_key or "tags", config.tag_column)
