"""Text to token ids, a block at a time, on a private copy of the tokenizer."""

import json
import pickle
import tempfile
from array import array
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from itertools import chain
from operator import attrgetter
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xxhash
from tokenizers import AddedToken
from tokenizers import Tokenizer as Backend
from tokenizers.models import Unigram

from loading_scripts.core.arrays import flat, lists, runs, starts
from loading_scripts.fields.tokens.byte_tokenizer import encode_bytes, is_byte_tokenizer
from loading_scripts.fields.tokens.long_texts import both_long, shortened, trimmed
from loading_scripts.fields.tokens.private_api import is_only_its_backend, private_copy
from loading_scripts.fields.tokens.tokenizers import Tokenizer, TokenizerSpec, load_tokenizer
from loading_scripts.fields.tokens.words import Words

AUTO = "auto"
USUAL_LENGTH = 512
TEXTS_PER_CALL, BYTES_PER_CALL = 2048, 1 << 20
"""The tokenizer holds about 100 bytes a token until a call's results are dropped."""
LONG_TEXTS_PER_CALL = 256

_Rows = tuple[Iterable[list[int]], Iterable[list[int]], int]
"""Each text's ids, each text's token types, and how many texts were cut."""


class Encoded(NamedTuple):
    input_ids: pa.ListArray
    token_type_ids: pa.ListArray | None
    truncated: int
    """How many rows lost tokens."""


class Encoder:
    """Gives the ids of `tokenizer(texts, pairs, truncation=True, split_special_tokens=True)` as Arrow lists."""

    def __init__(self, spec: TokenizerSpec) -> None:
        tokenizer = load_tokenizer(spec)
        self.tokenizer: Tokenizer = private_copy(tokenizer) if tokenizer is spec else tokenizer
        if backend := getattr(self.tokenizer, "backend_tokenizer", None):
            # Earlier calls leave these set.
            backend.no_truncation()
            backend.no_padding()

    def __deepcopy__(self, memo: dict[int, Any]) -> "Encoder":
        return self  # Each step on a stream copies its builder.

    def __getstate__(self) -> bytes:
        # Workers get the builder through dill, which takes seconds for a vocabulary that this does at once.
        return pickle.dumps(self.tokenizer)

    def __setstate__(self, state: bytes) -> None:
        self.tokenizer = pickle.loads(state)

    @property
    def has_token_types(self) -> bool:
        return "token_type_ids" in self.tokenizer.model_input_names

    @cached_property
    def words(self) -> Words:
        return Words(self.tokenizer)

    def digest(self) -> str:
        """A digest of the tokenizer's contents, whatever its name or folder."""
        tokenizer = self.tokenizer
        settings = ("model_input_names", "model_max_length", "padding_side", "truncation_side", "chat_template")
        parts = [type(tokenizer).__name__, tokenizer.special_tokens_map, sorted(tokenizer.all_special_ids)]
        parts += [getattr(tokenizer, name) for name in settings]
        if hasattr(tokenizer, "backend_tokenizer"):
            parts.append(tokenizer.backend_tokenizer.to_str())
        else:
            with tempfile.TemporaryDirectory() as folder:
                tokenizer.save_pretrained(folder)
                parts += [path.read_bytes() for path in sorted(Path(folder).iterdir()) if path.is_file()]
        return xxhash.xxh3_128_hexdigest(repr(parts).encode())

    def encode(
        self,
        texts: pa.StringArray,
        pairs: pa.StringArray | None = None,
        *,
        max_length: int | None = None,
        add_special_tokens: bool = True,
    ) -> Encoded:
        if max_length is not None:
            texts, pairs = shortened(texts, pairs, max_length, self._count, self.tokenizer.truncation_side)
        if pairs is None and self._direct:
            return self._truncated(*self._direct(texts), max_length)
        # Flat arrays, as a surviving list per text would keep the garbage collector busy.
        ids, types, lengths, truncated = array("i"), array("b"), [], 0
        with_types = self.has_token_types and add_special_tokens
        encode = self._with_backend if self._backend else self._with_tokenizer
        for part in _calls(texts, pairs):
            inputs = texts[part].to_pylist()
            if pairs is not None:
                inputs = list(zip(inputs, pairs[part].to_pylist(), strict=True))
            id_rows, type_rows, cut = encode(inputs, max_length, add_special_tokens)
            for row in id_rows:
                ids.fromlist(row)
                lengths.append(len(row))
            if with_types:
                types.frombytes(b"".join(map(bytes, type_rows)))
            truncated += cut
        token_types = lists(np.frombuffer(types, np.int8), lengths) if with_types else None
        return Encoded(lists(np.frombuffer(ids, np.int32), lengths), token_types, truncated)

    def _count(self, text: str) -> int:
        return len(self.encode(pa.array([text]), add_special_tokens=False).input_ids.values)

    def encode_parts(self, texts: list[str]) -> tuple[np.ndarray, np.ndarray]:
        """The flat ids and the lengths of the parts of texts. A NUL begins each part, which may go on in the next text.

        For many short parts, this takes a third less time than `encode`.
        """
        if self._splitting_backend is None:
            parts = pa.array("".join(texts).split("\0")[1:], pa.string())
            return flat(self.encode(parts, add_special_tokens=False).input_ids)
        ids = array("i")
        for start in range(0, len(texts), LONG_TEXTS_PER_CALL):
            for encoding in self._splitting_backend.encode_batch_fast(texts[start : start + LONG_TEXTS_PER_CALL]):
                ids.fromlist(encoding.ids)
        tokens = np.frombuffer(ids, np.int32)
        marks = np.flatnonzero(tokens == self._splitting_backend.token_to_id("\0"))
        return np.delete(tokens, marks), np.diff(marks, append=len(tokens)) - 1

    @cached_property
    def _splitting_backend(self) -> Any:
        """A Rust tokenizer that adds no special tokens, and has NUL as a token."""
        if self._backend is None:
            return None
        backend = _light_copy(self._backend)
        backend.post_processor = None
        backend.add_tokens([AddedToken("\0", normalized=False)])
        return backend

    @cached_property
    def _direct(self) -> Callable[[pa.StringArray], tuple[np.ndarray, np.ndarray]] | None:
        """For our own tokenizers, unchanged: a function from texts to their flat ids and lengths."""
        if self.has_token_types:
            return None
        if is_byte_tokenizer(self.tokenizer):
            return encode_bytes
        return self.tokenizer.encode_flat if getattr(self.tokenizer, "has_only_pieces", False) else None

    def _truncated(self, ids: np.ndarray, lengths: np.ndarray, max_length: int | None) -> Encoded:
        kept = lengths if max_length is None else np.minimum(lengths, max_length)
        if truncated := int((kept < lengths).sum()):
            ids = ids[runs(starts(lengths) + (lengths - kept) * (self.tokenizer.truncation_side == "left"), kept)]
        return Encoded(lists(ids, kept), None, truncated)

    def _with_backend(self, inputs: Any, max_length: int | None, specials: bool) -> _Rows:
        """Call the Rust tokenizer directly, without the offsets and masks that we would throw away."""
        backend = self._cutting_at(max_length)
        if max_length and isinstance(inputs[0], tuple) and any(both_long(pair, max_length) for pair in inputs):
            texts = self._cutting_at(None).encode_batch_fast(list(chain(*inputs)), add_special_tokens=False)
            pairs, side = zip(texts[::2], texts[1::2], strict=True), self.tokenizer.truncation_side
            encodings = [backend.post_process(*trimmed(pair, max_length, side), specials) for pair in pairs]
        else:
            encodings = backend.encode_batch_fast(inputs, add_special_tokens=specials)
        cut = sum(len(row) == max_length and bool(row.overflowing) for row in encodings) if max_length else 0
        return map(attrgetter("ids"), encodings), map(attrgetter("type_ids"), encodings), cut

    def _cutting_at(self, max_length: int | None) -> Any:
        if (backend := self._truncating.get(max_length)) is None:
            backend = _light_copy(self._backend)
            if max_length is not None:
                backend.enable_truncation(max_length, direction=self.tokenizer.truncation_side)
            self._truncating[max_length] = backend
        return backend

    @cached_property
    def _truncating(self) -> dict[int | None, Any]:
        """A Rust tokenizer for each `max_length`. None is changed once it is in use, so threads can share them."""
        return {}

    def _with_tokenizer(self, inputs: Any, max_length: int | None, specials: bool) -> _Rows:
        texts = [inputs] if isinstance(inputs[0], str) else list(map(list, zip(*inputs, strict=True)))
        options = {"add_special_tokens": specials, "split_special_tokens": True, "verbose": False}
        encoded = self.tokenizer(*texts, **options)
        if cut := sum(max_length is not None and len(ids) > max_length for ids in encoded["input_ids"]):
            encoded = self.tokenizer(*texts, truncation=True, max_length=max_length, **options)
        return encoded["input_ids"], encoded.get("token_type_ids", ()), cut

    @cached_property
    def _backend(self) -> Backend | None:
        """The Rust tokenizer, if the tokenizer has one and its class adds nothing to encoding."""
        if not is_only_its_backend(self.tokenizer):
            return None
        backend = self.tokenizer.backend_tokenizer
        if isinstance(backend.model, Unigram):
            # Special tokens are pieces of a unigram model too, so it would still find `</s>` in a text.
            state = backend.to_str()
            backend = Backend.from_str(state)
            model = json.loads(state)["model"]
            special = {token.content for token in backend.get_added_tokens_decoder().values() if token.special}
            pieces = [(f"\0\uffff{piece}" if piece in special else piece, score) for piece, score in model["vocab"]]
            backend.model = Unigram(pieces, model["unk_id"], model["byte_fallback"])
        return backend


