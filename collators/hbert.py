"""The collator of the `hbert` format."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, NamedTuple

import numpy as np

from collators.columns import Columns
from collators.masking import MaskingCollator
from collators.ragged import MASK, Layout, Ragged, longest
from loading_scripts.core.arrays import IGNORE
from loading_scripts.core.config import whole_number
from loading_scripts.pages.layout import SIGNALS

TAG = 1
"""The place of the tag in a node."""
COLUMNS = (
    "token_input_ids",
    "inputs_type_idx",
    "node_input_ids",
    "waiting_mask",
    "token_layer_index",
    "node_layer_index",
    "seq_num",
    "node_num",
    "position",
)


class Targets(NamedTuple):
    ids: np.ndarray
    labels: np.ndarray


@dataclass
class HBertCollator(MaskingCollator):
    """Pads layered pages on the right, and masks the rows that carry no labels.

    B = rows, T = most leaves, N = most nodes, L = most layers, W = widest layer,
    S = padded leaf length (256), K = node length (10), M = most names. All but the signals are int64.

    | key               | shape     | padding | holds                                        |
    |-------------------|-----------|---------|----------------------------------------------|
    | token_input_ids   | (B, T, S) | pad id  | `[CLS]` and a leaf's tokens                  |
    | attention_mask    | (B, T, S) | 0       | 1 on a leaf's real tokens                    |
    | inputs_type_idx   | (B, T, S) | 0       | 0 text, 1 opening tag, 2 closing tag         |
    | token_labels      | (B, T, S) | -100    | masked-LM targets                            |
    | node_input_ids    | (B, N, K) | pad id  | `[CLS]`, the tag, then a slot per child      |
    | node_labels       | (B, N, K) | -100    | masked-LM targets                            |
    | waiting_mask      | (B, N, K) | 0       | 1 on the slots that children fill            |
    | token_layer_index | (B, T)    | 0       | a leaf's depth, from 1                       |
    | node_layer_index  | (B, N)    | 0       | a node's depth, from 1                       |
    | seq_num           | (B, L)    | 0       | leaves in each layer                         |
    | node_num          | (B, L)    | 0       | nodes in each layer                          |
    | position          | (B, L, W) | 0       | puts a layer's nodes and leaves in order     |
    | labels            | (B,)      |         | the page's `label`, if the rows have one     |
    | leaf_labels       | (B, T)    | -100    | a class for each leaf, if the rows have them |
    | leaf_layout       | (B, T, 16)| 0       | with `layout=True`, the signals as float32   |
    | leaf_names        | (B, T, M) | 0       | and the ids of the names                     |

    `node_layout` and `node_names` are the same for nodes.

    Args:
        mlm: Whether rows without labels get fresh whole-word masks. Stored masks always stay.
        mlm_probability: The share of words and tags to mask.
        seed: Makes a row's mask follow from this and the row alone, for repeatable evaluation.
        max_node_len: K for a batch that has no node to tell it.
    """

    padding: bool | str = "max_length"
    max_length: int | None = 256
    _: KW_ONLY
    max_node_len: int = 10

    def __post_init__(self) -> None:
        super().__post_init__()
        whole_number("max_node_len", self.max_node_len)

    def collate(self, columns: Columns) -> dict[str, Any]:
        columns.require(*COLUMNS)
        tokens, tags = columns.integers("token_input_ids", 2), columns.integers("node_input_ids", 2)
        counts, position = columns.integers("seq_num"), columns.integers("position", 2)
        leaves, nodes, layers = (Layout.of(column.lengths[0]) for column in (tokens, tags, counts))
        in_leaves = leaves.nested(tokens.lengths[1], self.width("token_input_ids", tokens.lengths[1]))
        node_shape = (-1, longest(tags.lengths[1]) or self.max_node_len)
        if len(tags.values) != len(tags.lengths[1]) * node_shape[1]:
            raise ValueError("All nodes of node_input_ids must be equally long. Load all rows with one max_node_len.")
        columns.check_lengths("position", position, "seq_num", counts)

        def like_tokens(name: str, depth: int = 2) -> np.ndarray:
            return columns.integers(name, depth, like=("token_input_ids", tokens)).values

        def like_tags(name: str, depth: int = 2) -> np.ndarray:
            return columns.integers(name, depth, like=("node_input_ids", tags)).values

        # Trainer drops the targets for a model that takes none, such as a classifier. Its rows then get no masks.
        if has_targets := "token_labels" in columns.names or "node_labels" in columns.names:
            columns.require("token_labels", "node_labels")
        text = Targets(tokens.values, like_tokens("token_labels") if has_targets else tokens.values)
        tree = Targets(
            tags.values.reshape(node_shape),
            (like_tags("node_labels") if has_targets else tags.values).reshape(node_shape),
        )
        types = like_tokens("inputs_type_idx")
        if self.mlm and has_targets:
            bare = np.ones(leaves.shape[0], bool)
            bare[nodes.rows((tree.labels != IGNORE).nonzero()[0])] = False
            bare[in_leaves.rows((text.labels != IGNORE).nonzero()[0])] = False
            if bare.any():
                text, tree = self._masked(text, tree, types, in_leaves, nodes, bare)

        pad_id = self.pad_id
        node_counts = columns.integers("node_num", like=("seq_num", counts))
        # The small arrays first: writing the big ones empties the processor's caches.
        batch = leaves.pad({"token_layer_index": (like_tokens("token_layer_index", 1), 0)})
        batch |= nodes.pad({"node_layer_index": (like_tags("node_layer_index", 1), 0)})
        batch |= layers.pad({"seq_num": (counts.values, 0), "node_num": (node_counts.values, 0)})
        batch |= layers.nested(position.lengths[1]).pad({"position": (position.values, 0)})
        node_columns = {
            "node_input_ids": (tree.ids, pad_id),
            "node_labels": (tree.labels, IGNORE),
            "waiting_mask": (like_tags("waiting_mask").reshape(node_shape), 0),
        }
        token_columns = {
            "token_input_ids": (text.ids, pad_id),
            "attention_mask": MASK,
            "inputs_type_idx": (types, 0),
            "token_labels": (text.labels, IGNORE),
        }
        if not has_targets:
            del node_columns["node_labels"], token_columns["token_labels"]
        if "leaf_labels" in columns.names:
            batch |= leaves.pad({"leaf_labels": (like_tokens("leaf_labels", 1), IGNORE)})
        for kind, layout, like in (("leaf", leaves, tokens), ("node", nodes, tags)):
            batch |= _layout(columns, kind, layout, like) if "leaf_layout" in columns.names else {}
        batch |= self.row_labels(columns)
        batch |= nodes.pad(node_columns, item=node_shape[1:])
        return in_leaves.pad(token_columns) | batch

    def _masked(
        self, text: Targets, tree: Targets, types: np.ndarray, in_leaves: Layout, nodes: Layout, bare: np.ndarray
    ) -> tuple[Targets, Targets]:
        """Mask the `bare` rows."""
        # 1. Line up the leaves' tokens and the nodes' tags, and find those that may be masked.
        count = len(text.ids)
        ids = np.concatenate([text.ids, tree.ids[:, TAG]], dtype=np.int64)
        labels = np.concatenate([text.labels, tree.labels[:, TAG]], dtype=np.int64)
        rows = np.concatenate([in_leaves.rows(), nodes.rows()])
        is_tag = np.concatenate([types != 0, np.ones(len(tree.ids), bool)])
        is_text = ~is_tag
        is_text[:count] &= in_leaves.places % in_leaves.shape[2] > 0  # A leaf starts with [CLS].

        at = np.flatnonzero((is_tag | is_text & self.is_ordinary(ids)) & bare[rows])

        # 2. Mask whole words. A tag is one by itself.
        self.mask(
            ids, labels, at[np.argsort(rows[at], kind="stable")], rows, self.vocabulary.words.starts(ids, ~is_text)
        )
        tree = Targets(tree.ids.astype(np.int64), tree.labels.astype(np.int64))
        tree.ids[:, TAG], tree.labels[:, TAG] = ids[count:], labels[count:]
        return Targets(ids[:count], labels[:count]), tree


def _layout(columns: Columns, kind: str, items: Layout, like: Ragged) -> dict[str, np.ndarray]:
    columns.require(f"{kind}_layout", f"{kind}_names")
    signals, names = columns.ragged(f"{kind}_layout", 2), columns.integers(f"{kind}_names", 2)
    for name, column in ((f"{kind}_layout", signals), (f"{kind}_names", names)):
        columns.check_lengths(name, Ragged(column.values, column.lengths[:1]), f"the {kind} ids", like)
    batch = items.pad({f"{kind}_layout": (signals.values.reshape(-1, len(SIGNALS)), 0)}, np.float32, (len(SIGNALS),))
    return batch | items.nested(names.lengths[1]).pad({f"{kind}_names": (names.values, 0)})
