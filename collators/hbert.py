"""The collator of the `hbert` format."""

from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from typing import Any

import numpy as np

from collators.base import IGNORE, Collator
from collators.columns import Columns
from collators.masking import Vocabulary, fresh_draws, mask_words, seeded_draws
from collators.ragged import MASK, Layout, longest, pad, starts
from loading_scripts.core.config import whole_number

TAG = 1
"""The place of the tag in a node."""
COLUMNS = (
    "token_input_ids",
    "inputs_type_idx",
    "token_labels",
    "node_input_ids",
    "node_labels",
    "waiting_mask",
    "token_layer_index",
    "node_layer_index",
    "seq_num",
    "node_num",
    "position",
)


@dataclass
class HBertCollator(Collator):
    """Pads layered pages on the right, and masks the rows that carry no labels.

    B = rows, T = most leaves, N = most nodes, L = most layers, W = widest layer,
    S = padded leaf length (256), K = node length (10). All are int64.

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

    Args:
        mlm: Whether rows without labels get fresh whole-word masks. Stored masks always stay.
        mlm_probability: The share of words and tags to mask.
        seed: Makes a row's mask follow from this and the row alone, for repeatable evaluation.
        max_node_len: K for a batch that has no node to tell it.
    """

    padding: bool | str = "max_length"
    max_length: int | None = 256
    _: KW_ONLY
    mlm: bool = True
    mlm_probability: float = 0.15
    seed: int | None = None
    max_node_len: int = 10

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 0 <= self.mlm_probability <= 1:
            raise ValueError(f"mlm_probability must be from 0 to 1, not {self.mlm_probability}.")
        if self.seed is not None:
            whole_number("seed", self.seed, minimum=0)

    def collate(self, columns: Columns) -> dict[str, Any]:
        columns.require(*COLUMNS)
        tokens, tags = columns.integers("token_input_ids", 2), columns.integers("node_input_ids", 2)
        leaves = Layout(tokens.lengths, None, self.width("token_input_ids", tokens.lengths[1]))
        nodes = Layout(tags.lengths, None, longest(tags.lengths[1]) or self.max_node_len)

        flat = {"token_input_ids": tokens.values, "node_input_ids": tags.values}
        for name in ("inputs_type_idx", "token_labels"):
            flat[name] = columns.integers(name, 2, like=("token_input_ids", tokens)).values
        for name in ("node_labels", "waiting_mask"):
            flat[name] = columns.integers(name, 2, like=("node_input_ids", tags)).values
        if self.mlm:
            flat |= self._masked(flat, leaves, nodes)

        pad_id = self.pad_id
        leaf_fills = {"token_input_ids": pad_id, "inputs_type_idx": 0, "token_labels": IGNORE}
        node_fills = {"node_input_ids": pad_id, "node_labels": IGNORE, "waiting_mask": 0}
        return {
            **leaves.pad({name: (flat[name], fill) for name, fill in leaf_fills.items()} | {"attention_mask": MASK}),
            **nodes.pad({name: (flat[name], fill) for name, fill in node_fills.items()}),
            "token_layer_index": pad(columns.integers("token_layer_index", like=("token_input_ids", tokens)), 0),
            "node_layer_index": pad(columns.integers("node_layer_index", like=("node_input_ids", tags)), 0),
            "seq_num": pad(columns.integers("seq_num"), 0),
            "node_num": pad(columns.integers("node_num"), 0),
            "position": pad(columns.integers("position", 2), 0),
        }

    def _masked(self, flat: dict[str, np.ndarray], leaves: Layout, nodes: Layout) -> dict[str, np.ndarray]:
        """New ids and labels, with a mask in each row that has none."""
        bare = ~(_has_target(flat["token_labels"], leaves) | _has_target(flat["node_labels"], nodes))
        if not bare.any():
            return {}

        # 1. Line up leaf tokens and node places, and find those that may be masked.
        vocabulary = self._vocabulary
        ids = np.concatenate([flat["token_input_ids"], flat["node_input_ids"]], dtype=np.int64)
        labels = np.concatenate([flat["token_labels"], flat["node_labels"]], dtype=np.int64)
        rows = np.concatenate([_row_of_each_value(leaves), _row_of_each_value(nodes)])
        if ids.max(initial=0) >= vocabulary.size:
            raise ValueError(
                f"The rows hold the id {ids.max()}, but the tokenizer has only {vocabulary.size} ids. "
                "Give the collator the tokenizer that made them, with any added tags."
            )
        count = len(leaves.places)
        is_tag = np.zeros(len(ids), bool)
        is_tag[:count] = flat["inputs_type_idx"] != 0
        is_tag[count + starts(nodes.lengths[1]) + TAG] = True
        is_text = ~is_tag & ~vocabulary.special[ids]
        is_text[count:] = False
        is_text[starts(leaves.lengths[1])[leaves.lengths[1] > 0]] = False  # A leaf's [CLS].

        # 2. A word is a tag, or a run of text tokens that continue the first.
        goes_on = is_text & np.roll(is_text, 1) & vocabulary.continues[ids]
        at = np.flatnonzero((is_tag | is_text) & bare[rows])
        at = at[np.argsort(rows[at], kind="stable")]

        # 3. Draw and mask.
        if self.seed is None:
            draws = fresh_draws(len(at))
        else:
            draws = seeded_draws(self.seed, ids[at], np.bincount(rows[at], minlength=1).tolist())
        ids[at], labels[at] = mask_words(ids[at], rows[at], ~goes_on[at], draws, self.mlm_probability, vocabulary)
        return {
            "token_input_ids": ids[:count],
            "token_labels": labels[:count],
            "node_input_ids": ids[count:],
            "node_labels": labels[count:],
        }

    @cached_property
    def _vocabulary(self) -> Vocabulary:
        return Vocabulary(self.tokenizer)


def _row_of_each_value(layout: Layout) -> np.ndarray:
    return layout.places // (layout.shape[1] * layout.shape[2] or 1)


def _has_target(labels: np.ndarray, layout: Layout) -> np.ndarray:
    row_bounds = np.arange(layout.shape[0] + 1) * (layout.shape[1] * layout.shape[2])
    before = (labels != IGNORE).nonzero()[0].searchsorted(layout.places.searchsorted(row_bounds))
    return before[1:] > before[:-1]
