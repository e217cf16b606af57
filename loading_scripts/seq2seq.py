"""`seq2seq`: a text and its target, for summaries and translations. See docs/seq2seq.md."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from datasets import Sequence, Value

from loading_scripts.core.config import option, whole_number
from loading_scripts.core.counts import Counts
from loading_scripts.fields.field import Field, Rows
from loading_scripts.fields.records import RecordBuilder
from loading_scripts.fields.text import TextConfig, TextField, encoded
from loading_scripts.fields.tokens.encoder import AUTO, Encoder, row_limit
from loading_scripts.files.readers import Records


@dataclass
class Seq2SeqConfig(TextConfig):
    """Options of the `seq2seq` format."""

    max_length: int | str | None = option(
        AUTO, "Longest input, in tokens: by default the tokenizer's limit, and 1,024 at most. Cuts are counted."
    )
    target_key: str | None = option("target", "The column that holds the target, or `None` to load only inputs.")
    prefix: str = option("", 'What to put before each text, such as `"summarize: "`.')
    max_target_length: int | str | None = option(AUTO, "The same as `max_length`, for the target.")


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
        return Rows({"labels": encoded(self.encoder, [texts], limit, records, counts, "targets").input_ids})


class Seq2Seq(RecordBuilder):
    """Texts and their targets, one row per record."""

    BUILDER_CONFIG_CLASS = Seq2SeqConfig

    def make_fields(self) -> list[Field]:
        config, encoder = self.config, self.needed_encoder()
        for name in ("max_length", "max_target_length"):
            if (limit := row_limit(getattr(config, name), encoder, 1024)) is not None:
                setattr(config, name, whole_number(name, limit, encoder.frame.added + 1))
        targets = [TargetField(config, encoder.for_its_targets())] if config.target_key else []
        return [InputField(config, encoder), *targets]
