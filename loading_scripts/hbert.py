"""`hbert`: web pages as layered trees, for Webformer-style models. See docs/hbert.md."""

from dataclasses import dataclass

from loading_scripts.core.config import check_choice, option, whole_number
from loading_scripts.core.options import PipelineConfig, RecordConfig
from loading_scripts.fields.field import Field
from loading_scripts.fields.labels.field import LabelConfig
from loading_scripts.fields.sources import SourceField
from loading_scripts.files.data_files import DataFile
from loading_scripts.files.readers import Reader
from loading_scripts.files.source import Source
from loading_scripts.pages.field import FlatRowField, PageField
from loading_scripts.pages.flat_rows import FlatRowReader
from loading_scripts.pages.leaf_labels import checked_selectors
from loading_scripts.pages.page_rows import RowMaker
from loading_scripts.pages.sources import PAGE_SUFFIXES, page_reader
from loading_scripts.pages.tags import PageIds, add_html_tags
from loading_scripts.pipeline.builder import RecordBuilder
from loading_scripts.tokens.encoder import Encoder
from loading_scripts.tokens.tokenizers import TokenizerSpec

ROW_OPTIONS = (*PipelineConfig.option_names(), "max_seq_len", "max_node_len", "pad_token_id")
"""All others are for raw pages."""
MOST_LAYERS = 64


@dataclass
class HBertDataConfig(LabelConfig, RecordConfig):
    """Options of the `hbert` format."""

    max_seq_len: int = option(
        256, "The padded length of a leaf in a file of rows, and the longest leaf made from a page."
    )
    max_node_len: int = option(10, "The length of a node: `[CLS]`, its tag and its slots.")
    pad_token_id: int = option(0, "The id that a file of rows is padded with. For pages it is the tokenizer's.")
    tokenizer: TokenizerSpec | None = option(
        None, "For pages: a tokenizer's name or folder, or a tokenizer after `padloom.add_html_tags`."
    )
    max_layers: int = option(
        5, "For pages: the layers of a row. What lies deeper is flattened into the leaves of the last one."
    )
    max_leaves: int = option(64, "For pages: the most leaves in a row. A larger page gets several rows.")
    bad_pages: str = option("error", 'For pages: `"skip"` leaves out and reports pages that would be errors.')
    label_key: list[str] | str | None = None
    keep_text: bool = option(False, "For pages: also store each leaf's text, in `leaf_text`.")
    layout: bool = option(False, "For pages: also store the title, and signals and names for each leaf and node.")
    content_key: str | None = option(None, "For pages: the column of the text to keep, which gives `leaf_labels`.")
    selectors: list[str] | dict[str, str] | None = option(
        None,
        "For pages: a CSS selector for each field, which gives `leaf_labels`. A dict, or texts like `price=.price`.",
    )
    split_inline: bool | None = option(
        None, "For pages: give each inline element, such as a `span`, leaves of its own. `selectors` turns it on."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        self.max_seq_len = whole_number("max_seq_len", self.max_seq_len)
        self.max_node_len = whole_number("max_node_len", self.max_node_len, minimum=3)
        self.pad_token_id = whole_number("pad_token_id", self.pad_token_id, minimum=0)
        self.max_layers = whole_number("max_layers", self.max_layers, maximum=MOST_LAYERS)
        self.max_leaves = whole_number("max_leaves", self.max_leaves)
        check_choice("bad_pages", self.bad_pages, ("error", "skip"))
        if self.name != "html":
            if given := [
                name
                for name in self.option_names()
                if name not in ROW_OPTIONS and getattr(self, name) != getattr(HBertDataConfig, name)
            ]:
                raise ValueError(f'{given[0]} is an option for raw pages: load_dataset("hbert", "html", ...).')
        elif self.tokenizer is None:
            raise ValueError('Pages need a tokenizer, such as tokenizer="google-bert/bert-base-multilingual-cased".')
        else:
            whole_number("max_seq_len", self.max_seq_len, minimum=2)
            self.selectors = checked_selectors(self.selectors)
            self.split_inline = bool(self.selectors) if self.split_inline is None else self.split_inline
            if self.selectors and self.content_key:
                raise ValueError("A leaf has one label, so give either content_key or selectors.")

    def options(self) -> dict[str, object]:
        options = super().options()
        return options if self.name == "html" else {k: v for k, v in options.items() if k in ROW_OPTIONS}

    def key_options(self) -> dict[str, object]:
        return super().key_options() | {"encoding": self.encoding}  # For a page, UTF-8 is no default.


class PageFiles(Source):
    TITLED = PAGE_SUFFIXES

    def suffixes(self) -> tuple[str, ...] | None:
        return (*PAGE_SUFFIXES, ".warc", ".jsonl", ".ndjson", ".parquet") if self.config.name == "html" else None

    def open_reader(self, file: DataFile, keys: list[str]) -> Reader:
        return (page_reader(file) or super().open_reader(file, keys)) if self.config.name == "html" else FlatRowReader()


class HBert(RecordBuilder):
    """Layered pages without their padding: from Webformer's JSON Lines or, with the config `html`, from raw pages."""

    BUILDER_CONFIG_CLASS = HBertDataConfig
    CONFIG_NAMES = ("default", "html")
    SOURCE = PageFiles

    def make_encoder(self) -> Encoder | None:
        if (encoder := super().make_encoder()) and not hasattr(self.config.tokenizer, "get_vocab"):
            add_html_tags(encoder.tokenizer)
        return encoder

    def make_fields(self) -> list[Field]:
        config = self.config
        if config.name != "html":
            return [FlatRowField(config)]
        ids = PageIds.of(self.needed_encoder().tokenizer)
        if config.pad_token_id not in (HBertDataConfig.pad_token_id, ids.pad):
            raise ValueError(f"Pages are padded with the tokenizer's id, {ids.pad}. Leave out pad_token_id.")
        config.pad_token_id = ids.pad
        maker = RowMaker(self.needed_encoder(), ids, config)
        return [PageField(config, maker), *config.label_fields(), SourceField(self.source)]
