"""One page as flat arrays, and many pages as an Arrow table."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike

from loading_scripts.core.arrays import lists, runs

NO_LABEL = -100
FIRST_SLOT = 2
"""A node is `[CLS]`, its tag, and from here on a slot for each child."""


class Row(NamedTuple):
    """A page without padding. Leaves and nodes are each listed breadth first."""

    leaf_lengths: ArrayLike
    token_input_ids: ArrayLike
    inputs_type_idx: ArrayLike
    token_labels: ArrayLike
    node_input_ids: ArrayLike
    node_labels: ArrayLike
    waiting_mask: ArrayLike
    seq_num: Sequence[int] | np.ndarray
    node_num: Sequence[int] | np.ndarray
    position: ArrayLike


def to_table(rows: Sequence[Row], max_node_len: int, layers_each: int | None = None) -> pa.Table:
    """Join rows, which must hold only values that fit their column's type.

    With `layers_each`, a `Row` holds several rows of that many layers, end to end.
    """

    def joined(name: str, dtype: type = np.int32) -> np.ndarray:
        return np.concatenate([getattr(row, name) for row in rows], dtype=dtype, casting="unsafe")

    leaf_lengths, seq_num, node_num = joined("leaf_lengths"), joined("seq_num"), joined("node_num")
    layers = np.array(
        [layers_each] * (len(seq_num) // layers_each) if layers_each else [len(row.seq_num) for row in rows]
    )
    leaves, nodes = (np.diff(np.append(0, count.cumsum())[layers.cumsum()], prepend=0) for count in (seq_num, node_num))
    depths = runs(np.ones_like(layers), layers).astype(np.int32)

    def per_leaf(name: str, dtype: type = np.int32) -> pa.Array:
        return lists(lists(joined(name, dtype), leaf_lengths), leaves)

    def per_node(name: str, dtype: type = np.int32) -> pa.Array:
        return lists(pa.FixedSizeListArray.from_arrays(joined(name, dtype), max_node_len), nodes)

    return pa.table(
        {
            "token_input_ids": per_leaf("token_input_ids"),
            "inputs_type_idx": per_leaf("inputs_type_idx", np.int8),
            "token_labels": per_leaf("token_labels"),
            "node_input_ids": per_node("node_input_ids"),
            "node_labels": per_node("node_labels"),
            "waiting_mask": per_node("waiting_mask", np.int8),
            "token_layer_index": lists(np.repeat(depths, seq_num), leaves),
            "node_layer_index": lists(np.repeat(depths, node_num), nodes),
            "seq_num": lists(seq_num, layers),
            "node_num": lists(node_num, layers),
            "position": lists(lists(joined("position"), seq_num + node_num), layers),
        }
    )
