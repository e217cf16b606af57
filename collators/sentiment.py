"""The collators of the `sentiment` format."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from collators.base import Collator
from collators.causal import causal_batch
from collators.columns import Columns, DictColumns
from collators.lane_rows import beat_of
from collators.sentence import SentenceCollator


@dataclass
class SentimentCollator(SentenceCollator):
    """The batch of `SentenceCollator`. Labels from `non_binary_cols` are float32 of shape (B, columns).

    Args:
        return_length: Adds `length`, (B,) int64: each row's real tokens.
    """

    _: KW_ONLY
    return_length: bool = False

    def collate(self, columns: Columns) -> dict[str, Any]:
        batch = super().collate(columns)
        return batch | {"length": batch["attention_mask"].sum(axis=1)} if self.return_length else batch


@dataclass
class LeftToRightCollator(Collator):
    """Pads the rows of `padloom.Lanes` on the right. B = lanes, T = `seq_length + 1`. All are int64.

    | key            | shape  | padding | holds                                              |
    |----------------|--------|---------|----------------------------------------------------|
    | input_ids      | (B, T) | pad id  | a row starts with the last token of the one before |
    | attention_mask | (B, T) | 0       |                                                    |
    | labels         | (B, T) | -100    | the ids, unshifted; -100 at place 0                |
    | reset_mask     | (B, T) | 0       | 1 where the state starts afresh, if the model asks |
    """

    def collate(self, columns: Columns) -> dict[str, Any]:
        columns.require("input_ids")
        beat = beat_of(columns.objects("input_ids")) if isinstance(columns, DictColumns) else None
        ids = columns.integers("input_ids")
        lengths = np.array([beat.width]) if beat and beat.width else ids.lengths[0]
        return causal_batch(
            columns, ids, self.width("input_ids", lengths), self.pad_id, left=False, beside=("reset_mask",)
        )
