"""The collator of the `sentence` format."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from collators.base import IGNORE, Collator
from collators.columns import Columns
from collators.ragged import MASK, Layout


@dataclass
class SentenceCollator(Collator):
    """Pads texts on the tokenizer's padding side. B = rows, T = padded length.

    | key            | shape  | dtype            | padding or null | there if               |
    |----------------|--------|------------------|-----------------|------------------------|
    | input_ids      | (B, T) | int64            | pad id          |                        |
    | attention_mask | (B, T) | int64            | 0               |                        |
    | token_type_ids | (B, T) | int64            | 0               | the rows have them     |
    | labels         | (B,)   | int64 or float32 | -100 or NaN     | the rows have a label  |
    """

    def collate(self, columns: Columns) -> dict[str, Any]:
        columns.require("input_ids")
        ids = columns.integers("input_ids")
        width = self.width("input_ids", ids.lengths[0])
        tokens: dict[str, Any] = {"input_ids": (ids.values, self.pad_id), "attention_mask": MASK}
        # Rows that the user tokenized again may bring padding, and a mask for it, of their own.
        for name, fill in (("attention_mask", 0), ("token_type_ids", self.tokenizer.pad_token_type_id)):
            if name in columns.names:
                tokens[name] = columns.integers(name, like=("input_ids", ids)).values, fill
        batch = Layout.of(ids.lengths[0], width, left=self.tokenizer.padding_side == "left").pad(tokens)
        for name in ("labels", "label_ids", "label"):
            if name in columns.names:
                return batch | {"labels": _labels(*columns.scalars(name))}
        return batch


def _labels(values: np.ndarray, nulls: np.ndarray | None) -> np.ndarray:
    is_float = values.dtype.kind == "f"
    labels = values.astype(np.float32 if is_float else np.int64)
    if nulls is not None:
        labels[nulls] = np.nan if is_float else IGNORE
    return labels
