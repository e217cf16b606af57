"""From texts to their bare ids, with no special token and no cut, by the fastest engine that gives the right ones."""

import json
import logging
import threading
import unicodedata
from array import array
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache, partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from tokenizers import Regex
from tokenizers import Tokenizer as Backend
from tokenizers.models import BPE, Unigram, WordPiece
from tokenizers.pre_tokenizers import ByteLevel, Split

from loading_scripts.core.arrays import lists, runs, starts
from loading_scripts.tokens.private_api import light_copy

Flat = tuple[np.ndarray, np.ndarray]
"""The ids of all texts, and how many each has."""
Encode = Callable[[pa.StringArray], Flat]

TEXTS_PER_CALL, BYTES_PER_CALL = 2048, 1 << 20
"""`tokenizers` holds about 100 bytes a token until a call's results are dropped."""
WORTH_LOADING = 1 << 18
"""Bytes of text. For fewer, loading another engine takes longer than it saves."""
RENEWED_AFTER = 128 << 20
"""Bytes of text. The other engines remember words, and a new one has forgotten them."""
SAMPLED_SHARE, SAMPLED_LENGTH = 0.003, 200
MOST_WORDS = 300_000
TRICKY = [
    *(
        "",
        " ",
        " a",
        "a ",
        "a  b\t\tc \n\n d\r\n",
        "Don't  stop: 1,234.5678!",
        "x" * 300,
        "\0\x1c\x85\xa0\u200b\ufffd\ufeff",
    ),
    *(
        "Ünïcödé İß ΟΔΟΣ e\u0301 \u0301 ﬁ",
        "中文。한국어 ひらがな",
        "שלום العربية हिन्दी ไทย",
        "👩\u200d💻 🇩🇪 \U000e0041",
    ),
]


class Engine:
    """`backend`, a tokenizer of the `tokenizers` library, has the last word.

    Once there is enough text, a faster engine takes over if one fits. It is compared with `backend` on some tricky
    texts first, and then on a sample of each call. At the first difference it is dropped for good.
    """

    def __init__(self, backend: Any) -> None:
        self.backend = backend
        self.faster: Encode | None = None
        self._bytes_to_loading: float = WORTH_LOADING
        self._lock = threading.Lock()
        self._special_pieces = _special_pieces(backend)

    def __call__(self, texts: pa.StringArray) -> Flat:
        with self._lock:
            self._bytes_to_loading -= texts.nbytes
            if self._bytes_to_loading <= 0:
                self.load_faster()
            if self.faster and len(texts) and self._agrees(self.faster, _sample(texts)):
                return self.faster(texts)
        return self.exact(texts)

    def load_faster(self) -> None:
        self.faster, self._bytes_to_loading = None, float("inf")
        added = [token.content for token in self.backend.get_added_tokens_decoder().values()]
        among_words = [f"{token} a {token} b{token}{token}c\n{token}\n" for token in {*added[:200], *added[-200:]}]
        with suppress(ImportError, ValueError, RuntimeError):  # It is not installed, or refuses this tokenizer.
            if (faster := self._candidate()) and self._agrees(faster, pa.array(TRICKY + among_words)):
                self.faster, self._bytes_to_loading = faster, RENEWED_AFTER

    def exact(self, texts: pa.StringArray) -> Flat:
        # Flat arrays, as a surviving list per text would keep the garbage collector busy.
        ids, lengths, special = array("i"), [], list(self._special_pieces.values())
        for part in in_calls(texts):
            for encoding in self.backend.encode_batch_fast(texts[part].to_pylist(), add_special_tokens=False):
                ids.fromlist(encoding.ids)
                lengths.append(len(encoding))
        if special and np.isin(ids, special).any():
            self.hide_special_pieces()
            return self.exact(texts)
        return np.frombuffer(ids, np.int32), np.array(lengths, np.int64)

    def hide_special_pieces(self) -> None:
        """A unigram model would find `</s>` in a text. One without it takes a second to build, so that waits."""
        if pieces := self._special_pieces:
            model = _parted_state(self.backend)[1]
            for content in pieces:
                piece, hidden = (json.dumps(mark + content, ensure_ascii=False) for mark in ("", "\0\uffff"))
                model = model.replace(f"[{piece},", f"[{hidden},")
            backend = light_copy(self.backend)  # Another thread may be using the old one.
            backend.model = Backend.from_str(f'{{"model":{model}}}').model
            self.backend, self._special_pieces = backend, {}

    def _agrees(self, faster: Encode, texts: pa.StringArray) -> bool:
        if all(map(np.array_equal, faster(texts), self.exact(texts))):
            return True
        logging.getLogger("padloom").info("padloom: the faster engine gives other ids, so `tokenizers` is used.")
        self.faster, self._bytes_to_loading = None, float("inf")
        return False

    def _candidate(self) -> Encode | None:
        model, splitting = self.backend.model, self.backend.pre_tokenizer
        splitter = json.loads(splitting.__getstate__()) if splitting is not None else {}
        added = [token for token in self.backend.get_added_tokens_decoder().values() if not token.special]
        if isinstance(model, WordPiece):
            return _nanotoken(_without_special_tokens(self.backend))
        if isinstance(model, BPE) and not model.dropout:
            # gigatoken treats the text around such tokens in a way of its own.
            is_fussy = any(token.lstrip or token.rstrip or token.single_word for token in added)
            return None if is_fussy else self._with_gigatoken(_without_special_tokens(self.backend), splitter)
        splits_first = splitter.get("pretokenizers", [splitter])[0].get("type") == "WhitespaceSplit"
        has_phrases = any(" " in token.content for token in added)
        return ByWord(self.exact) if splits_first and not has_phrases else None

    def _with_gigatoken(self, state: str, splitter: dict[str, Any]) -> Encode:
        """It needs a token for every byte, which SmolLM2 lacks. So those get stand-ins, with ids that no token has."""
        alphabet, size = (
            sorted(ByteLevel.alphabet()) if "ByteLevel" in str(splitter) else [],
            self.backend.get_vocab_size(),
        )
        lacking = [char for char in alphabet if self.backend.token_to_id(char) is None]
        entries = "".join(f"{json.dumps(char)}:{number}," for number, char in enumerate(lacking, size))
        faster = _gigatoken(state.replace('"vocab":{', '"vocab":{' + entries, 1))
        return partial(_where_it_can, faster, self.exact, size if lacking else np.inf)


