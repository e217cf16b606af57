"""A long text as rows that overlap, with the place of each token. `spans`, `qa` and `sentence` share it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import datasets
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from loading_scripts.core.arrays import lists, runs, starts
from loading_scripts.core.config import option, whole_number
from loading_scripts.core.counts import Counts
from loading_scripts.core.options import RecordConfig
from loading_scripts.files.limits import LARGEST_TOKENIZED
from loading_scripts.files.readers import Records
from loading_scripts.tokens.encoder import Encoder
from loading_scripts.tokens.offsets import located

USUAL_STRIDE, LEAST_ROOM = 128, 8
INT32 = datasets.Value("int32")
OFFSETS = datasets.Sequence(datasets.Sequence(INT32, length=2))


@dataclass
class WindowConfig(RecordConfig):
    stride: int | None = option(
        None, "The tokens that a window shares with the one before: by default 128, and a third of a row at most."
    )

    def settle_lengths(self, encoder: Encoder | None) -> None:
        super().settle_lengths(encoder)
        if self.stride is not None and encoder and (length := getattr(self, "max_length", None)):
            self.stride = whole_number("stride", self.stride, minimum=0, maximum=length - encoder.frame.added - 1)


class Windows:
    """The rows for a block of records. Of a pair, each row has one text whole, and a part of the `long` one.

    That is by default each record's longer text. Tokens go by their numbers in `tokens`, which has each distinct text
    once.
    """

    def __init__(
        self, encoder: Encoder, config: Any, records: Records, texts: Sequence[pa.StringArray], long: int | None = None
    ) -> None:
        is_huge = np.any([pc.utf8_length(column).to_numpy() > LARGEST_TOKENIZED for column in texts], axis=0)
        if is_huge.any():
            limit = f"the text is longer than the limit of {LARGEST_TOKENIZED >> 20} million characters. Divide it."
            raise records.error(np.flatnonzero(is_huge), limit)
        distinct, each = pa.concat_arrays(texts).dictionary_encode(), np.arange(len(records))
        self.strings, self.tokens = distinct.dictionary.to_pylist(), located(encoder, distinct.dictionary)
        self.encoder, self.frame = encoder, encoder.pair_frame if texts[1:] else encoder.frame
        self.sides = distinct.indices.to_numpy().reshape(len(texts), -1)
        lengths = self.tokens.lengths[self.sides]
        self.long = lengths.argmax(0) if long is None else np.full(len(records), long)
        self.numbers, size = self.sides[self.long, each], lengths[self.long, each]
        self.begins = starts(self.tokens.lengths)[self.numbers]
        self.ends, other = self.begins + size, lengths.sum(0) - size
        self.room = config.max_length - self.frame.added - other
        if len(crowded := np.flatnonzero((other > 0) & (self.room < np.minimum(size, LEAST_ROOM)))):
            short, rest = ("shorter text", "the other") if long is None else ("question", "its context")
            raise records.error(
                crowded,
                f"the {short} has {other[crowded[0]]:,} tokens, which leaves no room for {rest} in "
                f"max_length={config.max_length}. Raise that, or shorten the {short}.",
            )
        stride = min(USUAL_STRIDE, config.max_length // 3) if config.stride is None else config.stride
        step = np.maximum(self.room - np.where(self.room > stride, stride, self.room // 2), 1)
        counts = 1 - np.maximum(size - self.room, 0) // -step
        self.owners = each.repeat(counts)
        self.firsts = self.begins[self.owners] + runs(each * 0, counts) * step[self.owners]

    @property
    def sizes(self) -> np.ndarray:
        """The tokens of the long text in each row."""
        return np.minimum(self.room[self.owners], self.ends[self.owners] - self.firsts)

    def covering(self, records: np.ndarray, spans: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For a start and an end in each of these records' long texts: the first token, and the one after the last."""
        before = starts(np.array(list(map(len, self.strings))) + 1)
        start, end = np.maximum.accumulate(self.tokens.places.T + before.repeat(self.tokens.lengths), axis=1)
        wanted = spans.T + before[self.numbers[records]]
        return end.searchsorted(wanted[0], "right"), start.searchsorted(wanted[1])

    def add(self, records: np.ndarray, firsts: np.ndarray) -> None:
        """A further window for each of these records."""
        owners, firsts = np.append(self.owners, records), np.append(self.firsts, firsts)
        order = np.lexsort((firsts, owners))
        self.owners, self.firsts = owners[order], firsts[order]

    def columns(self, counts: Counts) -> dict[str, pa.Array]:
        """`input_ids`, `token_type_ids`, `offsets`, `part`, and under `text` that of each window."""
        ids, sizes, begins = self.tokens.ids, self._sizes(), starts(self.tokens.lengths)
        counts.add_tokens(self.encoder.tokenizer, ids)
        firsts = [
            np.where(self._is_long(at), self.firsts, begins[own[self.owners]]) for at, own in enumerate(self.sides)
        ]
        bare = [(ids[runs(*run)], run[1]) for run in zip(firsts, sizes, strict=True)]
        rows = self.frame.rows(bare, types=self.encoder.has_token_types)
        return {
            "input_ids": rows.input_ids,
            "token_type_ids": rows.token_type_ids,
            "offsets": self.spread(self.tokens.places, 0),
            "part": pa.array(np.arange(len(self.owners)) - self.owners.searchsorted(self.owners), pa.int32()),
            "text": self._texts(),
        }

    def spread(self, values: np.ndarray, fill: int, shift: np.ndarray | None = None) -> pa.ListArray:
        """For each row's tokens: their values if they are the long text's, and else `fill`.

        `shift` says for each record how much later its values lie than its tokens.
        """
        widths, sizes = np.sum(self._sizes(), 0) + self.frame.added, self.sizes
        firsts = self.firsts if shift is None else self.firsts + shift[self.owners]
        spread = np.full((widths.sum(), *values.shape[1:]), fill, np.int32)
        spread[runs(starts(widths) + self.before, sizes)] = values.take(runs(firsts, sizes), 0)
        return lists(pa.FixedSizeListArray.from_arrays(spread.ravel(), 2) if spread.ndim > 1 else spread, widths)

    @property
    def before(self) -> np.ndarray:
        """The tokens that come before the long text in each row."""
        sizes, done, found = self._sizes(), np.zeros(len(self.owners), int), 0
        for part in self.frame.parts:
            found += 0 if part.text is None else done * self._is_long(part.text)
            done = done + (1 if part.text is None else sizes[part.text])
        return np.asarray(found)

    def _is_long(self, side: int) -> np.ndarray:
        return self.long[self.owners] == side

    def _sizes(self) -> list[np.ndarray]:
        whole = self.tokens.lengths[self.sides[:, self.owners]]
        return [np.where(self._is_long(side), self.sizes, own) for side, own in enumerate(whole)]

    def _texts(self) -> pa.StringArray:
        """Each runs from its first token to the next one after it. The first and the last reach the text's ends."""
        places, stops = np.append(self.tokens.places, [[0, 0]], 0), self.firsts + self.sizes
        start = np.where(self.firsts > self.begins[self.owners], places[self.firsts, 0], 0)
        end = np.maximum(places[stops, 0], places[stops - 1, 1])
        end = np.where(stops < self.ends[self.owners], end, LARGEST_TOKENIZED)
        cuts = zip(self.numbers[self.owners].tolist(), start.tolist(), end.tolist(), strict=True)
        return pa.array([self.strings[number][start:end] for number, start, end in cuts], pa.string())


def window_features(encoder: Encoder) -> dict[str, Any]:
    types = {"token_type_ids": datasets.Sequence(datasets.Value("int8"))} if encoder.has_token_types else {}
    return {"input_ids": datasets.Sequence(INT32), **types, "offsets": OFFSETS, "part": INT32}
