"""The base of formats that tokenize. It notices a tokenizer that does not fit the text."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np

from loading_scripts.core.builder import FileBuilder
from loading_scripts.core.config import FileConfig, option
from loading_scripts.core.counts import Counts
from loading_scripts.core.report import plain_option
from loading_scripts.files.errors import FormatError, listed, shown
from loading_scripts.tokens.encoder import Encoder
from loading_scripts.tokens.tokenizers import Tokenizer, TokenizerSpec, save_exactly

TEXTS = "texts"
FEWEST_UNKNOWN = 5
"""Fewer may be an emoji or two in a file of one line."""


@dataclass
class TokenizingConfig(FileConfig):
    tokenizer: TokenizerSpec | None = option(None, "A tokenizer, or what `padloom.load_tokenizer` takes.")
    max_unknown_share: float = option(0.2, "A split with a greater share of unknown tokens is an error. 1 allows any.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.max_unknown_share, Real) or not 0 <= self.max_unknown_share <= 1:
            raise ValueError(f"max_unknown_share must be from 0 to 1, not {shown(self.max_unknown_share)}.")


class TokenizingBuilder(FileBuilder):
    """Its `encoder` has a copy of the tokenizer, which counts in the cache key and is kept beside the rows."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if self.encoder:  # The caller's tokenizer need not travel to every worker.
            self.config.tokenizer = self.config_kwargs["tokenizer"] = plain_option(self.config.tokenizer)

    def make_encoder(self) -> Encoder | None:
        return None if self.config.tokenizer is None else Encoder(self.config.tokenizer)

    @cached_property
    def encoder(self) -> Encoder | None:
        return self.make_encoder()

    @property
    def tokenizer(self) -> Tokenizer:
        return self.encoder and self.encoder.tokenizer

    def save_tokenizer(self, folder: str) -> None:
        if self.encoder:
            save_exactly(self.encoder.tokenizer, folder)

    def key_contents(self) -> dict[str, object]:
        return super().key_contents() | {"tokenizer": self.encoder and self.encoder.digest()}

    def review(self, counts: Mapping[str, Counts]) -> list[str]:
        for split, found in counts.items():
            for kind, unknown in found.unknown_tokens.items():
                if (
                    unknown >= FEWEST_UNKNOWN
                    and (share := unknown / found.tokens[kind]) > self.config.max_unknown_share
                ):
                    files = listed((file.name for file in self.files[split]), 3)
                    raise FormatError(
                        f"{share:.0%} of the tokens of {f'the {kind} in ' * (kind != TEXTS)}{files} are the unknown "
                        "token, so the tokenizer does not fit the text. Use one for this language, or delete a "
                        "SentencePiece model that was trained on other text. To load it as it is, pass "
                        "max_unknown_share=1."
                    )
        return []


def count_unknown(counts: Counts, tokenizer: Tokenizer, ids: np.ndarray, kind: str = TEXTS) -> None:
    """Each `kind` of text is judged by itself, as the others may be in another language."""
    unknown = tokenizer.unk_token_id
    # Byte-level tokenizers know every text, and give the name to a token that has another job.
    if unknown is not None and unknown not in (tokenizer.bos_token_id, tokenizer.eos_token_id):
        counts.tokens[kind] += len(ids)
        counts.unknown_tokens[kind] += int(np.count_nonzero(ids == unknown))
