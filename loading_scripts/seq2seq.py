"""`seq2seq`: a text and its target, for summaries and translations. See docs/seq2seq.md."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from datasets import Sequence, Value

from loading_scripts.core.config import name_list, option, whole_number
from loading_scripts.core.counts import Counts
from loading_scripts.fields.field import Field, Rows
from loading_scripts.fields.paired_files import PairedFiles
from loading_scripts.fields.text import TextConfig, TextField, encoded
from loading_scripts.files.compression import OPENERS
from loading_scripts.files.data_files import DataFile, Shard
from loading_scripts.files.errors import FormatError, shown
from loading_scripts.files.readers import READERS, Reader, Records
from loading_scripts.files.readers.lines import LineReader, TwoFileReader
from loading_scripts.tokens.encoder import AUTO, Encoder, row_limit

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
    target_key: str | None = option("target", "The column that holds the target, or `None` to load only inputs.")
    prefix: str = option("", 'What to put before each text, such as `"summarize: "`.')
    max_target_length: int | str | None = option(AUTO, "The same as `max_length`, for the target.")
    languages: list[str] | None = option(
        None, 'The extensions of two files that have a text and its target on the same line, such as `["en", "de"]`.'
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        self.languages = [name.lower().lstrip(".") for name in name_list("languages", self.languages)] or None
        if self.languages and len(set(self.languages)) != 2:
            raise ValueError(f'languages must be two extensions, such as ["en", "de"], not {shown(self.languages)}.')


@dataclass
class InputField(TextField):
    encoder: Encoder

    @property
    def features(self) -> Mapping[str, Any]:
        return {"input_ids": Sequence(Value("int32"))}

    def encode(self, records: Records, counts: Counts) -> Rows:
        (texts,) = self.cleaned(records, self.texts(records))
        texts = pc.binary_join_element_wise(pa.scalar(self.config.prefix), texts, "") if self.config.prefix else texts
        return Rows({"input_ids": encoded(self.encoder, [texts], self.config.max_length, records, counts).input_ids})


@dataclass
class TargetField(Field):
    config: Seq2SeqConfig
    encoder: Encoder

    def keys(self, split: str) -> list[str]:
        return [str(self.config.target_key)]

    @property
    def features(self) -> Mapping[str, Any]:
        return {"labels": Sequence(Value("int32"))}

    def key_contents(self) -> object:
        return self.encoder.frame.sides, getattr(self.encoder.tokenizer, "tgt_lang", None)

    def encode(self, records: Records, counts: Counts) -> Rows:
        texts, limit = records.texts(str(self.config.target_key), "target_key"), self.config.max_target_length
        is_blank = pc.or_(pc.utf8_is_space(texts), pc.equal(texts, ""))
        counts.losses["left out for having no target"] += is_blank.true_count
        labels = encoded(self.encoder, [texts], limit, records, counts, "targets").input_ids
        if not is_blank.true_count:
            return Rows({"labels": labels})
        return Rows({"labels": labels.filter(pc.invert(is_blank))}, np.flatnonzero(pc.invert(is_blank)))


class Seq2Seq(PairedFiles):
    """Texts and their targets, one row per record."""

    BUILDER_CONFIG_CLASS = Seq2SeqConfig

    def make_fields(self) -> list[Field]:
        config, encoder = self.config, self.needed_encoder()
        for name in ("max_length", "max_target_length"):
            if (limit := row_limit(getattr(config, name), encoder, 1024)) is not None:
                setattr(config, name, whole_number(name, limit, encoder.frame.added + 1))
        targets = [TargetField(config, encoder.for_its_targets())] if config.target_key else []
        return [InputField(config, encoder), *targets]

    @cached_property
    def _sides(self) -> dict[str, str]:
        """The extension of a file of texts, and that of the file of their targets."""
        languages = self.config.languages
        return {f".{languages[0]}": f".{languages[1]}"} if languages else USUAL_SIDES

    @property
    def suffixes(self) -> list[str]:
        return [*self._sides, *(() if self.config.languages else READERS)]

    @cached_property
    def given_files(self) -> dict[str, list[DataFile]]:
        """A file of targets is found beside its texts, whether or not it was named."""
        try:
            found = self.finder.find(self.data_files, self.data_dir)
        except FileNotFoundError as error:
            raise FileNotFoundError(f"{error}{BY_LANGUAGE * (self.data_files is None)}") from None
        for split, files in found.items():
            partners = {file: self._partner(file) for file in files if file.suffix in self._sides}
            targets = {partner.path for partner in partners.values() if partner}
            found[split] = [file for file in files if file.path not in targets]
            for file in (file for file in found[split] if file.suffix in self._sides.values()):
                raise FormatError(
                    f"{file.name} holds targets, but no file of their texts is in {split}. Name that too."
                )
            self.partners.update({file: partner for file, partner in partners.items() if partner})
        used = {partner.name for partner in self.partners.values()}
        self.finder.left_out = [name for name in self.finder.left_out if name not in used]
        return self.with_partners(found)

    def _partner(self, file: DataFile) -> DataFile | None:
        stem = file.path[: file.path.lower().rindex(file.suffix)] + self._sides[file.suffix]
        path = next((stem + end for end in (file.compression, "", *OPENERS) if file.fs.isfile(stem + end)), None)
        if path is None and self.config.target_key:
            raise FormatError(
                f"{file.name} has no {self._sides[file.suffix]} file beside it. Add that, or load only the texts with "
                "target_key=None."
            )
        return None if path is None else self.finder.file(file.fs, path)

    def open_reader(self, shard: Shard, keys: list[str]) -> Reader:
        if shard.partner:
            return TwoFileReader(keys[0], self.config.target_key or "target")
        if shard.file.suffix in self._sides:
            return LineReader(keys[:1], 0)
        try:
            return super().open_reader(shard, keys)
        except FormatError as error:
            raise FormatError(f"{error}{BY_LANGUAGE * (shard.file.suffix not in READERS)}") from None
