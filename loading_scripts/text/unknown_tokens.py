"""Notices a tokenizer that does not fit the text, by its share of unknown tokens."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real

import numpy as np

from loading_scripts.core.config import FileConfig
from loading_scripts.core.errors import FormatError, listed, shown
from loading_scripts.core.report import TOKENS, UNKNOWN
from loading_scripts.text.tokenizers import Tokenizer

MOST_UNKNOWN = 0.2
FEWEST_UNKNOWN = 5
"""Fewer may be an emoji or two in a file of one line."""


@dataclass
class TokenizingConfig(FileConfig):
    """Base of the options of formats that tokenize."""

    max_unknown_share: float = MOST_UNKNOWN
    """A split with a greater share of unknown tokens is an error. 1 allows any."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.max_unknown_share, Real) or not 0 <= self.max_unknown_share <= 1:
            raise ValueError(f"max_unknown_share must be from 0 to 1, not {shown(self.max_unknown_share)}.")


def count_unknown(counts: Counter[str], tokenizer: Tokenizer, ids: np.ndarray, added: int = 0) -> None:
    """`added` of the ids are special tokens, and no part of the texts."""
    unknown = tokenizer.unk_token_id
    # Byte-level tokenizers know every text, and give the name to a token that has another job.
    if unknown is not None and unknown not in (tokenizer.bos_token_id, tokenizer.eos_token_id):
        counts[TOKENS] += len(ids) - added
        counts[UNKNOWN] += int(np.count_nonzero(ids == unknown))


def refuse_unknown(counts: Mapping[str, int], limit: float, files: list[str]) -> None:
    unknown = counts.get(UNKNOWN, 0)
    if unknown >= FEWEST_UNKNOWN and (share := unknown / counts[TOKENS]) > limit:
        raise FormatError(
            f"{share:.0%} of the tokens of {listed(files, 3)} are the unknown token, so the tokenizer does not fit the "
            "text. Use one for this language, or delete a SentencePiece model that was trained on other text. "
            "To load it as it is, pass max_unknown_share=1."
        )