def _special_pieces(backend: Any) -> dict[str, int]:
    """The special tokens that are also pieces of a unigram model, with their ids."""
    tokens = backend.get_added_tokens_decoder().values() if isinstance(backend.model, Unigram) else ()
    ids = {token.content: backend.model.token_to_id(token.content) for token in tokens if token.special}
    return {content: index for content, index in ids.items() if index is not None}


def _without_special_tokens(backend: Any) -> str:
    state, model = _parted_state(backend)
    state["added_tokens"] = [token for token in state["added_tokens"] if not token["special"]]
    return f'{json.dumps(state)[:-1]},"model":{model}}}'


def _parted_state(backend: Any) -> tuple[dict[str, Any], str]:
    """A tokenizer's settings, and its model as JSON. A large vocabulary would take a second to parse."""
    settings, _, model = backend.to_str().partition(',"model":')
    return json.loads(settings + "}"), model[:-1]


def in_calls(texts: pa.StringArray) -> Iterator[slice]:
    """Runs of texts that a tokenizer can take at once."""
    ends, start = np.cumsum(pc.binary_length(texts).to_numpy()), 0
    while start < len(texts):
        fitting = int(ends.searchsorted(BYTES_PER_CALL + (ends[start - 1] if start else 0)))
        yield slice(start, start := min(max(fitting, start + 1), start + TEXTS_PER_CALL))


