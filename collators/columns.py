"""A batch of rows, seen column by column."""

from abc import ABC, abstractmethod
from array import array
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from itertools import chain, compress
from typing import Any

import numpy as np

from collators.ragged import Ragged
from loading_scripts.files.errors import listed


class Columns(ABC):
    """What a collator reads. A subclass gives `objects`, and may know faster ways to the rest."""

    names: Collection[str]

    @abstractmethod
    def objects(self, name: str) -> list[Any]:
        """A column's value in each row, as the row would hold it."""

    def ragged(self, name: str, depth: int = 1) -> Ragged:
        """A column of lists, `depth` levels deep."""
        items: Any = self.objects(name)
        lengths = []
        try:
            for level in range(depth):
                if level:
                    items = list(chain.from_iterable(map(_off_torch, items)))
                lengths.append(np.fromiter(map(len, items), np.int64, len(items)))
            # An empty list has no type of its own: NumPy would call it float.
            parts = list(compress(items, lengths[-1].tolist()))
            values = _joined(parts) if parts else np.zeros(0, np.int64)
        except (TypeError, ValueError):
            values = None
        if values is None or values.ndim != 1 or values.dtype.kind not in "biuf":
            raise ValueError(f"{name} must be {'a list of ' * depth}numbers in every row, with no null.")
        return Ragged(values, tuple(lengths))

    def scalars(self, name: str) -> tuple[np.ndarray, np.ndarray | None]:
        """A column of numbers (or of equally long vectors), and where it is null, if anywhere."""
        items = self.objects(name)
        if set(map(type, items)) in ({int}, {float}) and (values := np.array(items)).dtype.kind in "if":
            return values, None
        items = list(map(_off_torch, items))
        # The NumPy and torch formats give NaN for a null class, beside the integers of the other rows.
        if any(isinstance(item, np.integer | np.ndarray) and item.dtype.kind == "i" for item in items):
            items = [None if np.ndim(item) == 0 and item != item else item for item in items]
        if len({np.shape(item) for item in items if item is not None}) > 1:
            raise per_token_error(name)
        nulls = np.array([item is None for item in items])
        present = np.array([item for item in items if item is not None] or np.zeros(0, np.int64))
        if present.dtype.kind not in "biuf":
            raise ValueError(f"{name} must be a number in every row, but this batch has {listed(items, 3)}.")
        values = np.zeros((len(items), *present.shape[1:]), present.dtype)
        values[~nulls] = present
        return values, nulls if nulls.any() else None

    def require(self, *names: str) -> None:
        if missing := [name for name in names if name not in self.names]:
            raise ValueError(
                f"The rows have no {listed(missing)}; they have {listed(self.names)}. Trainer drops every column "
                "that the model's forward() does not name: name it there, or pass remove_unused_columns=False "
                "to TrainingArguments."
                + (" Text gets its ids from tokenizer= in load_dataset." if "input_ids" in missing else "")
            )

    def integers(self, name: str, depth: int = 1, *, like: tuple[str, Ragged] | None = None) -> Ragged:
        """A column of lists of integers. `like` names a column whose lengths it must have."""
        ragged = self.ragged(name, depth)
        if ragged.values.dtype.kind == "f":
            raise ValueError(f"{name} must hold integers, but this batch has {ragged.values.dtype} values.")
        if like:
            self.check_lengths(name, ragged, *like)
        return ragged

    @staticmethod
    def check_lengths(name: str, ragged: Ragged, other_name: str, other: Ragged) -> None:
        """Compare the levels that both have."""
        for ours, theirs in zip(ragged.lengths, other.lengths, strict=False):
            if ours is not theirs and ours.tobytes() != theirs.tobytes():
                raise ValueError(
                    f"{name} and {other_name} differ in length. If you edit one, edit the other in the same way."
                )


class DictColumns(Columns):
    """Plain rows: mappings of lists, NumPy arrays or tensors."""

    def __init__(self, rows: Sequence[Mapping[str, Any]]) -> None:
        self.rows = rows
        self.names = dict.fromkeys(chain.from_iterable(rows))

    def objects(self, name: str) -> list[Any]:
        return [row.get(name) for row in self.rows]


def per_token_error(name: str) -> ValueError:
    return ValueError(
        f"{name} holds a label for each token, or lists of unequal length, but this collator takes one label or one "
        "vector for each row. For a causal model use CausalCollator, and for tags TagCollator."
    )


def columns_of(rows: Sequence[Mapping[str, Any]]) -> Columns:
    """Rows that nobody has looked at since the fast fetch still carry their Arrow columns."""
    if not len(rows):
        raise ValueError("A batch needs at least one row.")
    return getattr(rows, "unread_columns", None) or DictColumns(rows)


def _joined(parts: list[Any]) -> np.ndarray:
    if set(map(type, parts)) == {list} and type(parts[0][0]) is int:
        with suppress(TypeError, OverflowError):  # It takes only integers, three times as fast as NumPy finds a type.
            return np.frombuffer(array("q", list(chain.from_iterable(parts))), np.int64)
    return np.concatenate(list(map(_off_torch, parts)))


def _off_torch(value: Any) -> Any:
    return value.numpy(force=True) if hasattr(value, "requires_grad") else value
