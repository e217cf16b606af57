"""Shares one set of files among the splits, by a hash of each record's text."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import xxhash

from loading_scripts.core.counts import Counts
from loading_scripts.files.discovery import SPLITS
from loading_scripts.files.errors import listed, shown


def parse_ratios(ratios: str | float | Sequence[float]) -> list[float]:
    """Weights for train, validation and test. What is missing from a total of 1 goes to the next split."""
    parts = ratios.split("," if "," in ratios else "/") if isinstance(ratios, str) else np.ravel(ratios).tolist()
    try:
        weights = [float(part) for part in parts]
    except (TypeError, ValueError):
        weights = []
    if not any(weights) or not all(0 <= weight < math.inf for weight in weights):
        raise ValueError(
            f'split_ratios must be like "0.8,0.1,0.1", "8/1/1" or "0.8": not negative and not all zero. '
            f"It is {shown(ratios)}."
        )
    return [*weights, max(1 - sum(weights), 0), 0][:3]


def group_key(text: str) -> bytes:
    """A text without regard to case and white space. Records with one key belong in one split."""
    return "".join(text.casefold().split()).encode(errors="replace")


@dataclass(frozen=True)
class Shares:
    """Each split's part of the range from 0 to 1. A text's hash is a point in that range."""

    ranges: dict[str, tuple[float, float]]
    seed: int

    @classmethod
    def of(cls, weights: Sequence[float], with_own_files: Collection[str], seed: int) -> "Shares":
        shares = {split: w for split, w in zip(SPLITS, weights, strict=True) if w and split not in with_own_files}
        if not shares:
            raise ValueError("split_ratios leaves no share for the training files. Give train more than 0.")
        ends = np.cumsum(list(shares.values()))
        ends = (ends / ends[-1]).tolist()
        return cls(dict(zip(shares, zip([0, *ends], ends, strict=False), strict=True)), seed)

    def points(self, texts: Sequence[str]) -> np.ndarray:
        hashes = [xxhash.xxh3_64_intdigest(group_key(text), self.seed) for text in texts]
        return (np.array(hashes, np.uint64) >> 11) / 2**53

    def within(self, points: np.ndarray, split: str) -> np.ndarray:
        low, high = self.ranges[split]
        return np.flatnonzero((low <= points) & (points < high))


def lost_classes(counts: Mapping[str, Counts]) -> list[str]:
    """A note on the classes that a hold-out takes wholly from train."""
    found = {name for split in counts.values() for name in +split.classes}
    if "train" not in counts or not (lost := sorted(found - set(+counts["train"].classes))):
        return []
    return [f"The hold-out takes all records of {listed(lost)}, so they are unseen in training. Try another seed."]
