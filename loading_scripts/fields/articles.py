"""Lays an article's sentences out in rows: `BOS topic sentence EOS BOS sentence EOS ...`."""

import re
import unicodedata
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
from datasets import ClassLabel, Sequence, Value

from loading_scripts.core.arrays import lists, runs, starts
from loading_scripts.core.counts import Counts
from loading_scripts.fields.documents import end_token
from loading_scripts.fields.field import Field, Rows
from loading_scripts.files.errors import FormatError, listed, shown
from loading_scripts.files.readers import Records
from loading_scripts.files.readers.records import missing_column
from loading_scripts.tokens.encoder import Encoder

LINE_BREAK = re.compile(r"[\r\n]+")
Span = tuple[int, int]
"""A start and a length, in the array that a block's rows are gathered from."""


@dataclass
class ArticleField(Field):
    config: Any
    encoder: Encoder | None
    topics: list[str]
    """Those of the folders. If there are none, the survey finds them in the records."""

    def __post_init__(self) -> None:
        self.is_surveyed = not self.topics
        if tokenizer := self.encoder and self.encoder.tokenizer:
            self.start = [token for token in (tokenizer.bos_token_id, tokenizer.cls_token_id) if token is not None][:1]
            if (end := end_token(tokenizer)) is None:
                raise ValueError("articles needs a tokenizer with an EOS or SEP token. Set its eos_token.")
            self.end = end

    def keys(self, split: str) -> list[str]:
        return ["paragraph", "topic"]

    def key_contents(self) -> object:
        return self.is_surveyed or self.topics

    @property
    def features(self) -> Mapping[str, Any]:
        text = {"input_ids": Sequence(Value("int32"))} if self.encoder else {"paragraph": Sequence(Value("string"))}
        return {"topic": ClassLabel(names=self.topics), **text}

    def wants_survey(self, split: str, *, streaming: bool) -> bool:
        return self.is_surveyed

    def survey(self, records: Records) -> None:
        self.topics = sorted({*self.topics, *_topics(records)})

    def settle(self) -> list[str]:
        refuse_unknown_topics(self.config.topics, self.topics)
        return []

    def strata(self, records: Records) -> tuple[np.ndarray, np.ndarray]:
        ranks = {topic: rank for rank, topic in enumerate(self.topics)}
        return np.arange(len(records)), np.array([ranks[topic] for topic in _topics(records)])

    def identities(self, records: Records) -> list[str]:
        return list(map(" ".join, _paragraphs(records)))

    def encode(self, records: Records, counts: Counts) -> Rows:
        articles = {
            at: sentences for at, sentences in enumerate(_paragraphs(records)) if any(map(str.strip, sentences))
        }
        counts.losses["left out as empty"] += len(records) - len(articles)
        _, topics = self.strata(records)
        if self.is_surveyed and self.config.topics:
            others = [at for at in articles if self.topics[topics[at]] not in self.config.topics]
            counts.losses["left out for their topic"] += len([articles.pop(at) for at in others])
        rows, owners = pa.array(articles.values(), pa.list_(pa.string())), np.array(list(articles), np.int64)
        if self.encoder and articles:
            rows, sizes = self._rows(self.encoder, rows, topics[owners].tolist(), counts)
            owners = owners.repeat(sizes)
        return Rows({"topic": pa.array(topics[owners]), "input_ids" if self.encoder else "paragraph": rows}, owners)

    def _rows(
        self, encoder: Encoder, articles: pa.ListArray, topics: list[int], counts: Counts
    ) -> tuple[pa.ListArray, list[int]]:
        """The rows of a block of articles, and how many each got."""
        ids, lengths = encoder.bare(articles.values)
        counts.add_tokens(encoder.tokenizer, ids)
        tokens, heads = [self.end, *self.start], dict[int, Span]()
        for topic in dict.fromkeys(topics):
            head = [*self.start, *encoder.bare(pa.array([self.topics[topic]]))[0].tolist()]
            if len(head) + 1 >= (limit := self.config.max_length):
                raise ValueError(f"max_length={limit} leaves no room after the topic {shown(self.topics[topic])}.")
            heads[topic], tokens = (len(tokens), len(head)), tokens + head
        remaining = zip((starts(lengths) + len(tokens)).tolist(), lengths.tolist(), strict=True)

        spans: list[Span] = []
        row_lengths, row_counts = [], []
        for size, topic in zip(articles.value_lengths().to_pylist(), topics, strict=True):
            rows, split = self._fill(list(islice(remaining, size)), limit - heads[topic][1] - 1)
            if self.config.overflow == "drop":
                counts.losses["truncated"] += len(rows) > 1
                rows = rows[:1]
            else:
                counts.losses["sentences split across rows"] += split
            row_counts.append(len(rows))
            for row in rows:
                before = len(spans)
                for place, sentence in enumerate(row):
                    spans += [(1, len(self.start)) if place else heads[topic], sentence, (0, 1)]
                row_lengths.append(sum(length for _, length in spans[before:]))
        source = np.concatenate([tokens, ids], dtype=np.int32)
        return lists(source[runs(*np.array(spans, np.int64).T)], row_lengths), row_counts

    def _fill(self, sentences: list[Span], room: int) -> tuple[list[list[Span]], int]:
        """Whole sentences into rows, in order. Also counts those that are longer than the `room` of an empty row."""
        rows: list[list[Span]] = []
        free, split = -1, 0
        for first, length in sentences:
            if (needed := len(self.start) + length + 1) <= free:
                rows[-1].append((first, length))
                free -= needed
                continue
            split += length > room
            for done in range(0, length or 1, room):
                rows.append([(first + done, min(room, length - done))])
            free = room - rows[-1][0][1]
        return rows, split


def refuse_unknown_topics(wanted: list[str] | None, topics: list[str]) -> None:
    if wanted is not None and ((unknown := [topic for topic in wanted if topic not in topics]) or not wanted):
        raise ValueError(f"There is no topic {listed(unknown)}. The topics are {listed(topics, 100)}.")


def _topics(records: Records) -> list[str]:
    if names := records.classes.get("topic"):
        topics = [None if rank is None or rank < 0 else names[rank] for rank in records.values("topic")]
        records = replace(records, columns={"topic": topics})
    return [unicodedata.normalize("NFC", topic) for topic in records.texts("topic").to_pylist()]


def _paragraphs(records: Records) -> Iterator[list[str]]:
    if "paragraph" not in records.columns:
        raise missing_column(records.shard.file.name, "paragraph", None, records.names)
    for index, value in enumerate(records.values("paragraph")):
        if value is None or isinstance(value, str):
            yield [line for line in LINE_BREAK.split(value or "") if line.strip()]
        elif isinstance(value, list) and all(isinstance(sentence, str) for sentence in value):
            yield value
        else:
            raise FormatError(
                f"{records.place(index)}: paragraph is {shown(value)}, not a text or a list of texts. Fix the row."
            )
