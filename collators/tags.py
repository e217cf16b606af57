"""The collator of the `tags` format."""

from dataclasses import dataclass
from typing import Any

from collators.base import Collator
from collators.columns import Columns
from collators.token_columns import example_ids, token_columns


@dataclass
class TagCollator(Collator):
    """Pads words' tokens and their tags on the tokenizer's padding side. All are int64 of shape (B, T).

    | key            | padding | holds                                                     |
    |----------------|---------|-----------------------------------------------------------|
    | input_ids      | pad id  |                                                           |
    | attention_mask | 0       | 1 on real tokens                                          |
    | labels         | -100    | a word's tag at its first token, if the rows have `labels` |
    """

    def collate(self, columns: Columns) -> dict[str, Any]:
        ids = example_ids(columns)
        return self.token_batch(ids, token_columns(columns, ids, ("attention_mask", "token_type_ids", "labels")))