def _sample(texts: pa.StringArray) -> pa.StringArray:
    """The starts of a few texts, as many of them beyond ASCII as not."""
    count = 1 + int(texts.nbytes * SAMPLED_SHARE / 2 / SAMPLED_LENGTH)
    is_ascii = pc.string_is_ascii(texts).to_numpy(zero_copy_only=False)
    chosen = [rows[:: max(len(rows) // count, 1)][:count] for rows in map(np.flatnonzero, (is_ascii, ~is_ascii))]
    return pc.utf8_slice_codeunits(texts.take(np.concatenate(chosen)), 0, SAMPLED_LENGTH)


def _as_bytes(texts: pa.StringArray) -> list[bytes]:
    return texts.cast(pa.binary()).to_numpy(zero_copy_only=False).tolist()


def _nanotoken(state: str) -> Encode:
    import nanotoken

    tokenizer = nanotoken.Tokenizer.from_json(state)

    def encode(texts: pa.StringArray) -> Flat:
        found = tokenizer.encode_batch(_as_bytes(texts), add_special_tokens=False)
        return found.ids.view(np.int32), np.diff(found.offsets)

    return encode


def _gigatoken(state: str) -> Encode:
    import gigatoken

    tokenizer = gigatoken.Tokenizer.from_json(state)

    def encode(texts: pa.StringArray) -> Flat:
        found = tokenizer.encode_batch(_as_bytes(texts)).layout
        return np.asarray(found.content.data).view(np.int32), np.diff(np.asarray(found.offsets.data, np.int64))

    return encode


def _where_it_can(faster: Encode, exact: Encode, first_stand_in: float, texts: pa.StringArray) -> Flat:
    """A text with a stand-in goes to `exact`. So does one with a new character, as the Unicode tables differ."""
    (ids, lengths), is_odd = faster(texts), np.zeros(len(texts), bool)
    is_odd[lengths.cumsum().searchsorted(np.flatnonzero(ids >= first_stand_in), "right")] = True
    data = np.frombuffer(pc.binary_join(lists(texts, [len(texts)]), "")[0].as_buffer(), np.uint8)
    if new := "".join(filter(_is_new, set(data[data > 127].tobytes().decode()))):
        is_odd |= pc.match_substring_regex(texts, f"[{new}]").to_numpy(zero_copy_only=False)
    if not is_odd.any():
        return ids, lengths
    own, own_lengths = exact(texts.filter(is_odd))
    ids, lengths = ids[~is_odd.repeat(lengths)], lengths * ~is_odd
    ids, lengths[is_odd] = np.insert(ids, starts(lengths)[is_odd].repeat(own_lengths), own), own_lengths
    return ids, lengths


@cache
def _is_new(char: str) -> bool:
    """Whether Unicode 3.2 lacked it. Plain symbols such as emoji don't count, nor do the marks that a chat has."""
    is_symbol = unicodedata.category(char)[0] == "S" and not Split(Regex(r"\p{S}"), "removed").pre_tokenize_str(char)
    is_plain_symbol = is_symbol and not unicodedata.decomposition(char)  # Python may know more than `tokenizers`.
    return unicodedata.ucd_3_2_0.category(char) == "Cn" and not is_plain_symbol and not "\ufdd0" <= char <= "\ufdef"


class ByWord:
    """For a tokenizer that splits at spaces first: it tokenizes each distinct word once."""

    def __init__(self, encode: Encode) -> None:
        self.encode = encode
        self.forget()

    def forget(self) -> None:
        self.numbers: dict[str, int] = {}
        self.ids, self.lengths = np.zeros(0, np.int32), np.zeros(0, np.int64)

    def __call__(self, texts: pa.StringArray) -> Flat:
        if len(self.numbers) > MOST_WORDS or len(self.ids) > 20 * MOST_WORDS:
            self.forget()
        # A mark that follows a space joins it, and the normalizer may then drop the mark.
        joined = pc.match_substring_regex(texts, r" [\pM\x{200c}\x{200d}\x{ff9e}\x{ff9f}\x{e33}\x{eb3}]")
        words = pc.if_else(
            joined, pa.ListArray.from_arrays(np.arange(len(texts) + 1), texts), pc.split_pattern(texts, " ")
        )
        distinct = words.flatten().dictionary_encode()
        spelled = distinct.dictionary.to_pylist()
        if new := [word for word in spelled if word not in self.numbers]:
            ids, lengths = self.encode(pa.array(new, pa.string()))
            self.numbers.update(zip(new, range(len(self.numbers), len(self.numbers) + len(new)), strict=True))
            self.ids, self.lengths = np.append(self.ids, ids), np.append(self.lengths, lengths)
        numbers = np.fromiter(map(self.numbers.__getitem__, spelled), np.int64)[distinct.indices.to_numpy()]
        lengths = self.lengths[numbers]
        ends = np.append(0, lengths.cumsum())[words.offsets.to_numpy()]
        return self.ids[runs(starts(self.lengths)[numbers], lengths)], np.diff(ends)
