"""Cuts texts' bare ids to a length, and puts a tokenizer's special tokens around them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from tokenizers import Tokenizer as Backend
from tokenizers.models import WordLevel

from loading_scripts.core.arrays import lists, runs, starts
from loading_scripts.tokens.engines import Flat


class Encoded(NamedTuple):
    input_ids: pa.ListArray
    token_type_ids: pa.ListArray | None
    lost: np.ndarray
    """How many tokens each row lost."""
    bare: Sequence[np.ndarray]
    """The ids of the texts, and of any second texts, without special tokens."""

    @property
    def truncated(self) -> int:
        return int(np.count_nonzero(self.lost))


class Part(NamedTuple):
    """Of a row: the text with the number `text`, or else the special token `token`."""

    text: int | None
    token: int
    token_type: int


@dataclass(frozen=True)
class Frame:
    parts: Sequence[Part] = (Part(0, 0, 0),)

    @classmethod
    def of(cls, post_processor: Any, *, pair: bool) -> "Frame":
        """What a post-processor of `tokenizers` makes of one text, or of two."""
        first = 2**31
        probe = Backend(WordLevel({"0": first, "1": first + 1}))
        probe.post_processor = post_processor
        found = probe.encode("0", "1" if pair else None)
        tokens = zip(found.ids, found.type_ids, strict=True)
        return cls([Part(token - first if token >= first else None, token, kind) for token, kind in tokens])

    @classmethod
    def around(cls, before: Sequence[int], after: Sequence[int]) -> "Frame":
        return cls([*(Part(None, token, 0) for token in before), Part(0, 0, 0), *(Part(None, t, 0) for t in after)])

    @property
    def added(self) -> int:
        return sum(part.text is None for part in self.parts)

    @property
    def sides(self) -> tuple[list[int], list[int]]:
        """The special tokens before and after one text."""
        at = next(at for at, part in enumerate(self.parts) if part.text is not None)
        return [part.token for part in self.parts[:at]], [part.token for part in self.parts[at + 1 :]]

    def rows(
        self, texts: Sequence[Flat], max_length: int | None = None, side: str = "right", types: bool = False
    ) -> Encoded:
        lengths = [own for _, own in texts]
        kept = lengths if max_length is None else _kept(lengths, max_length - self.added)
        cut = np.sum(lengths, axis=0) - np.sum(kept, axis=0)
        values = [
            ids[runs(starts(whole) + (whole - part) * (side == "left"), part)] if cut.any() else ids
            for (ids, whole), part in zip(texts, kept, strict=True)
        ]
        sizes = np.stack([np.ones_like(kept[0]) if part.text is None else kept[part.text] for part in self.parts], 1)
        ids = values[0]
        if len(self.parts) > 1:
            ids = np.empty(sizes.sum(), np.int32)
            owners = np.tile(np.array([-1 if p.text is None else p.text for p in self.parts], np.int8), len(sizes))
            owners, places = owners.repeat(sizes.ravel()), starts(sizes.ravel()).reshape(sizes.shape)
            for at, part in enumerate(self.parts):
                ids[places[:, at] if part.text is None else owners == part.text] = (
                    part.token if part.text is None else values[part.text]
                )
        kinds = None
        if types:
            kinds = np.tile(np.array([part.token_type for part in self.parts], np.int8), len(sizes)).repeat(
                sizes.ravel()
            )
        widths = sizes.sum(1)
        return Encoded(lists(ids, widths), None if kinds is None else lists(kinds, widths), cut, values)


def _kept(lengths: list[np.ndarray], room: int) -> list[np.ndarray]:
    """Of a pair, the longer text is cut first. An odd token goes to the longer, or else to the second."""
    if len(lengths) == 1:
        return [np.minimum(lengths[0], room)]
    first, second = lengths
    half = np.where(first > second, room - room // 2, room // 2)
    kept = np.minimum(first, np.maximum(half, room - second))
    return [kept, np.minimum(second, room - kept)]
