"""What was read, stored, cut and left out in one split."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

import numpy as np

MOST_UNUSED, MOST_NAMED = 1000, 1000
TEXTS = "texts"
LENGTHS = np.outer(2 ** np.arange(2, 40), [2, 3]).ravel()
"""The usual choices for `max_length`: 8, 12, 16, 24, 32 and so on."""


@dataclass
class Counts:
    read: int = 0
    """Records in the files."""
    rows: int = 0
    losses: Counter[str] = field(default_factory=Counter)
    """For each way in which records are cut or left out, such as `"truncated"`, how many were."""
    skipped: list[str] = field(default_factory=list)
    """The errors of the first records that were left out for being bad."""
    tokens: Counter[str] = field(default_factory=Counter)
    """For each kind of text that a record has, such as `"texts"` and `"targets"`."""
    unknown_tokens: Counter[str] = field(default_factory=Counter)
    classes: Counter[str] = field(default_factory=Counter)
    """The records of each class."""
    cut_lengths: Counter[str] = field(default_factory=Counter)
    """For each of the `LENGTHS`, the rows that were cut, and had been up to that long."""
    unused: Counter[str] = field(default_factory=Counter)
    """Its keys are the columns that no row was made from."""

    def skip(self, bad: Sequence[Any], error_of: Callable[[Any], str]) -> None:
        if bad:
            self.losses["left out as bad"] += len(bad)
            self.skipped += map(error_of, bad[: max(MOST_NAMED - len(self.skipped), 0)])

    def note_unused(self, names: Iterable[str]) -> None:
        """Keys that differ from record to record, such as ids, would have no end."""
        self.unused.update(islice(names, max(MOST_UNUSED - len(self.unused), 0)))

    def add_cut(self, lengths: np.ndarray) -> None:
        self.cut_lengths.update(map(str, LENGTHS[LENGTHS.searchsorted(lengths)].tolist()))

    def add_tokens(self, tokenizer: Any, ids: np.ndarray, kind: str = TEXTS) -> None:
        """Each `kind` of text is judged by itself, as the others may be in another language."""
        unknown = tokenizer.unk_token_id
        # Byte-level tokenizers know every text, and give the name to a token that has another job.
        if unknown is not None and unknown not in (tokenizer.bos_token_id, tokenizer.eos_token_id):
            self.tokens[kind] += len(ids)
            self.unknown_tokens[kind] += int(np.count_nonzero(ids == unknown))

    def add(self, other: dict[str, Any]) -> None:
        """`other` are the `vars` of further counts, as they are stored and sent."""
        for name, value in other.items():
            if isinstance(value, dict):
                getattr(self, name).update(value)
            else:
                setattr(self, name, getattr(self, name) + value)

    @classmethod
    def total(cls, parts: Iterable[dict[str, Any]]) -> "Counts":
        total = cls()
        for part in parts:
            total.add(part)
        return total
