"""Finds the words of a tokenized text from its ids alone, as the tokenizer's `word_ids()` has them."""

import re
from itertools import accumulate

import numpy as np
from tokenizers.pre_tokenizers import ByteLevel

from loading_scripts.tokens.byte_tokenizer import byte_alphabet
from loading_scripts.tokens.tokenizers import Tokenizer

BYTE_LEVEL_SPACE, PIECE_SPACE = "Ġ", "▁"
BROKEN_BYTE = re.compile("[\udc80-\udcff]")
MOST_REMEMBERED = 1 << 16


class Words:
    """WordPiece marks the inside of a word, and SentencePiece its start.

    Byte-level BPE marks only a space. Between two spaces, its own pre-tokenizer is asked where letters, digits and
    punctuation part, since a token may hold half a character.
    """

    def __init__(self, tokenizer: Tokenizer) -> None:
        vocabulary = tokenizer.get_vocab()
        space = next((t[0] for t in tokenizer.tokenize("a a") if t[0] in (BYTE_LEVEL_SPACE, PIECE_SPACE)), None)
        self._opens = np.ones(max(vocabulary.values()) + 1, bool)
        self._opens[[index for token, index in vocabulary.items() if not _opens_word(token, space)]] = False
        # An added token is a word by itself. The unknown one stands for a part of the text, like any other.
        self._alone = np.zeros_like(self._opens)
        self._alone[[index for index in tokenizer.added_tokens_decoder if index != tokenizer.unk_token_id]] = True

        self._tokens = {index: token for token, index in vocabulary.items()} if space == BYTE_LEVEL_SPACE else None
        own = getattr(getattr(tokenizer, "backend_tokenizer", None), "pre_tokenizer", None)
        self._splitter = own or ByteLevel(add_prefix_space=False)
        self._known: dict[tuple[int, ...], list[int]] = {}

    def starts(self, ids: np.ndarray, breaks: np.ndarray) -> np.ndarray:
        """Whether each token begins a word. `breaks` marks the tokens that belong to no text, such as tags."""
        alone = breaks | self._alone[ids]
        starts = self._opens[ids] | alone
        starts[1:] |= alone[:-1]
        starts[:1] = True
        if self._tokens is not None:
            firsts = np.flatnonzero(starts)
            ends, tokens = np.append(firsts[1:], len(ids)), ids.tolist()
            runs = np.stack([firsts, ends], axis=1)[ends - firsts > 1].tolist()
            starts[[first + at for first, end in runs for at in self._inner_starts(tuple(tokens[first:end]))]] = True
        return starts

    def _inner_starts(self, run: tuple[int, ...]) -> list[int]:
        """Where further words begin in a run of byte-level tokens."""
        if run not in self._known:
            assert self._tokens
            if len(self._known) >= MOST_REMEMBERED:
                self._known.clear()
            tokens = [self._tokens[index] for index in run]
            data = bytes(map(byte_alphabet().__getitem__, "".join(tokens)))
            # What is left of a character at a cut counts as letters.
            words = self._splitter.pre_tokenize_str(BROKEN_BYTE.sub("a", data.decode(errors="surrogateescape")))
            # Measured from the end, as the pre-tokenizer may put a space in front.
            cuts = {len(data) - size for size in accumulate(len(word) for word, _ in reversed(words))}
            self._known[run] = [at for at, offset in enumerate(accumulate(map(len, tokens[:-1])), 1) if offset in cuts]
        return self._known[run]


def _opens_word(token: str, space: str | None) -> bool:
    """Whether a token begins a word wherever it stands."""
    if space == BYTE_LEVEL_SPACE:  # In a run of white space, a word may go on.
        return token[0] == space and token[1:2] > " " and token[1] not in "ĉĊċČčĠÂâã"
    return token[0] == space if space else not token.startswith("##") or token == "##"
