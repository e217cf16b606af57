"""Whole-word masks for masked language modelling."""

import os
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
import xxhash

from collators.base import Collator
from loading_scripts.core.arrays import IGNORE
from loading_scripts.core.config import whole_number
from loading_scripts.tokens.tokenizers import Tokenizer
from loading_scripts.tokens.words import Words


class Vocabulary:
    """What masking needs to know about each token id."""

    def __init__(self, tokenizer: Tokenizer) -> None:
        if tokenizer.mask_token_id is None:
            raise ValueError("Masking needs a tokenizer with a mask token. Use one that has it, or pass mlm=False.")
        vocabulary = tokenizer.get_vocab()
        self.mask_id: int = tokenizer.mask_token_id
        self.size = max(vocabulary.values()) + 1
        self.special = np.zeros(self.size, bool)
        self.special[tokenizer.all_special_ids] = True
        self.special[[index for index, token in tokenizer.added_tokens_decoder.items() if token.special]] = True
        self.words = Words(tokenizer)
        ids = np.sort(np.fromiter(vocabulary.values(), np.int64))
        self.ordinary = ids[~self.special[ids]]


def fresh_draws(count: int) -> np.ndarray:
    """Three uniform numbers for each of `count` tokens.

    They follow torch's generator, which `set_seed` fixes and which differs in each loader worker and epoch.
    All ranks seed it alike, so the rank is mixed in.
    """
    rank = torch.distributed.get_rank() if torch.distributed.is_initialized() else int(os.getenv("RANK", 0))
    entropy = int(torch.randint(2**62, (), device="cpu"))
    return np.random.default_rng([entropy, rank]).random((3, count))


def seeded_draws(seed: int, ids: np.ndarray, row_lengths: Sequence[int]) -> np.ndarray:
    """Like `fresh_draws`, but a row's numbers follow from the seed and that row's ids alone."""
    rows = np.split(ids.astype(np.int64), np.cumsum(row_lengths)[:-1])
    generators = [np.random.default_rng([seed, xxhash.xxh3_64_intdigest(row.tobytes())]) for row in rows]
    return np.hstack([generator.random((3, len(row))) for generator, row in zip(generators, rows, strict=True)])


def mask_words(
    ids: np.ndarray, rows: np.ndarray, word_starts: np.ndarray, draws: np.ndarray, share: float, vocabulary: Vocabulary
) -> tuple[np.ndarray, np.ndarray]:
    """Mask a share of the words, and at least one in each row. Returns the new ids and the labels.

    The arguments have one entry for each token that may be masked, in the order of their `rows`.
    Of the chosen tokens, 80% become the mask token, 10% a random one, and 10% stay.
    """
    lots, word_rows = draws[0, word_starts], rows[word_starts]
    lowest = np.ones(rows.max(initial=0) + 1)
    np.minimum.at(lowest, word_rows, lots)
    chosen = ((lots < share) | (lots == lowest[word_rows]))[word_starts.cumsum() - 1]

    random_ids = vocabulary.ordinary[(draws[2] * len(vocabulary.ordinary)).astype(np.int64)]
    replaced = np.where(draws[1] < 0.8, vocabulary.mask_id, np.where(draws[1] < 0.9, random_ids, ids))
    return np.where(chosen, replaced, ids), np.where(chosen, ids, IGNORE)


@dataclass
class MaskingCollator(Collator):
    """The options and the steps that the collators with fresh masks share."""

    _: KW_ONLY
    mlm: bool = True
    mlm_probability: float = 0.15
    seed: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 0 <= self.mlm_probability <= 1:
            raise ValueError(f"mlm_probability must be from 0 to 1, not {self.mlm_probability}.")
        if self.seed is not None:
            whole_number("seed", self.seed, minimum=0)

    @classmethod
    def for_showing(cls, tokenizer: Tokenizer, **options: Any) -> Collator:
        return super().for_showing(tokenizer, mlm=tokenizer.mask_token_id is not None, **options)

    @cached_property
    def vocabulary(self) -> Vocabulary:
        return Vocabulary(self.tokenizer)

    def is_ordinary(self, ids: np.ndarray) -> np.ndarray:
        """Whether each id is no special token."""
        if ids.max(initial=0) >= self.vocabulary.size:
            raise ValueError(
                f"The rows hold the id {ids.max()}, but the tokenizer has only {self.vocabulary.size} ids. "
                "Give the collator the tokenizer that made them, with any added tags."
            )
        return ~self.vocabulary.special[ids]

    def mask(
        self, ids: np.ndarray, labels: np.ndarray, at: np.ndarray, rows: np.ndarray, word_starts: np.ndarray
    ) -> None:
        """Change `ids` and `labels` in place. `at` are the tokens that may be masked, in the order of their `rows`."""
        if self.seed is None:
            draws = fresh_draws(len(at))
        else:
            draws = seeded_draws(self.seed, ids[at], np.bincount(rows[at], minlength=1).tolist())
        begins = np.diff(word_starts.cumsum()[at], prepend=0) != 0
        ids[at], labels[at] = mask_words(ids[at], rows[at], begins, draws, self.mlm_probability, self.vocabulary)
