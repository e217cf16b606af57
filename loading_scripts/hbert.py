"""`hbert`: web pages as layered trees, for Webformer-style pre-training. See docs/hbert.md."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

import pyarrow as pa
from datasets import DatasetInfo, Features, Sequence, Value

from loading_scripts.core.config import check_choice, option, whole_number
from loading_scripts.core.counts import Counts
from loading_scripts.core.origins import with_origins
from loading_scripts.fields.sources import source_names
from loading_scripts.fields.tokenizing import TokenizingBuilder, TokenizingConfig
from loading_scripts.fields.tokens.encoder import Encoder
from loading_scripts.fields.tokens.tokenizers import TokenizerSpec
from loading_scripts.files.data_files import Shard
from loading_scripts.pages.flat_rows import read_flat_rows
from loading_scripts.pages.page_rows import RowMaker
from loading_scripts.pages.rows import to_table
from loading_scripts.pages.sources import PAGE_SUFFIXES, PageReader, record_reader
from loading_scripts.pages.tags import PageIds, add_html_tags

HTML_OPTIONS = ("tokenizer", "max_unknown_share", "max_layers", "max_leaves", "bad_pages")
MOST_LAYERS = 64


@dataclass
class HBertConfig(TokenizingConfig):
    """Options of the `hbert` format."""

    max_seq_len: int = option(
        256, "Places that each leaf takes up in a file of rows, and the longest leaf made from a page."
    )
    max_node_len: int = option(10, "Places that each node takes up: `[CLS]`, its tag and its slots.")
    pad_token_id: int = option(0, "The id that a file of rows is padded with. For pages it is the tokenizer's.")
    tokenizer: TokenizerSpec | None = option(
        None, "For pages: a tokenizer's name or folder, or a tokenizer after `padloom.add_html_tags`."
    )
    max_layers: int = option(
        5, "For pages: the layers of a row. What lies deeper is flattened into the leaves of the last one."
    )
    max_leaves: int = option(64, "For pages: the most leaves in a row. A bigger page goes on in further rows.")
    bad_pages: str = option("error", 'For pages: `"skip"` leaves out and reports those that would else be errors.')

    def __post_init__(self) -> None:
        super().__post_init__()
        self.max_seq_len = whole_number("max_seq_len", self.max_seq_len)
        self.max_node_len = whole_number("max_node_len", self.max_node_len, minimum=3)
        self.pad_token_id = whole_number("pad_token_id", self.pad_token_id, minimum=0)
        self.max_layers = whole_number("max_layers", self.max_layers, maximum=MOST_LAYERS)
        self.max_leaves = whole_number("max_leaves", self.max_leaves)
        check_choice("bad_pages", self.bad_pages, ("error", "skip"))
        if self.name != "html":
            if given := [name for name in HTML_OPTIONS if getattr(self, name) != getattr(HBertConfig, name)]:
                raise ValueError(f'{given[0]} is an option for raw pages: load_dataset("hbert", "html", ...).')
        elif self.tokenizer is None:
            raise ValueError('Pages need a tokenizer, such as tokenizer="google-bert/bert-base-multilingual-cased".')
        else:
            whole_number("max_seq_len", self.max_seq_len, minimum=2)

    def options(self) -> dict[str, object]:
        options = super().options()
        return options if self.name == "html" else {k: v for k, v in options.items() if k not in HTML_OPTIONS}


class HBert(TokenizingBuilder):
    """Layered pages without their padding: from Webformer's JSON Lines or, with the config `html`, from raw pages."""

    BUILDER_CONFIG_CLASS = HBertConfig
    CONFIG_NAMES = ("default", "html")
    TITLED = PAGE_SUFFIXES

    @property
    def _from_html(self) -> bool:
        return self.config.name == "html"

    def _info(self) -> DatasetInfo:
        def per_leaf(dtype: str) -> Sequence:
            return Sequence(Sequence(Value(dtype)))

        def per_node(dtype: str) -> Sequence:
            return Sequence(Sequence(Value(dtype), length=self.config.max_node_len))

        features = Features(
            token_input_ids=per_leaf("int32"),
            inputs_type_idx=per_leaf("int8"),
            token_labels=per_leaf("int32"),
            node_input_ids=per_node("int32"),
            node_labels=per_node("int32"),
            waiting_mask=per_node("int8"),
            token_layer_index=Sequence(Value("int32")),
            node_layer_index=Sequence(Value("int32")),
            seq_num=Sequence(Value("int32")),
            node_num=Sequence(Value("int32")),
            position=Sequence(Sequence(Value("int32"))),
        )
        if self._from_html:
            features.update(source=Value("string"), part=Value("int32"))
        return DatasetInfo(features=features)

    @property
    def suffixes(self) -> tuple[str, ...] | None:
        return (*PAGE_SUFFIXES, ".jsonl", ".ndjson", ".parquet") if self._from_html else None

    def make_encoder(self) -> Encoder | None:
        if encoder := super().make_encoder():
            config = self.config
            if not hasattr(config.tokenizer, "get_vocab"):
                add_html_tags(encoder.tokenizer)
            ids = PageIds.of(encoder.tokenizer)
            if config.pad_token_id not in (HBertConfig.pad_token_id, ids.pad):
                raise ValueError(f"Pages are padded with the tokenizer's id, {ids.pad}. Leave out pad_token_id.")
            config.pad_token_id = ids.pad
            limits = config.max_layers, config.max_leaves, config.max_seq_len, config.max_node_len
            self._row_maker = RowMaker(encoder, ids, *limits)
        return encoder

    @cached_property
    def _pages(self) -> PageReader:
        return PageReader(source_names(self.all_files), skip_bad=self.config.bad_pages == "skip")

    def key_contents(self) -> dict[str, object]:
        sources = [self._pages.names[file] for file in self.all_files] if self._from_html else None
        return super().key_contents() | {"sources": sources, "encoding": self.config.encoding}

    def divide(self, shard: Shard, step: int) -> list[Shard]:
        if not self._from_html:
            return super().divide(shard, step)
        reader = record_reader(shard.file)
        return shard.cut(reader.cuts(shard.file, step) if reader else [])

    def tables(self, shard: Shard, counts: Counts) -> Iterator[pa.Table]:
        config = self.config
        if self._from_html:
            yield from self._row_maker.tables(self._pages.read(shard, counts), counts)
            return
        for rows in read_flat_rows(shard, config.max_seq_len, config.max_node_len, config.pad_token_id):
            counts.read += len(rows)
            yield with_origins(to_table(list(rows.values()), config.max_node_len), list(rows))

    def tables_by_split(self, shards: list[Shard], counts: Mapping[str, Counts]) -> Iterator[tuple[str, pa.Table]]:
        if not self._from_html:
            return super().tables_by_split(shards, counts)
        ((split, found),) = counts.items()  # Many small files are tokenized together.
        pages = (page for shard in shards for page in self._pages.read(shard, found))
        return ((split, table) for table in self._row_maker.tables(pages, found))
