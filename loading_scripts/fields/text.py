"""A text or a pair of texts, with their token ids."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from datasets import Sequence, Value

from loading_scripts.core.config import check_choice, option, whole_number
from loading_scripts.core.counts import Counts
from loading_scripts.fields import cleanup
from loading_scripts.fields.field import Field, Rows
from loading_scripts.fields.records import RecordConfig
from loading_scripts.fields.tokenizing import TEXTS, count_unknown
from loading_scripts.files.errors import FormatError, shown
from loading_scripts.files.readers import Records
from loading_scripts.tokens.encoder import AUTO, Encoder
from loading_scripts.tokens.frames import Encoded
from loading_scripts.tokens.long_texts import TooLong

CLEANED = "\0cleaned"
"""The column in which `prepared` leaves the first text as the tokenizer gets it."""


@dataclass
class TextConfig(RecordConfig):
    KEY_OPTION = "text_key"

    text_key: str | None = option("text", "The column that holds the text. A dotted key reaches into nested records.")
    max_length: int | str | None = option(
        AUTO,
        "Longest row, in tokens: by default the tokenizer's limit, and 512 at most. Longer rows are cut and counted.",
    )
    process_fn: str | Callable[[str], str] | None = option(
        None, 'Cleans each text for the tokenizer: `"process_str"`, `"process_tweet"` or a function.'
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.max_length not in (None, AUTO):
            self.max_length = whole_number("max_length", self.max_length)
        if not callable(self.process_fn):
            check_choice("process_fn", self.process_fn, (None, *cleanup.BY_NAME))


@dataclass
class TextField(Field):
    """Stores the text as it was written in `column`, the second one in `{column}_pair`, and the ids of both."""

    config: Any
    encoder: Encoder | None
    column: str = "text"
    pair_key: str | None = None
    eval_key: str | None = None
    """The text's key in the files of validation and test, if it is another."""

    def keys(self, split: str) -> list[str]:
        key = (split != "train" and self.eval_key) or self.config.text_key or self.column
        return [key, self.pair_key] if self.pair_key else [key]

    @property
    def features(self) -> Mapping[str, Any]:
        features = {self.column: Value("string")}
        if self.pair_key:
            features[f"{self.column}_pair"] = Value("string")
        if self.encoder:
            features["input_ids"] = Sequence(Value("int32"))
            if self.encoder.has_token_types:
                features["token_type_ids"] = Sequence(Value("int8"))
        return features

    def prepared(self, records: Records) -> Records:
        if self.pair_key:
            records = _with_empty_for_null(records, self.keys(records.shard.split))
        if not (self.config.process_fn and self.config.split_ratios):
            return records
        return replace(records, columns={**records.columns, CLEANED: self._cleaned(self._first(records))})

    def identities(self, records: Records) -> list[str]:
        return records.values(CLEANED) if CLEANED in records.columns else self._first(records).to_pylist()

    def texts(self, records: Records) -> list[pa.StringArray]:
        """The text and any second one, as they were written."""
        return [self._first(records), *([records.texts(self.pair_key, "text_pair_key")] if self.pair_key else [])]

    def cleaned(self, records: Records, texts: list[pa.StringArray]) -> list[pa.StringArray]:
        first = records.columns[CLEANED] if CLEANED in records.columns else self._cleaned(texts[0])
        return [first, *map(self._cleaned, texts[1:])]

    def encode(self, records: Records, counts: Counts) -> Rows:
        texts = self.texts(records)
        columns = dict(zip(self.features, texts, strict=False))
        if self.encoder:
            found = encoded(self.encoder, self.cleaned(records, texts), self.config.max_length, records, counts)
            columns |= {"input_ids": found.input_ids, "token_type_ids": found.token_type_ids}
        return Rows(columns)

    def _first(self, records: Records) -> pa.StringArray:
        return records.texts(self.keys(records.shard.split)[0], "text_key")

    def _cleaned(self, texts: pa.StringArray) -> pa.StringArray:
        if (process := self.config.process_fn) is None:
            return texts
        results = list(map(process if callable(process) else cleanup.BY_NAME[process], texts.to_pylist()))
        for index, result in enumerate(results):
            if not isinstance(result, str):
                text = texts[index].as_py()
                raise TypeError(f"process_fn must return a string, but gave {shown(result)} for {shown(text)}.")
        return pa.array(results, pa.string())


def _with_empty_for_null(records: Records, keys: list[str]) -> Records:
    """A table's empty cell becomes a null in Parquet. One text of a pair may be that, but not both."""
    columns: list[Any] = [records.columns.get(key) for key in keys]
    if records.unit != "row" or not all(isinstance(column, pa.Array) for column in columns):
        return records
    both = pc.and_(*map(pc.is_null, columns))
    filled = {
        key: pc.if_else(pc.and_not(pc.is_null(column), both), "", column.cast(pa.string()))
        for key, column in zip(keys, columns, strict=True)
        if column.null_count and column.type in (pa.string(), pa.large_string(), pa.null())
    }
    return replace(records, columns={**records.columns, **filled})


def encoded(
    encoder: Encoder,
    texts: list[pa.StringArray],
    max_length: Any,
    records: Records,
    counts: Counts,
    kind: str = TEXTS,
) -> Encoded:
    """The ids of a text or a pair for each record. Cuts and unknown tokens are counted for this `kind` of text."""
    try:
        found = encoder.encode(*texts, max_length=max_length)
    except TooLong as problem:
        raise FormatError(f"{records.place(problem.index)}: {problem}") from None
    counts.losses["truncated" if kind == TEXTS else f"{kind} truncated"] += found.truncated
    for ids, own_kind in zip(found.bare, (kind, "second texts"), strict=False):
        count_unknown(counts, encoder.tokenizer, ids, own_kind)
    return found
