"""`spans`: texts with labelled character spans, as annotation tools export them. See docs/spans.md."""

from dataclasses import dataclass, replace

from loading_scripts.annotations.placing import PlacingConfig
from loading_scripts.annotations.spans import OTHER_TEXT_KEYS, SpanField
from loading_scripts.core.config import check_choice, name_list, option
from loading_scripts.core.options import AUTO
from loading_scripts.fields.field import Field
from loading_scripts.fields.sources import SourceField
from loading_scripts.files.data_files import DataFile
from loading_scripts.files.readers import Reader, ReaderOptions
from loading_scripts.files.readers.json_files import JsonArrayReader
from loading_scripts.files.source import Source
from loading_scripts.pipeline.builder import RecordBuilder


@dataclass
class SpansConfig(PlacingConfig):
    """Options of the `spans` format."""

    KEY_OPTION, AUTO_LENGTH = "text_key", 512

    max_length: int | str = option(
        AUTO, "Longest row, in tokens: by default the tokenizer's limit, and 512 at most. A longer text is split."
    )
    text_key: str = option("text", "The column of the text. A dotted key reaches into nested records.")
    spans_key: str | None = option(
        "spans", "The column of its spans: by default any that the usual tools write. With `None`, none are loaded."
    )
    label_names: list[str] | None = option(None, "The labels in the order of their ids, or all BIO tags with `O`.")
    overlaps: str = option("error", 'Of spans that overlap, `"longest"` keeps the longest, and counts the others.')

    def __post_init__(self) -> None:
        super().__post_init__()
        self.label_names = name_list("label_names", self.label_names) or None
        check_choice("overlaps", self.overlaps, ("error", "longest"))
        if not isinstance(self.text_key, str):
            raise ValueError("text_key must name one column, as the offsets of spans refer to one text.")

    @property
    def reader_options(self) -> ReaderOptions:
        return replace(super().reader_options, other_keys=OTHER_TEXT_KEYS[:1] if self.text_key == "text" else ())


class AnnotatedFiles(Source):
    def open_reader(self, file: DataFile, keys: list[str]) -> Reader:
        """spaCy's examples are arrays of a text and its entities."""
        reader = super().open_reader(file, keys)
        if isinstance(reader, JsonArrayReader) and not self.config.column_names:
            reader.options = replace(reader.options, column_names=[keys[0], self.config.spans_key or "spans"])
        return reader


class Spans(RecordBuilder):
    """Texts with labelled spans, in the layouts of doccano, Prodigy, spaCy and Label Studio."""

    BUILDER_CONFIG_CLASS = SpansConfig
    SOURCE = AnnotatedFiles

    def make_fields(self) -> list[Field]:
        return [SpanField(self.config, self.needed_encoder()), SourceField(self.source)]
