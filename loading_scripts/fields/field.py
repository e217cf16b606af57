"""A field turns some values of each record into columns of the rows."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from loading_scripts.core.counts import Counts
from loading_scripts.files.readers import Records


class Rows(NamedTuple):
    columns: Mapping[str, pa.Array]
    owners: np.ndarray | None = None
    """The record that each row is made from, unless each gives one row."""


class Field(ABC):
    """Its steps run in this order: `survey` on each block that it wants, `settle`, and `encode` on each block."""

    most_records = 1 << 30
    """In a block that `encode` is given."""
    label_names: list[str] | None = None
    """The names of its labels, if their feature cannot hold them."""
    spare_keys: Sequence[str] = ()
    """What it reads only from a record that lacks one of its `keys`."""

    @abstractmethod
    def keys(self, split: str) -> Sequence[str]:
        """What it reads from a record."""

    @property
    @abstractmethod
    def features(self) -> Mapping[str, Any]: ...

    @abstractmethod
    def encode(self, records: Records, counts: Counts) -> Rows: ...

    def key_contents(self) -> object:
        """What decides its columns, apart from the records, the options and the code."""
        return None

    def wants_survey(self, split: str, *, streaming: bool) -> bool:
        return False

    def survey(self, records: Records) -> None:  # noqa: B027 - Most fields know their features from the options.
        """Learn from a block of records."""

    def settle(self) -> list[str]:
        """Fix the features, and return notes for the report."""
        return []

    def prepared(self, records: Records) -> Records:
        """The records with whatever both `identities` and `encode` need, so that it is worked out once."""
        return records

    def identities(self, records: Records) -> list[str]:
        """Records that are equal in this are held out together. Only the main field is asked."""
        return list(map(str, records.values(self.keys(records.shard.split)[0])))

    def strata(self, records: Records) -> tuple[np.ndarray, np.ndarray] | None:
        """For `stratify`, after the survey: the record and the id of each class that the records have."""
        return None

    def is_unlabelled(self, split: str) -> bool:
        """Whether its `label` column holds only nulls in a split."""
        return False
