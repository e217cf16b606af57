"""Tokenizes a text of any length piece by piece, with the ids that it would have as a whole."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from loading_scripts.files.limits import LARGEST_TOKENIZED
from loading_scripts.tokens.encoder import Encoder

PIECE, CONTEXT, TRIES = 1 << 17, 256, 16


class NoCut(Exception):
    pass


class LongText:
    """Each piece is tokenized behind the end of the one before, whose tokens are then dropped.

    So no tokenizer takes a piece for the start of a text. A cut is made only where the tokens before it stay the same
    whether or not the text goes on.
    """

    def __init__(self, encoder: Encoder) -> None:
        self.encoder, self.before, self.waiting = encoder, "", ""

    def ids(self, text: str, *, is_last: bool) -> np.ndarray:
        """Those that are settled once `text` has been added."""
        text, pieces, done = self.waiting + text, [], 0
        for end in range(PIECE, len(text) - CONTEXT, PIECE):
            if (cut := next((at for at in self._candidates(text, end) if self._is_safe(text, at)), None)) is not None:
                pieces.append(text[done:cut])
                done = cut
            elif end - done > LARGEST_TOKENIZED:
                raise NoCut(
                    f"a word of the text is longer than the limit of {LARGEST_TOKENIZED >> 20} million characters."
                )
        pieces, self.waiting = ([*pieces, text[done:]], "") if is_last else (pieces, text[done:])
        befores = [self.before, *(piece[-CONTEXT:] for piece in pieces)]
        self.before = befores.pop()
        if not pieces:
            return np.zeros(0, np.int32)
        ids, lengths = self.encoder.bare(pa.array(map(str.__add__, befores, pieces), pa.string()))
        _, dropped = self.encoder.bare(pa.array(befores))
        return np.concatenate([part[n:] for part, n in zip(np.split(ids, lengths.cumsum()), dropped, strict=False)])

    def _candidates(self, text: str, end: int) -> Iterator[int]:
        """Before a space or, in a script without spaces, before a sign. Other places come last."""
        window = range(end, end - 8 * CONTEXT, -1)
        for fits in (str.isspace, lambda char: not char.isalnum(), bool):
            yield from [at for at in window if fits(text[at]) and text[at - 1].isalnum()][:TRIES]

    def _is_safe(self, text: str, at: int) -> bool:
        start = text[at - CONTEXT : at]
        ids, (alone, _) = self.encoder.bare(pa.array([start, start + text[at : at + CONTEXT]]))
        same = alone > 1 and np.array_equal(ids[:alone], ids[alone : 2 * alone])
        return bool(same and len(ids) > 2 * alone)
