"""Text to token ids, a block at a time, on a private copy of the tokenizer."""

import pickle
import re
import tempfile
from collections.abc import Sequence
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import xxhash
from tokenizers import AddedToken
from tokenizers import Tokenizer as Backend

from loading_scripts.core.arrays import flat, lists
from loading_scripts.tokens.byte_tokenizer import encode_bytes, is_byte_tokenizer
from loading_scripts.tokens.engines import Encode, Engine, Flat, in_calls
from loading_scripts.tokens.frames import Encoded, Frame
from loading_scripts.tokens.long_texts import shortened
from loading_scripts.tokens.private_api import (
    has_target_mode,
    is_only_its_backend,
    light_copy,
    private_copy,
    switch_to_targets,
)
from loading_scripts.tokens.tokenizers import Tokenizer, TokenizerSpec, load_tokenizer
from loading_scripts.tokens.words import Words

STRETCH = re.compile(r".{1,2000}[^ ]{0,2000}")
"""A long line is tokenized in stretches that end with a word, as the tokenizer needs 100 bytes for each character."""


class Encoder:
    """Gives the ids of `tokenizer(texts, pairs, truncation=True, split_special_tokens=True)` as Arrow lists.

    One `for_targets` gives those of `tokenizer(text_target=texts)`.
    """

    def __init__(self, spec: TokenizerSpec, *, for_targets: bool = False) -> None:
        tokenizer, self.for_targets = load_tokenizer(spec), for_targets
        self.tokenizer: Tokenizer = private_copy(tokenizer, shares_model=True) if tokenizer is spec else tokenizer
        if for_targets:
            switch_to_targets(self.tokenizer)
        if backend := getattr(self.tokenizer, "backend_tokenizer", None):
            # Earlier calls leave these set.
            backend.no_truncation()
            backend.no_padding()

    def __deepcopy__(self, memo: dict[int, Any]) -> "Encoder":
        return self  # Each step on a stream copies its builder.

    def __getstate__(self) -> bytes:
        # Workers get the builder through dill, which takes seconds for a vocabulary that this does at once.
        return pickle.dumps((self.tokenizer, self.for_targets))

    def __setstate__(self, state: bytes) -> None:
        self.tokenizer, self.for_targets = pickle.loads(state)

    @property
    def has_token_types(self) -> bool:
        return "token_type_ids" in self.tokenizer.model_input_names

    @cached_property
    def words(self) -> Words:
        return Words(self.tokenizer)

    def for_its_targets(self) -> "Encoder":
        return Encoder(self.tokenizer, for_targets=True) if has_target_mode(self.tokenizer) else self

    def digest(self) -> str:
        """A digest of the tokenizer's contents, whatever its name or folder."""
        tokenizer = self.tokenizer
        settings = ("model_input_names", "model_max_length", "padding_side", "truncation_side", "chat_template")
        parts = [type(tokenizer).__name__, tokenizer.special_tokens_map, sorted(tokenizer.all_special_ids)]
        parts += [getattr(tokenizer, name) for name in settings]
        if hasattr(tokenizer, "backend_tokenizer"):
            state = tokenizer.backend_tokenizer.to_str().encode()
        else:
            with tempfile.TemporaryDirectory() as folder:
                tokenizer.save_pretrained(folder)
                state = b"".join(path.read_bytes() for path in sorted(Path(folder).iterdir()) if path.is_file())
        return xxhash.xxh3_128_hexdigest(repr(parts).encode() + state)

    def encode(
        self, texts: pa.StringArray, pairs: pa.StringArray | None = None, *, max_length: int | None = None
    ) -> Encoded:
        side = self.tokenizer.truncation_side
        if max_length is not None:
            texts, pairs = shortened(texts, pairs, max_length, self.count, side)
        if self._engine is None or (pairs is not None and self._backend is None):
            return self._with_tokenizer(texts, pairs, max_length, special_tokens=True)
        frame = self.frame if pairs is None else self.pair_frame
        bare = [self._engine(column) for column in (texts, pairs) if column is not None]
        return frame.rows(bare, max_length, side, self.has_token_types)

    def bare(self, texts: pa.StringArray) -> Flat:
        """The ids of the texts alone."""
        return (
            self._engine(texts)
            if self._engine
            else flat(self._with_tokenizer(texts, None, None, special_tokens=False).input_ids)
        )

    def count(self, text: str) -> int:
        return len(self.bare(pa.array([text]))[0])

    def bare_parts(self, texts: list[str]) -> Flat:
        """`bare` for the parts of texts. A NUL begins each part, which may go on in the next text.

        For many short parts, this takes a third less time.
        """
        if (engine := self._splitting_engine) is None:
            return self.bare(pa.array("".join(texts).split("\0")[1:], pa.string()))
        tokens, _ = engine(pa.array(texts, pa.string()))
        marks = np.flatnonzero(tokens == engine.backend.token_to_id("\0"))
        return np.delete(tokens, marks), np.diff(marks, append=len(tokens)) - 1

    @property
    def placing_backend(self) -> Backend:
        """It gives the ids of `bare`, with their places."""
        if not isinstance(self._engine, Engine):
            raise ValueError("Token offsets need a tokenizer with a tokenizer.json, which this one lacks.")
        self._engine.hide_special_pieces()
        return self._engine.backend

    def offsets(self, line: str) -> list[int]:
        """Where in the line each of its bare tokens begins."""
        stretches = list(STRETCH.finditer(line))
        encodings = self.placing_backend.encode_batch([match[0] for match in stretches], add_special_tokens=False)
        return [match.start() + at for match, own in zip(stretches, encodings, strict=True) for at, _ in own.offsets]

    def engine_with(self, tokens: Sequence[AddedToken] = ()) -> Engine | None:
        """One that reads special tokens as text, and knows these further tokens. Only a Rust tokenizer has one."""
        if self._backend is None:
            return None
        backend = light_copy(self._backend)
        backend.post_processor, backend.encode_special_tokens = None, True
        backend.add_tokens(list(tokens))
        return Engine(backend)

    @cached_property
    def frame(self) -> Frame:
        """The special tokens around one text."""
        if self._backend:
            return Frame.of(self._backend.post_processor, pair=False)
        text = pa.array(["a"])
        whole, bare = (
            self._with_tokenizer(text, None, None, special_tokens=True).input_ids[0].as_py(),
            self.bare(text)[0].tolist(),
        )
        at = next(at for at in range(len(whole) + 1) if whole[at : at + len(bare)] == bare)
        return Frame.around(whole[:at], whole[at + len(bare) :])

    @cached_property
    def needs_space(self) -> bool:
        """Whether a word has other ids after a space than at the start of a text."""
        ids, (alone, both) = self.bare(pa.array(["a", "a a"]))
        return ids[-both:].tolist() != ids[:alone].tolist() * 2

    @cached_property
    def pair_frame(self) -> Frame:
        assert self._backend
        return Frame.of(self._backend.post_processor, pair=True)

    @cached_property
    def _splitting_engine(self) -> Engine | None:
        return self.engine_with([AddedToken("\0", normalized=False)])

    @cached_property
    def _engine(self) -> Encode | None:
        """There is none for a tokenizer in Python, unless it is one of ours and unchanged."""
        if not self.has_token_types and is_byte_tokenizer(self.tokenizer):
            return encode_bytes
        if not self.has_token_types and getattr(self.tokenizer, "has_only_pieces", False):
            return self.tokenizer.encode_flat
        return self.engine_with()

    def _with_tokenizer(
        self, texts: pa.StringArray, pairs: pa.StringArray | None, max_length: int | None, *, special_tokens: bool
    ) -> Encoded:
        names = ("text_target", "text_pair_target") if self.for_targets else ("text", "text_pair")
        ids, types, cut = list[list[int]](), list[list[int]](), list[int]()
        for part in in_calls(texts):
            options = {
                name: column[part].to_pylist() for name, column in zip(names, (texts, pairs), strict=True) if column
            }
            options |= {"add_special_tokens": special_tokens, "split_special_tokens": True, "verbose": False}
            encoded = self.tokenizer(**options)
            too_long = [max(len(row) - (max_length or len(row)), 0) for row in encoded["input_ids"]]
            if any(too_long):
                encoded = self.tokenizer(truncation=True, max_length=max_length, **options)
            ids, types, cut = ids + encoded["input_ids"], types + encoded.get("token_type_ids", []), cut + too_long
        columns = (
            lists(np.fromiter(chain(*rows), kind), list(map(len, rows)))
            for rows, kind in ((ids, np.int32), (types, np.int8))
        )
        rows = next(columns)
        own = rows.values.to_numpy()
        bare = own[~np.isin(own, list({*self.tokenizer.all_special_ids} - {self.tokenizer.unk_token_id}))]
        return Encoded(rows, next(columns) if self.has_token_types else None, np.array(cut, np.int64), [bare])

    @cached_property
    def _backend(self) -> Backend | None:
        """The Rust tokenizer, if the tokenizer has one and its class adds nothing to encoding."""
        return self.tokenizer.backend_tokenizer if is_only_its_backend(self.tokenizer) else None
