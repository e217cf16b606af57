"""A text or a pair of texts, with their token ids."""

from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from datasets import Sequence, Value

from loading_scripts.core.arrays import is_blank
from loading_scripts.core.config import check_choice, option, text_key
from loading_scripts.core.counts import TEXTS, Counts
from loading_scripts.core.options import AUTO, RecordConfig
from loading_scripts.fields import cleanup
from loading_scripts.fields.field import Field, Rows
from loading_scripts.fields.windows import Windows
from loading_scripts.files.data_files import Shard
from loading_scripts.files.errors import FormatError, shown
from loading_scripts.files.readers import Records
from loading_scripts.tokens.encoder import Encoder
from loading_scripts.tokens.long_texts import TooLong


@dataclass
class TextConfig(RecordConfig):
    KEY_OPTION = "text_key"

    text_key: list[str] | str | None = option(
        "text", "The column of the text. A dotted key reaches into nested records. Several are joined by a blank line."
    )
    max_length: int | str | None = option(
        AUTO,
        "Longest row, in tokens: by default the tokenizer's limit, and 512 at most. Longer rows are cut and counted.",
    )
    process_fn: str | Callable[[str], str] | None = option(
        None, 'Cleans each text for the tokenizer: `"process_str"`, `"process_tweet"` or a function.'
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        self.text_key = text_key("text_key", self.text_key)
        if not callable(self.process_fn):
            check_choice("process_fn", self.process_fn, (None, *cleanup.BY_NAME))


@dataclass
class TokenField(Field):
    """Stores the ids of the text under `key` in the column `ids`. It counts cuts and unknown tokens."""

    encoder: Any
    key: str
    ids: str = "input_ids"
    _: KW_ONLY
    max_length: Any = None
    process_fn: str | Callable[[str], str] | None = None
    prefix: str = ""
    kind: str = TEXTS
    """What the report and its errors call these texts."""
    option: str | None = None
    """The option that names `key`, for messages."""
    if_blank: str | None = None
    """If it is given, a record whose text is blank is left out, and counted under this name."""
    cut_column: str | None = None
    """If it is given, that column says whether a row was cut."""

    def keys(self, split: str) -> list[str]:
        return [self.key]

    @property
    def features(self) -> Mapping[str, Any]:
        return {self.ids: Sequence(Value("int32")), **({self.cut_column: Value("bool")} if self.cut_column else {})}

    def key_contents(self) -> object:
        return self.encoder and (self.encoder.frame.sides, getattr(self.encoder.tokenizer, "tgt_lang", None))

    def texts(self, records: Records) -> list[pa.StringArray]:
        """The text and any second one, as they were written."""
        keys = zip(self.keys(records.shard.split), (self.option, "text_pair_key"), strict=False)
        return [records.texts(key, option) for key, option in keys]

    def prepared(self, records: Records) -> Records:
        """Each text as the tokenizer gets it goes under a key that no file has."""
        cleaned = {f"\0{self.ids} {at}": self.cleaned(texts) for at, texts in enumerate(self.texts(records))}
        return replace(records, columns={**records.columns, **cleaned})

    def inputs(self, records: Records) -> list[pa.StringArray]:
        """The texts that `prepared` has left."""
        return [records.columns[f"\0{self.ids} {at}"] for at in range(len(self.keys(records.shard.split)))]

    def cleaned(self, texts: pa.StringArray) -> pa.StringArray:
        if (process := self.process_fn) is None:
            return texts
        results = list(map(process if callable(process) else cleanup.BY_NAME[process], texts.to_pylist()))
        for index, result in enumerate(results):
            if not isinstance(result, str):
                text = texts[index].as_py()
                raise TypeError(f"process_fn must return a string, but gave {shown(result)} for {shown(text)}.")
        return pa.array(results, pa.string())

    def identities(self, records: Records) -> list[str]:
        return self.inputs(records)[0].to_pylist()

    def encode(self, records: Records, counts: Counts) -> Rows:
        texts, owners = self.inputs(records), None
        if self.if_blank:
            owners = np.flatnonzero(pc.invert(is_blank(texts[0])))
            counts.losses[self.if_blank] += len(records) - len(owners)
        texts[0] = pc.binary_join_element_wise(self.prefix, texts[0], "") if self.prefix else texts[0]
        try:
            found = self.encoder.encode(*texts, max_length=self.max_length)
        except TooLong as problem:
            raise FormatError(f"{records.place(problem.index)}: {problem}") from None
        counts.losses["truncated" if self.kind == TEXTS else f"{self.kind} truncated"] += found.truncated
        if found.truncated and self.ids == "input_ids":
            counts.add_cut(self.max_length + found.lost[found.lost > 0])
        for ids, kind in zip(found.bare, (self.kind, "second texts"), strict=False):
            counts.add_tokens(self.encoder.tokenizer, ids, kind)
        if owners is not None and len(owners) < len(records):
            return Rows({self.ids: found.input_ids.take(owners)}, owners)
        columns = {self.ids: found.input_ids, "token_type_ids": found.token_type_ids}
        columns |= {self.cut_column: pa.array(found.lost > 0)} if self.cut_column else {}
        return Rows({name: column for name, column in columns.items() if name in self.features})


class TextField(TokenField):
    """Stores the text as it was written in `column`, any second one in `{column}_pair`, and the ids of both.

    `eval_key` is the text's key in the files of validation and test, if that is another.
    """

    def __init__(
        self,
        config: Any,
        encoder: Encoder | None,
        column: str = "text",
        pair_key: str | None = None,
        eval_key: str | None = None,
    ) -> None:
        options = {"max_length": config.max_length, "process_fn": config.process_fn, "option": "text_key"}
        super().__init__(encoder, config.text_key or column, **options)
        self.pair_key, self.eval_key, self.spare_keys = pair_key, eval_key, config.reader_options.other_keys
        self.columns = [column, f"{column}_pair"] if pair_key else [column]
        self._with_own_key: set[Shard] = set()

    def keys(self, split: str) -> list[str]:
        key = (split != "train" and self.eval_key) or self.key
        return [key, self.pair_key] if self.pair_key else [key]

    @property
    def features(self) -> Mapping[str, Any]:
        types = {"token_type_ids": Sequence(Value("int8"))} if self.encoder and self.encoder.has_token_types else {}
        return {**dict.fromkeys(self.columns, Value("string")), **(super().features if self.encoder else {}), **types}

    def prepared(self, records: Records) -> Records:
        keys = self.keys(records.shard.split)
        if keys[0] in records.columns:
            self._with_own_key.add(records.shard)
        for spare in self.spare_keys if keys[0] == self.key and records.shard not in self._with_own_key else ():
            if spare in records.columns:
                columns = {**records.columns, self.key: records.columns[spare]}
                records = replace(records, columns=columns, written_as={self.key: spare})
        records = _with_empty_for_null(records, keys) if self.pair_key else records
        written = dict(zip(keys, self.texts(records), strict=True))  # They become Arrow only once.
        return super().prepared(replace(records, columns={**records.columns, **written}))

    def encode(self, records: Records, counts: Counts) -> Rows:
        ids = super().encode(records, counts).columns if self.encoder else {}
        return Rows({**dict(zip(self.columns, self.texts(records), strict=True)), **ids})


class WindowedTexts(TextField):
    """A long text gives several rows. Each has its own part of that text, as the tokenizer got it."""

    def __init__(self, config: Any, *arguments: Any) -> None:
        super().__init__(config, *arguments)
        self.config = config

    @property
    def features(self) -> Mapping[str, Any]:
        return {**super().features, "part": Value("int32")}

    def encode(self, records: Records, counts: Counts) -> Rows:
        windows = Windows(self.encoder, self.config, records, self.inputs(records))
        columns, is_divided = windows.columns(counts), windows.ends - windows.begins > windows.room
        for side, (name, texts) in enumerate(zip(self.columns, self.texts(records), strict=True)):
            is_part = (is_divided & (windows.long == side))[windows.owners]
            columns[name] = pc.if_else(is_part, columns["text"], texts.take(windows.owners))
        return Rows({name: columns[name] for name in self.features}, windows.owners)


def _with_empty_for_null(records: Records, keys: list[str]) -> Records:
    """A table's empty cell becomes a null in Parquet. One text of a pair may be that, but not both."""
    columns: list[Any] = [records.columns.get(key) for key in keys]
    if records.unit not in ("row", "index") or not all(isinstance(column, pa.Array) for column in columns):
        return records
    both = pc.and_(*map(pc.is_null, columns))
    filled = {
        key: pc.if_else(pc.and_not(pc.is_null(column), both), "", column.cast(pa.string()))
        for key, column in zip(keys, columns, strict=True)
        if column.null_count and column.type in (pa.string(), pa.large_string(), pa.null())
    }
    return replace(records, columns={**records.columns, **filled})
