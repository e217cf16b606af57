"""The collator of the `sentence` format."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from collators.base import IGNORE, Collator
from collators.columns import Columns, per_token_error
from collators.token_columns import example_ids, token_columns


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

    _has_seen_floats = False

    def collate(self, columns: Columns) -> dict[str, Any]:
        ids = example_ids(columns)
        # Rows that the user tokenized again may bring padding, and a mask for it, of their own.
        beside = token_columns(columns, ids, ("attention_mask", "token_type_ids"))
        if "token_type_ids" in beside:
            beside["token_type_ids"] = beside["token_type_ids"][0], self.tokenizer.pad_token_type_id
        batch = self.token_batch(ids, beside)
        for name in ("labels", "label"):
            if name in columns.names:
                return batch | {"labels": self._labels(name, *columns.scalars(name), ids.lengths[0])}
        return batch

    def _labels(self, name: str, values: np.ndarray, nulls: np.ndarray | None, lengths: np.ndarray) -> np.ndarray:
        is_float = values.dtype.kind == "f"
        as_long_as_rows = values.ndim == 2 and not is_float and (lengths == values.shape[1]).all()
        if as_long_as_rows and not np.isin(values, (0, 1)).all():  # Only 0 and 1 may be a vector of that size.
            raise per_token_error(name)
        if is_float:
            self._has_seen_floats = True
        elif nulls is not None and nulls.all():  # Plain rows that are all null don't tell their type.
            is_float = self._has_seen_floats
        labels = values.astype(np.float32 if is_float else np.int64)
        if nulls is not None:
            labels[nulls] = np.nan if is_float else IGNORE
        return labels
