"""Text to token ids, a block at a time, on a private copy of the tokenizer."""

import copy
import json
import pickle
import tempfile
from array import array
from collections.abc import Callable, Iterator
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import xxhash
from tokenizers import Tokenizer as Backend
from tokenizers.models import Unigram

from loading_scripts.core.arrays import lists, runs, starts
from loading_scripts.text.byte_tokenizer import encode_bytes, is_byte_tokenizer
from loading_scripts.text.tokenizers import Tokenizer, TokenizerSpec, load_tokenizer

TEXTS_PER_CALL = 2048
"""The tokenizer holds about 100 bytes a token until a call's results are dropped."""

_Row = tuple[list[int], list[int], bool]
"""A text's ids and token types, and whether it was cut."""


class Encoded(NamedTuple):
    input_ids: pa.ListArray
    token_type_ids: pa.ListArray | None
    truncated: int
    """How many rows lost tokens."""


class Encoder:
    """Gives the ids of `tokenizer(texts, pairs, truncation=True, split_special_tokens=True)` as Arrow lists."""

    def __init__(self, spec: TokenizerSpec) -> None:
        tokenizer = load_tokenizer(spec)
        self.tokenizer: Tokenizer = copy.deepcopy(tokenizer) if tokenizer is spec else tokenizer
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
        if pairs is None and self._direct:
            return self._truncated(*self._direct(texts), max_length)
        # Flat arrays, as a surviving list per text would keep the garbage collector busy.
        ids, types, lengths, truncated = array("i"), array("b"), [], 0
        encode = self._with_backend if self._backend else self._with_tokenizer
        for start in range(0, len(texts), TEXTS_PER_CALL):
            part = slice(start, start + TEXTS_PER_CALL)
            inputs = texts[part].to_pylist()
            if pairs is not None:
                inputs = list(zip(inputs, pairs[part].to_pylist(), strict=True))
            for row_ids, row_types, was_cut in encode(inputs, max_length, add_special_tokens):
                ids.fromlist(row_ids)
                types.frombytes(bytes(row_types))
                lengths.append(len(row_ids))
                truncated += was_cut
        token_types = lists(np.frombuffer(types, np.int8), lengths) if self.has_token_types else None
        return Encoded(lists(np.frombuffer(ids, np.int32), lengths), token_types, truncated)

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

    def _with_backend(self, inputs: Any, max_length: int | None, specials: bool) -> Iterator[_Row]:
        """Call the Rust tokenizer directly, without the offsets and masks that we would throw away."""
        backend: Any = self._backend
        backend.encode_special_tokens = True
        if max_length is None:
            backend.no_truncation()
        else:
            backend.enable_truncation(max_length, direction=self.tokenizer.truncation_side)
        has_types = self.has_token_types
        for encoding in backend.encode_batch_fast(inputs, add_special_tokens=specials):
            ids = encoding.ids
            yield ids, encoding.type_ids if has_types else [], len(ids) == max_length and bool(encoding.overflowing)

    def _with_tokenizer(self, inputs: Any, max_length: int | None, specials: bool) -> Iterator[_Row]:
        texts = [inputs] if isinstance(inputs[0], str) else list(map(list, zip(*inputs, strict=True)))
        options = {"add_special_tokens": specials, "split_special_tokens": True, "verbose": False}
        encoded = self.tokenizer(*texts, **options)
        cut = [max_length is not None and len(ids) > max_length for ids in encoded["input_ids"]]
        if any(cut):
            encoded = self.tokenizer(*texts, truncation=True, max_length=max_length, **options)
        return zip(encoded["input_ids"], encoded.get("token_type_ids", [[]] * len(cut)), cut, strict=True)

    @cached_property
    def _backend(self) -> Backend | None:
        """A copy of the Rust tokenizer, if the tokenizer has one and its class adds nothing to encoding."""
        from transformers import TokenizersBackend

        kind = type(self.tokenizer)
        if not isinstance(self.tokenizer, TokenizersBackend) or (kind.__call__, kind._encode_plus) != (
            TokenizersBackend.__call__,
            TokenizersBackend._encode_plus,
        ):
            return None
        state = self.tokenizer.backend_tokenizer.to_str()
        backend = Backend.from_str(state)
        if isinstance(backend.model, Unigram):
            # Special tokens are pieces of a unigram model too, so it would still find `</s>` in a text.
            model = json.loads(state)["model"]
            special = {token.content for token in backend.get_added_tokens_decoder().values() if token.special}
            pieces = [(f"\0\uffff{piece}" if piece in special else piece, score) for piece, score in model["vocab"]]
            backend.model = Unigram(pieces, model["unk_id"], model["byte_fallback"])
        return backend
