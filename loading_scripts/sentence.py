"""`sentence`: texts or text pairs with their labels, for classification and regression. See docs/sentence.md."""

from dataclasses import dataclass, replace
from functools import partial
from typing import ClassVar

from loading_scripts.core.config import FileConfig, check_choice, option, text_key
from loading_scripts.fields.field import Field
from loading_scripts.fields.labels.field import LabelConfig
from loading_scripts.fields.sources import SourceField
from loading_scripts.fields.text import TextConfig, TextField, WindowedTexts
from loading_scripts.fields.windows import WindowConfig
from loading_scripts.files.class_folders import classes_of, lies_in, look_like_classes
from loading_scripts.files.data_files import DataFile
from loading_scripts.files.discovery import Splits
from loading_scripts.files.errors import FormatError
from loading_scripts.files.readers import Reader, ReaderOptions
from loading_scripts.files.readers.lines import PairReader
from loading_scripts.files.readers.whole_files import TextFileReader
from loading_scripts.files.source import Source
from loading_scripts.pipeline.builder import RecordBuilder
from loading_scripts.tokens.encoder import Encoder

BY_FOLDER = ' If each .txt file is one text, and its folder is its class, pass label_from="folder".'


@dataclass
class SentenceConfig(LabelConfig, WindowConfig, TextConfig):
    """Options of the `sentence` format."""

    AUTO_LENGTH = 512

    text_key: list[str] | str | None = option(
        None,
        "The column of the text: by default `sentence`, or else `text`. A dotted key reaches into nested records. "
        "Several are joined by a blank line.",
    )
    text_pair_key: list[str] | str | None = option(None, "The column of the second text of a pair, or several.")
    label_from: str | None = option(None, 'With `"folder"`, each `.txt` file is one text, and its folder is its class.')
    overflow: str = option("truncate", 'With `"windows"`, a long text is split into overlapping rows, not truncated.')

    def __post_init__(self) -> None:
        super().__post_init__()
        self.text_pair_key = text_key("text_pair_key", self.text_pair_key)
        check_choice("label_from", self.label_from, (None, "folder"))
        check_choice("overflow", self.overflow, ("truncate", "windows"))
        if self.overflow == "windows" and self.max_length is None:
            raise ValueError('overflow="windows" needs a max_length.')
        if self.stride is not None and self.overflow != "windows":
            raise ValueError('stride is for overflow="windows". Pass that too.')
        if self.extra_cells == "join" and self.text_pair_key:
            raise ValueError('extra_cells="join" cannot tell to which text of a pair a cell belongs. Quote the texts.')

    @property
    def reader_options(self) -> ReaderOptions:
        return replace(super().reader_options, other_keys=() if self.text_key else ["text"])


class LabelledFiles(Source):
    """Beside files of records, it takes a folder for each class, and labels in a file of their own."""

    def find(self) -> Splits:
        finder, folder = self.finder, self.data_dir if self.data_files is None else None
        if self.config.label_from:
            finder.suffixes = finder.titled = (".txt",)
            finder.ignores = None if folder is None else partial(lies_in, finder.folder(folder)[1])
            return self._by_folder(super().find())
        finder.pairs_labels = True
        try:
            return super().find()
        except FileNotFoundError as error:
            files = [] if folder is None else finder.below(*finder.folder(folder))
            raise FileNotFoundError(f"{error}{BY_FOLDER * look_like_classes(files)}") from None

    def _by_folder(self, found: Splits) -> Splits:
        for split, files in found.items():
            classes = classes_of(files, self.finder.roots)
            found[split] = [replace(file, label=classes[file]) for file in files if file in classes]
            self.finder.left_out += [file.name for file in files if file not in classes]
        if not any(found.values()):
            raise FileNotFoundError('No .txt file lies in the folder of a class. Check label_from="folder".')
        return {split: files for split, files in found.items() if files}

    def open_reader(self, file: DataFile, keys: list[str]) -> Reader:
        if file.partner:
            return PairReader(keys[0], "label")
        if self.config.label_from:
            return TextFileReader(keys[0], strips_line_break=True)
        try:
            return super().open_reader(file, keys)
        except FormatError as error:
            raise FormatError(f"{error}{BY_FOLDER * look_like_classes(self.files)}") from None


class Sentence(RecordBuilder):
    """Labelled texts in tables, JSON or text files, one row per record."""

    BUILDER_CONFIG_CLASS: ClassVar[type[FileConfig]] = SentenceConfig
    SOURCE = LabelledFiles

    def make_fields(self) -> list[Field]:
        config = self.config
        if config.overflow == "truncate":
            return [self.text_field(self.encoder), *config.label_fields()]
        return [self.text_field(self.needed_encoder(), WindowedTexts), *config.label_fields(), SourceField(self.source)]

    def text_field(self, encoder: Encoder | None, kind: type[TextField] = TextField) -> TextField:
        config = self.config
        return kind(config, encoder, "sentence", config.text_pair_key, getattr(config, "eval_text_key", None))
