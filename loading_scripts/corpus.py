"""`corpus`: plain documents, for causal and masked language models. See docs/corpus.md."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from loading_scripts.core.config import check_choice, option
from loading_scripts.core.options import AUTO
from loading_scripts.fields.documents import DocumentField
from loading_scripts.fields.field import Field
from loading_scripts.fields.sources import SourceField
from loading_scripts.fields.text import TextConfig
from loading_scripts.files.data_files import DataFile
from loading_scripts.files.discovery import SPLIT_WORDS, Splits, name_words
from loading_scripts.files.errors import FormatError
from loading_scripts.files.readers import READERS, Reader
from loading_scripts.files.readers.lines import LineReader
from loading_scripts.files.readers.whole_files import ParagraphReader, TextFileReader
from loading_scripts.files.source import Source
from loading_scripts.pipeline.builder import RecordBuilder

DOCUMENTS = (".txt", ".text", ".md", ".markdown", ".rst", ".adoc", ".org", ".tex")
ABOUT_THE_DATA = re.compile(r"((?i:readme)|LICEN[SC]E)\..*")


@dataclass
class CorpusConfig(TextConfig):
    """Options of the `corpus` format."""

    NEEDS_LENGTH = True

    max_length: int | str = option(
        AUTO, "Longest row, in tokens: by default the tokenizer's limit, and 1,024 at most. A longer document is split."
    )
    document: str = option("file", 'What one document of a text file is: the `"file"`, a `"paragraph"` or a `"line"`.')
    objective: str | None = option(None, '`"causal"` or `"masked"`. By default the tokenizer decides.')

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice("document", self.document, ("file", "paragraph", "line"))
        check_choice("objective", self.objective, (None, "causal", "masked"))


class _NotRecords:
    def __contains__(self, suffix: object) -> bool:
        return suffix in DOCUMENTS or suffix not in READERS


class DocumentFiles(Source):
    TITLED = _NotRecords()
    FOR_MORE_RECORDS = 'A text file is one record, unless you pass document="paragraph" or "line". '

    def suffixes(self) -> Sequence[str]:
        return (*READERS, *DOCUMENTS)

    def find(self) -> Splits:
        self.finder.ignores, self.finder.reports_clutter = _is_about_the_data, True
        found = super().find()
        if not isinstance(self.data_files, dict):
            _refuse_named_splits([file for file in found.get("train", ()) if file.suffix in self.TITLED])
        return found

    def open_reader(self, file: DataFile, keys: list[str]) -> Reader:
        document = self.config.document
        if file.suffix in DOCUMENTS or (file.suffix not in READERS and not file.start().startswith((b'{"', b"PAR1"))):
            whole = TextFileReader(keys[0], in_pieces=not (self.config.process_fn or self.config.record_fn))
            return {"file": whole, "paragraph": ParagraphReader(keys[0]), "line": LineReader(keys[:1], 0)}[document]
        if document != "file":
            raise ValueError(f"document={document!r} divides text files, but {file.name} holds records.")
        return super().open_reader(file, keys)


class Corpus(RecordBuilder):
    """Documents in text files, or in records with a `text`."""

    BUILDER_CONFIG_CLASS = CorpusConfig
    SOURCE = DocumentFiles

    def make_fields(self) -> list[Field]:
        config, encoder = self.config, self.needed_encoder()
        is_masked = encoder.tokenizer.mask_token_id is not None and all(encoder.frame.sides)
        config.objective = config.objective or ("masked" if is_masked else "causal")
        return [DocumentField(config, encoder), SourceField(self.source)]


def _is_about_the_data(file: DataFile) -> bool:
    return bool(ABOUT_THE_DATA.fullmatch(posixpath.basename(file.name)))


def _refuse_named_splits(files: list[DataFile]) -> None:
    """Names that differ only in a split's word, as `ptb.train.txt` and `ptb.test.txt` do, are no titles."""
    series: dict[tuple[str, ...], dict[str | None, str]] = defaultdict(dict)
    for file in files:
        folder, name = posixpath.split(file.path)
        words = name_words(name.lower().removesuffix(file.compression).removesuffix(file.suffix))
        split = next((SPLIT_WORDS[word] for word in words if word in SPLIT_WORDS), None)
        series[folder, *(word for word in words if word not in SPLIT_WORDS)].setdefault(split, file.name)
    for names in series.values():
        # Among articles, `blood-test.txt` may well lie beside `blood.txt`.
        if len(names) > 1 and (len(names.keys() - {None}) > 1 or "validation" in names or len(series) == 1):
            raise FormatError(
                f"{' and '.join(names.values())} look like splits, but documents are not split by their names, so all "
                'would be in train. Name the files of each split, as in data_files={"train": ..., "test": ...}.'
            )
