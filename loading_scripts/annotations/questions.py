"""A question with its context, and the first and the last token of its answer."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from datasets import Sequence, Value

from loading_scripts.annotations.exports import items_of, span_of
from loading_scripts.annotations.placing import BadSpan, Span, count_widened, place_of
from loading_scripts.core.arrays import IGNORE
from loading_scripts.core.counts import Counts
from loading_scripts.fields.field import Field, Rows
from loading_scripts.fields.windows import INT32, Windows, window_features
from loading_scripts.files.errors import FormatError, shown
from loading_scripts.files.readers import Records
from loading_scripts.files.readers.records import missing_column
from loading_scripts.pipeline.hold_outs import folded_text
from loading_scripts.tokens.encoder import Encoder

ANSWER_KEYS = ("answers", "answer", "answer_text")
POSITIONS = ("start_positions", "end_positions")
NO_ANSWER = (0, 0)


@dataclass
class QuestionField(Field):
    config: Any
    encoder: Encoder

    def __post_init__(self) -> None:
        key = self.config.answers_key
        self.answer_keys = ANSWER_KEYS if key == "answers" else [key] if key else []

    def keys(self, split: str) -> list[str]:
        beside = ("answer_start", "is_impossible") if self.answer_keys else ()
        return [self.config.context_key, self.config.question_key, *self.answer_keys, *beside]

    @property
    def features(self) -> Mapping[str, Any]:
        answers = {"answers": Sequence(Value("string")), **dict.fromkeys(POSITIONS, INT32)} if self.answer_keys else {}
        return {"question": Value("string"), "context": Value("string"), **window_features(self.encoder), **answers}

    def identities(self, records: Records) -> list[str]:
        return records.texts(self.config.context_key, "context_key").to_pylist()

    def encode(self, records: Records, counts: Counts) -> Rows:
        contexts = records.texts(self.config.context_key, "context_key")
        questions = records.texts(self.config.question_key, "question_key")
        windows = Windows(self.encoder, self.config, records, [pc.utf8_ltrim_whitespace(questions), contexts], long=1)
        labels, is_kept = self._labels(records, windows, counts) if self.answer_keys else ({}, None)
        columns = windows.columns(counts) | labels
        columns |= {"question": questions.take(windows.owners), "context": columns["text"]}
        if is_kept is None or is_kept.all():
            return Rows({name: columns[name] for name in self.features}, windows.owners)
        return Rows({name: columns[name].filter(is_kept) for name in self.features}, windows.owners[is_kept])

    def _labels(self, records: Records, windows: Windows, counts: Counts) -> tuple[dict[str, pa.Array], np.ndarray]:
        """The columns, and which rows to keep. The first of a question's answers is its target."""
        texts, places = zip(*self._answers(records, windows, counts), strict=True)
        spans = np.array([place or NO_ANSWER for place in places])
        first, stop = windows.covering(np.arange(len(records)), spans)
        has_answer, fits = first < stop, stop - first <= windows.room
        is_lost = np.array(list(map(bool, texts))) & ~has_answer
        counts.losses["questions left out, as their context lacks all their answers"] += int(is_lost.sum())
        counts.losses["answers longer than a window"] += int((has_answer & ~fits).sum())
        counts.losses["answers widened to whole tokens"] += count_widened(
            windows, first[has_answer], stop[has_answer], spans[has_answer]
        )

        def holding() -> np.ndarray:
            owners = windows.owners
            return (
                has_answer[owners]
                & (windows.firsts <= first[owners])
                & (stop[owners] <= windows.firsts + windows.sizes)
            )

        split = np.setdiff1d(np.flatnonzero(has_answer & fits), windows.owners[holding()])
        windows.add(split, (first[split] + stop[split] - windows.room[split] + 1) // 2)
        owners, holds = windows.owners, holding()
        unknown = np.array([own is None for own in texts])[owners] * IGNORE
        columns = {
            name: pa.array(np.where(holds, token[owners] - windows.firsts + windows.before, unknown), pa.int32())
            for name, token in zip(POSITIONS, (first, stop - 1), strict=True)
        }
        answers = records.to_arrow("answers", [own or [] for own in texts], pa.list_(pa.string()))
        return columns | {"answers": answers.take(owners)}, ~is_lost[owners]

    def _answers(self, records: Records, windows: Windows, counts: Counts) -> Iterator[tuple[Any, Any]]:
        """Each record's answers and the place of the first. A file without that column gives `None` for both."""
        given = [records.values(key) for key in self.answer_keys if key in records.columns]
        if not given and "is_impossible" not in records.columns:
            if records.shard.split == "train":
                raise missing_column(records.place(0), self.config.answers_key, "answers_key", records.names)
            yield from [(None, None)] * len(records)
            return
        columns = map(records.values, ("answer_start", "is_impossible", self.config.question_key))
        for at, (start, impossible, question, *values) in enumerate(zip(*columns, *given, strict=True)):
            value = next((value for value in values if value is not None), None)
            context = windows.strings[windows.numbers[at]]
            try:
                spans = [] if str(impossible).lower() in ("true", "1") else _spans(value, start)
                places = [place_of(span, context, self.config, counts, "answer") for span in spans]
            except BadSpan as problem:
                raise FormatError(f"{records.place(at)}, the question {shown(question)}: {problem}") from None
            texts = [
                span.text or context[slice(*place or NO_ANSWER)] for span, place in zip(spans, places, strict=True)
            ]
            yield list(dict.fromkeys(texts)), next(filter(None, places), None)


def context_start(tokenizer: Any) -> Callable[[str], bytes]:
    """What the first windows of one context share, as each question leaves them another length."""
    return lambda text: folded_text(text)[:100]


def _spans(value: Any, start: Any) -> list[Span]:
    """An answer may be just its text, with any offset in a column of its own. A blank one is none."""
    if value is None or value != value:
        return []
    has_start = start not in (None, "") and start == start
    if isinstance(value, list) and isinstance(start, list):
        value, has_start = {"text": value, "answer_start": start}, False
    items = None if has_start else items_of(value)
    if items is None:
        items = [{"text": value, "answer_start": start if has_start else None}]
    spans = (span_of(item if isinstance(item, dict) else {"text": item}) for item in items)
    return [span for span in spans if span.text is None or span.text.strip()]
