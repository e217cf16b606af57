"""The collator of the `qa` format."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from collators.columns import Columns
from collators.sentence import SentenceCollator
from loading_scripts.core.arrays import IGNORE


@dataclass
class QACollator(SentenceCollator):
    """Pads windows on the tokenizer's padding side. B = rows, T = padded length. All are int64.

    | key                            | shape  | padding | there if                  |
    |--------------------------------|--------|---------|---------------------------|
    | input_ids                      | (B, T) | pad id  |                           |
    | attention_mask                 | (B, T) | 0       |                           |
    | token_type_ids                 | (B, T) | 0       | the rows have them        |
    | start_positions, end_positions | (B,)   |         | the rows have answers     |

    The positions count any padding on the left.
    """

    def collate(self, columns: Columns) -> dict[str, Any]:
        batch = super().collate(columns)
        before = batch["attention_mask"].argmax(1) if self.tokenizer.padding_side == "left" else 0
        for name in ("start_positions", "end_positions") if "start_positions" in columns.names else ():
            positions = columns.scalars(name)[0].astype(np.int64)
            if (is_unknown := positions == IGNORE).all():
                break
            if is_unknown.any():  # A model would take them for the first token.
                raise ValueError("Some of these rows were loaded without answers. Keep them in a separate dataset.")
            batch[name] = positions + before
        return batch
