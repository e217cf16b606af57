"""`seq2seq`: a text and its target, for summaries and translations. See docs/seq2seq.md."""

from dataclasses import dataclass, replace

from loading_scripts.core.config import name_list, option, text_key
from loading_scripts.core.options import AUTO
from loading_scripts.fields.field import Field
from loading_scripts.fields.text import TextConfig, TokenField
from loading_scripts.files.compression import OPENERS
from loading_scripts.files.data_files import DataFile
from loading_scripts.files.discovery import Splits
from loading_scripts.files.errors import FormatError, shown
from loading_scripts.files.readers import READERS, Reader
from loading_scripts.files.readers.lines import LineReader, PairReader
from loading_scripts.files.source import Source
from loading_scripts.pipeline.builder import RecordBuilder

USUAL_SIDES = {".source": ".target", ".src": ".tgt"}
BY_LANGUAGE = (
    ' For a text on each line, and its target in a second file, name their extensions: languages=["en", "de"].'
)


@dataclass
class Seq2SeqConfig(TextConfig):
    """Options of the `seq2seq` format."""

    max_length: int | str | None = option(
        AUTO, "Longest input, in tokens: by default the tokenizer's limit, and 1,024 at most. Cuts are counted."
    )
    target_key: list[str] | str | None = option(
        "target", "The column that holds the target, several to join, or `None` to load only inputs."
    )
    prefix: str = option("", 'What to put before each text, such as `"summarize: "`.')
    max_target_length: int | str | None = option(AUTO, "The same as `max_length`, for the target.")
    languages: list[str] | None = option(
        None, 'The extensions of two files that have a text and its target on the same line, such as `["en", "de"]`.'
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        self.target_key = text_key("target_key", self.target_key)
        self.languages = [name.lower().lstrip(".") for name in name_list("languages", self.languages)] or None
        if self.languages and len(set(self.languages)) != 2:
            raise ValueError(f'languages must be two extensions, such as ["en", "de"], not {shown(self.languages)}.')


class ParallelFiles(Source):
    @property
    def _sides(self) -> dict[str, str]:
        """The extension of a file of texts, and that of the file of their targets."""
        languages = self.config.languages
        return {f".{languages[0]}": f".{languages[1]}"} if languages else USUAL_SIDES

    def suffixes(self) -> list[str]:
        return [*self._sides, *(() if self.config.languages else READERS)]

    def find(self) -> Splits:
        """A file of targets is found beside its texts, whether or not it was named."""
        try:
            found = super().find()
        except FileNotFoundError as error:
            raise FileNotFoundError(f"{error}{BY_LANGUAGE * (self.data_files is None)}") from None
        for split, files in found.items():
            files = [self._with_partner(file) if file.suffix in self._sides else file for file in files]
            targets = {file.partner.name for file in files if file.partner}
            found[split] = [file for file in files if file.name not in targets]
            for file in (file for file in found[split] if file.suffix in self._sides.values()):
                raise FormatError(
                    f"{file.name} holds targets, but {split} has no file with their source texts. Add that file."
                )
            self.finder.left_out = [name for name in self.finder.left_out if name not in targets]
        return found

    def _with_partner(self, file: DataFile) -> DataFile:
        stem = file.path[: file.path.lower().rindex(file.suffix)] + self._sides[file.suffix]
        path = next((stem + end for end in (file.compression, "", *OPENERS) if file.fs.isfile(stem + end)), None)
        if path is None and self.config.target_key:
            raise FormatError(
                f"{file.name} has no {self._sides[file.suffix]} file beside it. Add that, or load only the texts with "
                "target_key=None."
            )
        return file if path is None else replace(file, partner=self.finder.file(file.fs, path))

    def open_reader(self, file: DataFile, keys: list[str]) -> Reader:
        if file.suffix in self._sides:
            return PairReader(keys[0], self.config.target_key or "target") if file.partner else LineReader(keys[:1], 0)
        try:
            return super().open_reader(file, keys)
        except FormatError as error:
            raise FormatError(f"{error}{BY_LANGUAGE * (file.suffix not in READERS)}") from None


class Seq2Seq(RecordBuilder):
    """Texts and their targets, one row per record."""

    BUILDER_CONFIG_CLASS = Seq2SeqConfig
    SOURCE = ParallelFiles

    def make_fields(self) -> list[Field]:
        config, encoder = self.config, self.needed_encoder()
        options = {"max_length": config.max_length, "process_fn": config.process_fn, "prefix": config.prefix}
        inputs = TokenField(encoder, config.text_key or "text", option="text_key", **options)
        if not config.target_key:
            return [inputs]
        options = {
            "max_length": config.max_target_length,
            "kind": "targets",
            "if_blank": "left out for having no target",
        }
        return [
            inputs,
            TokenField(encoder.for_its_targets(), config.target_key, "labels", option="target_key", **options),
        ]
