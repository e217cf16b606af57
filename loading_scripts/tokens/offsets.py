"""Tokens with their places in their texts, in code points."""

import unicodedata
from collections.abc import Callable
from itertools import chain
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from loading_scripts.core.arrays import lists, runs, starts
from loading_scripts.tokens.encoder import Encoder
from loading_scripts.tokens.engines import in_calls


class Tokens(NamedTuple):
    """Those of several texts, one after the other. No token's place includes white space at its edges."""

    ids: np.ndarray
    places: np.ndarray
    """The start and the end of each."""
    lengths: np.ndarray
    """How many each text has."""

    def take(self, texts: np.ndarray) -> "Tokens":
        taken = runs(starts(self.lengths)[texts], self.lengths[texts])
        return Tokens(self.ids[taken], self.places.take(taken, 0), self.lengths[texts])


def located(encoder: Encoder, texts: pa.StringArray) -> Tokens:
    """Places are slow to get, so they are found once for each distinct word, for the texts that then get their ids."""
    ids, lengths = encoder.bare(texts)
    by_word = _by_word(encoder, texts)
    fits = by_word.lengths == lengths
    ours, theirs = (np.flatnonzero(fits.repeat(own)) for own in (lengths, by_word.lengths))
    fits[lengths.cumsum().searchsorted(ours[ids[ours] != by_word.ids[theirs]], "right")] = False
    if fits.all():
        return by_word
    places = np.empty((len(ids), 2), np.int32)
    places[ours] = by_word.places[theirs]
    return _mended(Tokens(ids, places, lengths), fits, encoder, texts)


def code_points(text: str) -> np.ndarray:
    return np.frombuffer(text.encode("utf-32-le"), np.uint32)


def holds(test: Callable[[str], bool], codes: np.ndarray) -> np.ndarray:
    """The test of each character."""
    distinct = pa.array(codes).dictionary_encode()
    return np.array([test(chr(code)) for code in distinct.dictionary.to_pylist()], bool)[distinct.indices.to_numpy()]


def is_mark(char: str) -> bool:
    return unicodedata.category(char)[0] == "M"


def _by_word(encoder: Encoder, texts: pa.StringArray) -> Tokens:
    each = pc.split_pattern(texts, " ")
    words, counts = each.flatten(), each.value_lengths().to_numpy().astype(np.int64)
    before = starts(pc.utf8_length(words).to_numpy().astype(np.int64) + 1)
    before -= before[starts(counts)].repeat(counts)
    if encoder.needs_space:
        words, before = pc.binary_join_element_wise(pc.if_else(before > 0, " ", ""), words, ""), before - (before > 0)
    distinct = words.dictionary_encode()
    ids, places, lengths = _spelled(encoder, distinct.dictionary).take(distinct.indices.to_numpy())
    places += before.astype(np.int32).repeat(lengths)[:, None]
    return Tokens(ids, places, np.add.reduceat(lengths, starts(counts)))


def _spelled(encoder: Encoder, words: pa.StringArray) -> Tokens:
    """The tokens of most words spell them, so that their lengths give their places."""
    ids, lengths = encoder.bare(words)
    distinct = pa.array(ids).dictionary_encode()
    pieces = pa.array(map(encoder.placing_backend.id_to_token, distinct.dictionary.to_pylist()), pa.string())
    pieces = pc.utf8_lower(pc.replace_substring_regex(pieces, "^(##|Ġ|▁)", ""))
    is_plain = pc.match_substring_regex(pieces, r"^[\pL\pN\pP\pS]+$")
    pieces = pc.if_else(is_plain, pieces, None).take(distinct.indices)
    spelled = pc.equal(pc.binary_join(lists(pieces, lengths), ""), pc.utf8_lower(pc.ascii_ltrim(words, " ")))
    sizes = pc.utf8_length(pieces).fill_null(0).to_numpy()
    ends = np.append(0, sizes.cumsum())
    end = ends[1:] + (pc.utf8_length(words).to_numpy() - ends[lengths.cumsum()]).repeat(lengths)
    places = np.stack([end - sizes, end], 1).astype(np.int32)
    return _mended(
        Tokens(ids, places, lengths), spelled.fill_null(False).to_numpy(zero_copy_only=False), encoder, words
    )


def _mended(tokens: Tokens, is_right: np.ndarray, encoder: Encoder, texts: pa.StringArray) -> Tokens:
    """The other texts get their places from the tokenizer."""
    if not is_right.all():
        tokens.places[~is_right.repeat(tokens.lengths)] = _exact_places(encoder, texts.filter(~is_right))
    return tokens


def _exact_places(encoder: Encoder, texts: pa.StringArray) -> np.ndarray:
    strings, found = texts.to_pylist(), []
    for part in in_calls(texts):
        encodings = encoder.placing_backend.encode_batch(strings[part], add_special_tokens=False)
        places = np.fromiter(chain.from_iterable(chain.from_iterable(own.offsets for own in encodings)), np.int64)
        lengths = np.fromiter(map(len, encodings), np.int64)
        found.append(_tidied(places.reshape(-1, 2), lengths, strings[part]))
    return np.concatenate(found)


def _tidied(places: np.ndarray, lengths: np.ndarray, texts: list[str]) -> np.ndarray:
    """White space is left out, and a token gets the combining marks after it that the tokenizer has dropped."""
    codes, before = code_points("\n".join(texts) + "\n"), starts(np.array([len(text) + 1 for text in texts]))
    start, end = places.T + before.repeat(lengths)
    solid = np.concatenate([[-1], np.flatnonzero(~holds(str.isspace, codes)), [len(codes)]])
    start = np.minimum(solid[solid.searchsorted(start)], end)
    end = np.maximum(solid[solid.searchsorted(end) - 1] + 1, start)
    bases = np.flatnonzero(~holds(is_mark, codes))
    end = np.maximum(end, np.minimum(bases[bases.searchsorted(end)], np.append(start[1:], len(codes))))
    return (np.stack([start, end], 1) - before.repeat(lengths)[:, None]).astype(np.int32)
