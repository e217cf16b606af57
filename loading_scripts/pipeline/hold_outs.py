"""Shares one set of files among the splits, by a hash of each record's text."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import xxhash

from loading_scripts.core.counts import Counts
from loading_scripts.files.discovery import SPLITS
from loading_scripts.files.errors import listed


def folded_text(text: str) -> bytes:
    """A text without regard to case and white space. Records that are equal in this belong in one split."""
    return "".join(text.casefold().split()).encode(errors="replace")


@dataclass
class HoldOut:
    """The range from 0 to 1 is cut into a share for each split. A text's hash is a point in that range."""

    splits: list[str]
    shares: list[float]
    seed: int

    @classmethod
    def of(cls, options: Mapping[str, Any], given: Collection[str]) -> "HoldOut | None":
        """`given` are the splits that have files of their own."""
        if options.get("split_ratios") is None:
            return None
        if "train" not in given:
            raise ValueError("split_ratios divides the training files, but there are none. Pass data_files=.")
        ratios = zip(SPLITS, options["split_ratios"], strict=True)
        if not (shares := {split: w for split, w in ratios if w and (split == "train" or split not in given)}):
            raise ValueError("split_ratios leaves no share for the training files. Give train more than 0.")
        return cls(list(shares), list(shares.values()), options["seed"])

    def places(self, texts: Sequence[str]) -> np.ndarray:
        """Each text's place in `splits`."""
        hashes = np.array([xxhash.xxh3_64_intdigest(folded_text(text), self.seed) for text in texts], np.uint64)
        ends = np.cumsum(self.shares)
        return (ends / ends[-1]).searchsorted((hashes >> 11) / 2**53, "right")

    def notes(self, counts: Mapping[str, Counts]) -> list[str]:
        """On the classes that the hold-out takes wholly from train."""
        found = {name for split in self.splits for name in +counts[split].classes}
        if "train" not in self.splits or not (lost := sorted(found - set(+counts["train"].classes))):
            return []
        return [f"The hold-out takes all records of {listed(lost)}, so they are unseen in training. Try another seed."]
