"""What was read, stored, cut and left out in one split."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any


@dataclass
class Counts:
    read: int = 0
    """Records in the files."""
    rows: int = 0
    losses: Counter[str] = field(default_factory=Counter)
    """For each way in which records are cut or left out, such as `"truncated"`, how many were."""
    skipped: list[str] = field(default_factory=list)
    """The error of each record that was left out for being bad."""
    tokens: int = 0
    unknown_tokens: int = 0
    classes: Counter[str] = field(default_factory=Counter)
    """The records of each class."""

    def skip(self, error: str) -> None:
        self.losses["left out as bad"] += 1
        self.skipped.append(error)

    @classmethod
    def total(cls, parts: Iterable[dict[str, Any]]) -> "Counts":
        """The sum of counts that were stored or sent as their `vars`."""
        total = cls()
        for name, value in (item for part in parts for item in part.items()):
            if isinstance(value, dict):
                getattr(total, name).update(value)
            else:
                setattr(total, name, getattr(total, name) + value)
        return total