def row_limit(max_length: int | str | None, encoder: Encoder | None) -> Any:
    """A format's `max_length`, with its default settled."""
    if max_length != AUTO:
        return max_length
    return int(min(encoder.tokenizer.model_max_length, USUAL_LENGTH)) if encoder else USUAL_LENGTH


def _calls(texts: pa.StringArray, pairs: pa.StringArray | None) -> Iterator[slice]:
    """Runs of texts that the tokenizer can take at once."""
    ends = np.cumsum(sum(pc.binary_length(part).to_numpy() for part in (texts, pairs) if part is not None))
    start = 0
    while start < len(texts):
        fitting = int(ends.searchsorted(BYTES_PER_CALL + (ends[start - 1] if start else 0)))
        yield slice(start, start := min(max(fitting, start + 1), start + TEXTS_PER_CALL))


def _light_copy(whole: Any) -> Any:
    """A Rust tokenizer that reads special tokens as text. Sharing the model saves the time of copying it."""
    backend: Any = Backend(whole.model)
    backend.normalizer, backend.pre_tokenizer = whole.normalizer, whole.pre_tokenizer
    backend.post_processor = whole.post_processor
    added = sorted(whole.get_added_tokens_decoder().items())
    backend.add_tokens([token for _, token in added])
    if any(backend.token_to_id(token.content) != index for index, token in added):
        backend = Backend.from_str(whole.to_str())
    backend.encode_special_tokens = True
    return backend
