"""One page as flat arrays, and many pages as Arrow columns."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike

from loading_scripts.core.arrays import lists, runs, starts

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


def to_columns(rows: Sequence[Row], max_node_len: int, layers_each: int | None = None) -> dict[str, pa.Array]:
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

    return {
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


def in_document_order(seq_num: Any, node_num: Any, position: Any, waiting_mask: Any) -> Iterator[tuple[int, bool, int]]:
    """A row's items, depth first: each one's layer from 0, whether it is a leaf, and its index among its kind."""
    first_leaves, first_nodes = (starts(np.array(counts)).tolist() for counts in (seq_num, node_num))
    layers = [iter(places) for places in position]

    def item(layer: int) -> Iterator[tuple[int, bool, int]]:
        if (place := next(layers[layer])) >= node_num[layer]:
            yield layer, True, first_leaves[layer] + place - node_num[layer]
            return
        yield layer, False, (node := first_nodes[layer] + place)
        for _ in range(sum(waiting_mask[node])):
            yield from item(layer + 1)

    for _ in range(node_num[0] + seq_num[0]):
        yield from item(0)
