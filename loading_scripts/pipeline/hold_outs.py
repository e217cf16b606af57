"""Shares one set of files among the splits, by a hash of each record's text or group."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import xxhash

from loading_scripts.core.counts import Counts
from loading_scripts.fields.field import Field
from loading_scripts.files.discovery import SPLITS
from loading_scripts.files.errors import listed
from loading_scripts.files.readers import Records
from loading_scripts.pipeline.strata import stratified


def group_of(value: object) -> str | None:
    """The same for `7`, `7.0` and `"7"`, as file types differ in that. A blank value is no group."""
    if value is None or value != value:
        return None
    return str(int(value) if isinstance(value, float) and value.is_integer() else value).strip() or None


def folded_text(text: str) -> bytes:
    """A text without regard to case and white space. Records that are equal in this belong in one split."""
    return "".join(text.casefold().split()).encode(errors="replace")


@dataclass
class HoldOut:
    """The range from 0 to 1 is cut into shares, each of which belongs to a split. A hash is a point in that range."""

    option: str
    owners: list[str]
    shares: np.ndarray
    seed: int
    group_key: str | None
    dealt: tuple[np.ndarray, np.ndarray] | None = None
    """After `stratify`: the hashes that have a class, in rising order, and the share of each."""

    @classmethod
    def of(cls, config: Any, given: Collection[str]) -> "HoldOut | None":
        """`given` are the splits that have files of their own."""
        if (option := next((name for name in ("split_ratios", "fold") if getattr(config, name, None)), None)) is None:
            return None
        if "train" not in given:
            raise ValueError(f"{option} divides the training files, but there are none. Pass data_files=.")
        if config.fold and "validation" in given:
            raise ValueError("fold creates the validation split, but you also gave validation files. Leave them out.")
        if config.fold:
            chosen, count = map(int, config.fold.split("/"))
            shares = [("validation" if number == chosen else "train", 1.0) for number in range(1, count + 1)]
        else:
            ratios = zip(SPLITS, config.split_ratios, strict=True)
            shares = [
                (split, weight) for split, weight in ratios if weight and (split == "train" or split not in given)
            ]
        if not shares:
            raise ValueError("split_ratios leaves no share for the training files. Give train more than 0.")
        owners, weights = zip(*shares, strict=True)
        return cls(option, list(owners), np.array(weights), config.seed, config.group_key)

    @property
    def splits(self) -> list[str]:
        return [split for split in SPLITS if split in self.owners]

    def hashes(self, records: Records, main: Field) -> np.ndarray:
        """A record without a group goes by its text."""
        groups = list(map(group_of, records.values(self.group_key))) if self.group_key else []
        keys: Iterable[Any] = groups if groups and all(groups) else map(folded_text, main.identities(records))
        if groups:
            keys = (f"\0{g}".encode(errors="replace") if g else key for g, key in zip(groups, keys, strict=True))
        return np.array([xxhash.xxh3_64_intdigest(key, self.seed) for key in keys], np.uint64)

    def stratify(self, hashes: np.ndarray, classes: np.ndarray) -> None:
        """Both have an entry for each class of each record."""
        distinct, groups = np.unique(hashes, return_inverse=True)
        self.dealt = distinct, stratified(groups, classes, _points(distinct), self.shares / self.shares.sum())

    def places(self, hashes: np.ndarray) -> np.ndarray:
        """Each hash's place in `splits`."""
        ends = np.cumsum(self.shares)
        shares = (ends / ends[-1]).searchsorted(_points(hashes), "right")
        if self.dealt:
            at = self.dealt[0].searchsorted(hashes).clip(max=len(self.dealt[0]) - 1)
            shares = np.where(self.dealt[0][at] == hashes, self.dealt[1][at], shares)
        return np.array(list(map(self.splits.index, self.owners)))[shares]

    def notes(self, counts: Mapping[str, Counts], *, is_stratified: bool) -> list[str]:
        """On the classes that a split has none of."""
        found = {name for split in self.splits for name in +counts[split].classes}
        fix = "They have too few records or groups." if is_stratified else "Pass stratify=True, or another seed."
        return [
            f"The hold-out takes all records of {listed(lost)}, so they are unseen in training. {fix}"
            if split == "train"
            else f"The hold-out gives {split} no record of {listed(lost)}, so they are not measured there. {fix}"
            for split in self.splits
            if (lost := sorted(found - set(+counts[split].classes)))
        ]


def _points(hashes: np.ndarray) -> np.ndarray:
    return (hashes >> 11) / 2**53
