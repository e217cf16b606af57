"""The collator of the `articles` format."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from collators.base import IGNORE
from collators.causal import CausalCollator
from collators.columns import Columns
from collators.ragged import Layout


@dataclass
class ArticleCollator(CausalCollator):
    """Pads rows for a causal language model. B = rows, T = padded length. All are int64 of shape (B, T).

    | key            | padding | plain rows                           | `packed=True`                     |
    |----------------|---------|--------------------------------------|-----------------------------------|
    | input_ids      | pad id  | on the tokenizer's padding side      | padded on the right               |
    | labels         | -100    | unshifted; -100 at the first token   | -100 at each example's start      |
    | attention_mask | 0       | 1 on real tokens                     | absent                            |
    | position_ids   | 0       | only with left padding               | start from 0 in each example      |

    A packed batch also has `use_cache=False`. With a cache or a mask, the examples would attend to each other.
    """

    _: KW_ONLY
    packed: bool = False

    def collate(self, columns: Columns) -> dict[str, Any]:
        columns.require("input_ids")
        ids = columns.integers("input_ids")
        width = self.width("input_ids", ids.lengths[0])
        if not self.packed:
            if "position_ids" in columns.names:
                raise ValueError("These rows are packed: they have position_ids. Pass packed=True to the collator.")
            return self.causal_batch(columns, ids, width, left=self.tokenizer.padding_side == "left")

        if "position_ids" not in columns.names:
            raise ValueError(
                "packed=True needs the position_ids of padloom.pack, which keep the examples apart. Trainer drops "
                "them unless the model's forward() names them (see remove_unused_columns)."
            )
        positions = columns.integers("position_ids", like=("input_ids", ids)).values
        tokens = {
            "input_ids": (ids.values, self.pad_id),
            "position_ids": (positions, 0),
            "labels": (np.where(positions == 0, IGNORE, ids.values), IGNORE),
        }
        return {**Layout.of(ids.lengths[0], width).pad(tokens), "use_cache": False}
