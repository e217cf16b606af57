"""Finds the starts that sequences have in common."""

from dataclasses import dataclass

import numpy as np

Tree = np.ndarray
"""The ranks of some rows in `Prefixes.order`, ascending."""


@dataclass
class Prefixes:
    """Sequences in an order that puts those with a common start side by side."""

    order: np.ndarray
    lengths: np.ndarray
    shared: np.ndarray
    """How many tokens each has in common with the one before."""

    @classmethod
    def of(cls, values: np.ndarray, lengths: np.ndarray, kinds: np.ndarray | int = 0) -> "Prefixes":
        """`values` holds one sequence after another. Those of different `kinds` share nothing."""
        table = np.full((len(lengths), lengths.max() + 2), -1, np.int64)
        table[:, 0] = kinds
        table[:, 1:][np.arange(table.shape[1] - 1) < lengths[:, None]] = values
        order = np.array(sorted(range(len(table)), key=lambda row: table[row].tobytes()))
        same = table[order[1:]] == table[order[:-1]]
        same[:, -1] = False
        shared = np.append(0, (same.argmin(1) - 1).clip(0, lengths[order[1:]]))
        return cls(order, lengths[order], shared)

    def shared_in(self, tree: Tree) -> np.ndarray:
        """`shared` for only these."""
        return (
            np.append(0, np.minimum.reduceat(self.shared[: tree[-1] + 1], tree[:-1] + 1)) if tree[1:].size else tree * 0
        )

    def size(self, tree: Tree) -> int:
        return int(self.lengths[tree].sum() - self.shared_in(tree).sum())
