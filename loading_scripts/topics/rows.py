"""Lays an article's sentences out in rows: `BOS topic sentence EOS BOS sentence EOS ...`."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np
import pyarrow as pa

from loading_scripts.core.arrays import flat, lists, runs, starts
from loading_scripts.core.counts import Counts
from loading_scripts.tokens.tokenizers import Tokenizer

Span = tuple[int, int]
"""A start and a length, in the array that a block's rows are gathered from."""


@dataclass(frozen=True)
class Frame:
    """The tokens around a topic's sentences."""

    start: list[int]
    topic: list[int]
    end: int

    @classmethod
    def of(cls, tokenizer: Tokenizer, topic: list[int]) -> "Frame":
        start = [token for token in (tokenizer.bos_token_id, tokenizer.cls_token_id) if token is not None]
        end = [token for token in (tokenizer.eos_token_id, tokenizer.sep_token_id) if token is not None]
        if not end:
            raise ValueError("articles needs a tokenizer with an EOS or SEP token. Set its eos_token.")
        return cls(start[:1], topic, end[0])

    def rows(
        self, sentences: pa.ListArray, sizes: Sequence[int], max_length: int, first_only: bool, counts: Counts
    ) -> tuple[pa.ListArray, list[int]]:
        """The rows of a block of articles, and how many each got. Each has the next `sizes[i]` of `sentences`."""
        ids, lengths = flat(sentences)
        head = [*self.start, *self.topic]
        if (room := max_length - len(head) - 1) < 1:
            raise ValueError(f"max_length={max_length} leaves no room after a topic of {len(self.topic)} tokens.")
        source = np.concatenate([[*head, self.end], ids], dtype=np.int32)
        remaining = zip((starts(lengths) + len(head) + 1).tolist(), lengths.tolist(), strict=True)

        spans: list[Span] = []
        row_lengths, row_counts = [], []
        for size in sizes:
            rows, split = self._fill(list(islice(remaining, size)), room)
            if first_only:
                counts.losses["truncated"] += len(rows) > 1
                rows = rows[:1]
            else:
                counts.losses["sentences split across rows"] += split
            row_counts.append(len(rows))
            for row in rows:
                for place, sentence in enumerate(row):
                    spans += [(0, len(self.start) if place else len(head)), sentence, (len(head), 1)]
                row_lengths.append(len(self.topic) + sum(len(self.start) + length + 1 for _, length in row))
        firsts, sizes_of_spans = np.array(spans, np.int64).T
        return lists(source[runs(firsts, sizes_of_spans)], row_lengths), row_counts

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
