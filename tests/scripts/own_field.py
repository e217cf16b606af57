"""A format with a field and a layout of its own, as docs/extending.md names the parts."""

from dataclasses import dataclass

import pyarrow.compute as pc
from datasets import Sequence, Value

from collators import Collator, Layout
from loading_scripts.core.config import option
from loading_scripts.fields.field import Field, Rows
from loading_scripts.fields.records import RecordBuilder, RecordConfig
from padloom import Format

SIDES = {"query": "input_ids", "passage": "passage_input_ids"}


@dataclass
class SearchConfig(RecordConfig):
    max_length: int = option(256, "Longest text, in tokens.")
    lowercase: bool = option(False, "Tokenize the texts in lower case.")


class PairField(Field):
    def __init__(self, config, encoder):
        self.config, self.encoder = config, encoder

    def keys(self, split):
        return list(SIDES)

    @property
    def features(self):
        return {side: Value("string") for side in SIDES} | {ids: Sequence(Value("int32")) for ids in SIDES.values()}

    def encode(self, records, counts):
        columns = {side: records.texts(side) for side in SIDES}
        for side, ids in SIDES.items():
            texts = pc.utf8_lower(columns[side]) if self.config.lowercase else columns[side]
            encoded = self.encoder.encode(texts, max_length=self.config.max_length)
            columns[ids] = encoded.input_ids
            counts.losses["texts truncated"] += encoded.truncated
        return Rows(columns)


class Searches(RecordBuilder):
    """Pairs of a query and a passage text."""

    BUILDER_CONFIG_CLASS = SearchConfig

    def make_fields(self):
        return [PairField(self.config, self.encoder)]


class SearchCollator(Collator):
    def collate(self, columns):
        columns.require(*SIDES.values())
        batch = {}
        for name in SIDES.values():
            values, (lengths,) = columns.integers(name)
            tokens = {name: (values, self.pad_id), name.replace("input_ids", "attention_mask"): (1, 0)}
            batch |= Layout.of(lengths, self.width(name, lengths)).pad(tokens)
        return batch


FORMAT = Format("own_field", Searches, SearchCollator, text=("query", "passage"))
