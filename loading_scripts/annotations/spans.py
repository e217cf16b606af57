"""A text with labelled spans. Each token gets a BIO tag."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa
from datasets import Sequence, Value

from loading_scripts.annotations.exports import SPAN_KEYS, refuse_disagreement, spans_of
from loading_scripts.annotations.placing import BadSpan, Span, count_widened, place_of
from loading_scripts.core.arrays import IGNORE, runs
from loading_scripts.core.counts import Counts
from loading_scripts.fields.field import Field, Rows
from loading_scripts.fields.labels.doubts import refuse_near_twins
from loading_scripts.fields.windows import INT32, Windows, window_features
from loading_scripts.files.data_files import Place
from loading_scripts.files.errors import FormatError, listed, shown
from loading_scripts.files.limits import MOST_LISTED_CLASSES
from loading_scripts.files.readers import Records
from loading_scripts.files.readers.records import missing_column
from loading_scripts.tokens.encoder import Encoder

OTHER_TEXT_KEYS = ("data.text", "data")
"""Label Studio's, and that of older versions of doccano."""
OF_TOOLS = ("answer", "annotation_id", "id")
"""Prodigy's verdict, and what tells the annotations of one task in Label Studio's short export."""


@dataclass
class SpanField(Field):
    config: Any
    encoder: Encoder
    kinds: dict[str, set[str]] = field(default_factory=dict)
    """The labels of each split that has a column of spans."""
    places: dict[Any, Place] = field(default_factory=dict)
    """Where each label first stands."""
    columns: tuple[str, list[str]] = ("", [])
    """The last training file that was surveyed, and its columns."""

    def __post_init__(self) -> None:
        key = self.config.spans_key
        self.span_keys = SPAN_KEYS if key == "spans" else [key] if key else []
        self.spare_keys = OTHER_TEXT_KEYS if self.config.text_key == "text" else ()

    def keys(self, split: str) -> list[str]:
        return [self.config.text_key, *self.span_keys, *(OF_TOOLS if self.span_keys else ())]

    @property
    def features(self) -> Mapping[str, Any]:
        labels = {"labels": Sequence(INT32)} if self.span_keys else {}
        rows = window_features(self.encoder)
        return {
            "text": Value("string"),
            "input_ids": rows["input_ids"],
            **labels,
            "offsets": rows["offsets"],
            "part": INT32,
        }

    def wants_survey(self, split: str, *, streaming: bool) -> bool:
        return bool(self.span_keys) and not (self.config.label_names and split in self.kinds)

    def survey(self, records: Records) -> None:
        if records.shard.split == "train":
            self.columns = records.shard.file.name, records.names
        if not records.columns.keys().isdisjoint(self.span_keys):
            each = reversed(list(enumerate(self._spans(records, Counts()))))
            found = {span.label: at for at, spans in each for span in spans or ()}
            self.kinds.setdefault(records.shard.split, set()).update(found)
            self.places |= {label: records.place(at) for label, at in found.items() if label not in self.places}

    def settle(self) -> list[str]:
        if not self.span_keys:
            return []
        if self.columns[0] and "train" not in self.kinds:
            raise missing_column(self.columns[0], self.config.spans_key, "spans_key", self.columns[1])
        kinds = self.config.label_names or sorted(set().union(*self.kinds.values()))
        if not kinds or len(kinds) > MOST_LISTED_CLASSES:
            raise FormatError(
                f"The spans have {len(kinds):,} labels, and there must be 1 to {MOST_LISTED_CLASSES:,}. Check "
                "spans_key=, or pass spans_key=None to load only the texts."
            )
        refuse_near_twins({} if self.config.label_names else self.places)
        self.label_names = kinds if "O" in kinds else ["O", *(f"{mark}-{kind}" for kind in kinds for mark in "BI")]
        unseen = set().union(*self.kinds.values()) - self.kinds.get("train", set())
        is_known = "train" in self.kinds and not self.config.label_names
        return [f"No span in train has the label {listed(sorted(unseen))}."] if unseen and is_known else []

    def prepared(self, records: Records) -> Records:
        key = self.config.text_key
        own = next((name for name in (key, *self.spare_keys) if name in records.columns), key)
        columns = {
            **records.columns,
            key: records.texts(own if own != "data" or _has_texts(records) else key, "text_key"),
        }
        return replace(records, columns=columns, written_as={key: own})

    def identities(self, records: Records) -> list[str]:
        return records.values(self.config.text_key)

    def strata(self, records: Records) -> tuple[np.ndarray, np.ndarray] | None:
        ids = {name: rank for rank, name in enumerate(self.label_names or ())}
        each = enumerate(self._spans(records, Counts()))
        pairs = np.array([(at, ids.get(f"B-{s.label}", 0)) for at, spans in each for s in spans or ()], int).reshape(
            -1, 2
        )
        return (pairs[:, 0], pairs[:, 1]) if ids else None

    def encode(self, records: Records, counts: Counts) -> Rows:
        each = list(self._spans(records, counts))
        kept = np.array([at for at, spans in enumerate(each) if spans is not None], int)
        if not len(kept):
            return Rows({}, kept)
        records = records if len(kept) == len(records) else records.take(kept)
        texts = records.texts(self.config.text_key)
        windows = Windows(self.encoder, self.config, records, [texts])
        columns = windows.columns(counts)
        if self.span_keys:
            columns["labels"] = self._labels(records, [spans for spans in each if spans is not None], windows, counts)
        return Rows({name: columns[name] for name in self.features}, kept[windows.owners])

    def _spans(self, records: Records, counts: Counts) -> Iterator[list[Span] | None]:
        """Those of each record, or `None` if it is to be left out."""
        keys = [key for key in (*self.span_keys, "answer", "data") if key in records.columns and self.span_keys]
        tasks = records.values("id") if "annotation_id" in records.columns else range(len(records))
        seen: dict[str, list[Span]] = {}
        for at, (task, *values) in enumerate(zip(tasks, *map(records.values, keys), strict=True)):
            try:
                spans = spans_of(dict(zip(keys, values, strict=True)), counts)
                if spans is None:
                    counts.losses["left out as rejected, skipped or not annotated"] += 1
                elif (first := seen.setdefault(str(task), spans)) is not spans:
                    refuse_disagreement(first, spans)
                    counts.losses["left out as a task's second annotation"] += 1
                    spans = None
            except BadSpan as problem:
                raise FormatError(f"{records.place(at)}: {problem}") from None
            yield spans

    def _labels(self, records: Records, each: list[list[Span]], windows: Windows, counts: Counts) -> pa.ListArray:
        if records.shard.split not in self.kinds:
            return windows.spread(np.full(len(windows.tokens.ids), IGNORE), IGNORE)
        ids, found = {name: rank for rank, name in enumerate(self.label_names or ())}, []
        for at, (spans, number) in enumerate(zip(each, windows.numbers.tolist(), strict=True)):
            try:
                for span in spans:
                    if (place := place_of(span, windows.strings[number], self.config, counts, "span")) is None:
                        continue
                    if (inside := ids.get(f"I-{span.label}")) is None:
                        raise BadSpan(f"the label {shown(span.label)} is not in label_names. Add it, or fix the span.")
                    found.append((at, *place, ids.get(f"B-{span.label}", inside), inside))
            except BadSpan as problem:
                raise FormatError(f"{records.place(at)}: {problem}") from None
        table = np.array(list(dict.fromkeys(found)), int).reshape(-1, 5)
        first, stop = windows.covering(table[:, 0], table[:, 1:3])
        counts.losses["spans left out for having no token"] += int((first >= stop).sum())
        # Equal texts share their tokens, but not their spans. So each record's tags get a range of their own.
        sizes = windows.ends - windows.begins
        shift = sizes.cumsum() - windows.ends
        kept = self._apart(records, table, first + shift[table[:, 0]], stop + shift[table[:, 0]], counts)
        table, first, stop = table[kept], first[kept], stop[kept]
        counts.losses["spans widened to whole tokens"] += count_widened(windows, first, stop, table[:, 1:3])
        tags, at_first = np.full(sizes.sum(), ids["O"]), first + shift[table[:, 0]]
        tags[runs(at_first, stop - first)] = table[:, 4].repeat(stop - first)
        tags[at_first] = table[:, 3]
        return windows.spread(tags, IGNORE, shift)

    def _apart(
        self, records: Records, table: np.ndarray, first: np.ndarray, stop: np.ndarray, counts: Counts
    ) -> np.ndarray:
        """The spans to keep, of which no two share a token."""
        order = np.argsort(first, kind="stable")
        order = order[first[order] < stop[order]]
        if not len(clashes := np.flatnonzero(first[order[1:]] < stop[order[:-1]])):
            return order
        if self.config.overlaps == "error":
            (at, *one), (_, *other) = table[order[clashes[0] : clashes[0] + 2], :3].tolist()
            text = records.values(self.config.text_key)[at]
            raise records.error(
                table[order[clashes], 0],
                f"the spans {shown(text[slice(*one)])} and {shown(text[slice(*other)])} overlap or share a token. "
                'Fix them, or pass overlaps="longest".',
            )
        is_taken, kept = np.zeros(stop.max(), bool), []
        for index in order[np.argsort(table[order, 1] - table[order, 2], kind="stable")].tolist():
            if not is_taken[first[index] : stop[index]].any():
                is_taken[first[index] : stop[index]] = True
                kept.append(index)
        counts.losses["spans left out for a longer one"] += len(order) - len(kept)
        return np.array(kept)


def _has_texts(records: Records) -> bool:
    """Whether `data` is a text, and not the object in which Label Studio has one under another key."""
    return any(isinstance(value, str) for value in records.values("data"))
