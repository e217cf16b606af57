"""The fields of `hbert`: a raw page, or a row of Webformer's."""

from collections.abc import Iterable, Iterator, Mapping
from collections.abc import Sequence as Many
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import xxhash
from datasets import ClassLabel, Sequence, Value

from loading_scripts.core.arrays import IGNORE
from loading_scripts.core.counts import Counts
from loading_scripts.fields.field import Field, Rows
from loading_scripts.files.errors import FormatError, printable, shown
from loading_scripts.files.limits import LARGEST_RECORD, TOO_LARGE
from loading_scripts.files.readers import Records
from loading_scripts.files.readers.records import missing_column
from loading_scripts.pages.decoding import BadPage, decode_page
from loading_scripts.pages.flat_rows import KEYS, BadRow, integers, unpad
from loading_scripts.pages.layout import SIGNALS
from loading_scripts.pages.leaf_labels import CONTENT, OTHER
from loading_scripts.pages.outline import Outline, outline_of
from loading_scripts.pages.page_rows import RowMaker, text_columns
from loading_scripts.pages.rows import Row, to_columns
from loading_scripts.pages.warc import CONTENT_TYPE

UNPADDED = "\0row"


def row_features(max_node_len: int) -> dict[str, Any]:
    def nested(dtype: str, length: int = -1) -> Sequence:
        return Sequence(Sequence(Value(dtype), length=length))

    return {
        "token_input_ids": nested("int32"),
        "inputs_type_idx": nested("int8"),
        "token_labels": nested("int32"),
        "node_input_ids": nested("int32", max_node_len),
        "node_labels": nested("int32", max_node_len),
        "waiting_mask": nested("int8", max_node_len),
        **{name: Sequence(Value("int32")) for name in ("token_layer_index", "node_layer_index", "seq_num", "node_num")},
        "position": nested("int32"),
    }


@dataclass
class FlatRowField(Field):
    """Stores each of Webformer's rows without its padding."""

    config: Any

    def keys(self, split: str) -> Many[str]:
        return KEYS

    @property
    def features(self) -> Mapping[str, Any]:
        return row_features(self.config.max_node_len)

    def prepared(self, records: Records) -> Records:
        config, rows = self.config, list[Row]()
        try:
            for values in zip(*map(records.values, KEYS), strict=True):
                flat = {key: integers(key, own, records.names) for key, own in zip(KEYS, values, strict=True)}
                rows.append(unpad(flat, config.max_seq_len, config.max_node_len, config.pad_token_id))
        except BadRow as problem:
            raise FormatError(f"{records.place(len(rows))}: {problem}") from None
        return replace(records, columns={**records.columns, UNPADDED: rows})

    def identities(self, records: Records) -> list[str]:
        """The leaves' tokens, with those that a stored mask hides."""
        rows = records.values(UNPADDED)
        tokens = (np.where(row.token_labels == IGNORE, row.token_input_ids, row.token_labels) for row in rows)
        return [xxhash.xxh3_64_hexdigest(own.tobytes()) for own in tokens]

    def encode(self, records: Records, counts: Counts) -> Rows:
        return Rows(to_columns(records.values(UNPADDED), self.config.max_node_len))


@dataclass
class PageField(Field):
    config: Any
    maker: RowMaker
    matched: set[int] = field(default_factory=set)
    """The selectors, counted from 1, that the survey has found text for."""

    def keys(self, split: str) -> list[str]:
        return ["html", *filter(None, [self.config.content_key])]

    @property
    def features(self) -> Mapping[str, Any]:
        config, features = self.config, row_features(self.config.max_node_len)
        if config.layout:
            signals, names = Sequence(Value("float32"), length=len(SIGNALS)), Sequence(Value("int16"))
            features |= {f"{kind}_layout": Sequence(signals) for kind in ("leaf", "node")}
            features |= {f"{kind}_names": Sequence(names) for kind in ("leaf", "node")} | {"title": Value("string")}
        features |= dict.fromkeys(text_columns(config), Sequence(Value("string")))
        if config.selectors or config.content_key:
            features["leaf_labels"] = Sequence(ClassLabel(names=[OTHER, *(config.selectors or [CONTENT])]))
        return features | {"part": Value("int32")}

    @property
    def _unmatched(self) -> list[str]:
        return [name for number, name in enumerate(self.config.selectors or (), 1) if number not in self.matched]

    def wants_survey(self, split: str, *, streaming: bool) -> bool:
        return bool(self._unmatched)

    def survey(self, records: Records) -> None:
        for _, outline in self._outlines(records, Counts()):
            self.matched.update(np.unique(outline.selected if outline.selected is not None else 0).tolist())
            if not self._unmatched:
                break

    def settle(self) -> list[str]:
        for name in self._unmatched:
            selector = shown(self.config.selectors[name])
            raise FormatError(f"{selector}, the selector for {shown(name)}, matches visible text on no page. Fix it.")
        return []

    def identities(self, records: Records) -> list[str]:
        """A page's id or URL, as a second visit may find it changed. Without one, its contents."""
        pages = zip(records.values("id"), records.values("html"), strict=True)
        return [
            (html.decode("latin-1") if isinstance(html, bytes) else str(html)) if key is None else str(key)
            for key, html in pages
        ]

    def encode(self, records: Records, counts: Counts) -> Rows:
        pages = dict(self._outlines(records, counts))
        columns, sizes = self.maker.columns(list(pages.values()), self._contents(records, pages), counts)
        return Rows(columns, np.array(list(pages), np.int64).repeat(sizes))

    def _contents(self, records: Records, indices: Iterable[int]) -> list[str | None]:
        """A validation or test file may lack them."""
        key = self.config.content_key
        if not key or (key not in records.columns and records.shard.split != "train"):
            return [None for _ in indices]
        contents = records.texts(key, "content_key").to_pylist()
        return [contents[at] for at in indices]

    def _outlines(self, records: Records, counts: Counts) -> Iterator[tuple[int, Outline]]:
        if "html" not in records.columns and records.numbers[0] == 1 and not records.shard.start:
            raise missing_column(records.place(0), "html", None, records.names)
        options = {name: getattr(self.config, name) for name in ("layout", "split_inline", "selectors")}
        for index, (html, content_type) in enumerate(
            zip(records.values("html"), records.values(CONTENT_TYPE), strict=True)
        ):
            try:
                yield index, outline_of(_text(html, self.config.encoding, content_type, counts), **options)
            except (BadPage, FormatError) as problem:
                message = f"{_place(records, index)}: {problem}" if isinstance(problem, BadPage) else str(problem)
                if "skip" not in (self.config.bad_pages, self.config.bad_records):
                    raise FormatError(f'{message} To leave such pages out, pass bad_pages="skip".') from None
                counts.skip([message], str)


def _place(records: Records, index: int) -> object:
    if CONTENT_TYPE in records.columns:
        return f"{records.shard.file.name}, {printable(str(records.values('id')[index]))}"
    return records.place(index).shard.file.name if records.files else records.place(index)


def _text(html: object, encoding: str | None, content_type: str | None, counts: Counts) -> str:
    if isinstance(html, Exception):
        raise html
    if not isinstance(html, str | bytes):
        found = "null or missing" if html is None else f"{shown(html)}, not text"
        raise BadPage(f"'html' is {found}. Store the page as a string.")
    if len(html) > LARGEST_RECORD:
        raise BadPage(f"the page is {TOO_LARGE}. Divide it.")
    if isinstance(html, str):
        return html
    text, replaced = decode_page(html, encoding, content_type)
    counts.losses["read with a few undecodable bytes"] += replaced > 0
    return text
