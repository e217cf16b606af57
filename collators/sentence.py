"""The collator of the `sentence` format."""

from dataclasses import dataclass
from typing import Any

from collators.base import Collator
from collators.columns import Columns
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

    def collate(self, columns: Columns) -> dict[str, Any]:
        ids = example_ids(columns)
        # Rows that the user tokenized again may bring padding, and a mask for it, of their own.
        beside = token_columns(columns, ids, ("attention_mask", "token_type_ids"))
        if "token_type_ids" in beside:
            beside["token_type_ids"] = beside["token_type_ids"][0], self.tokenizer.pad_token_type_id
        batch = self.token_batch(ids, beside)
        return batch | self.row_labels(columns, ids.lengths[0])
