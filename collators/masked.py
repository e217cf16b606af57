"""The collator for masked language models."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from collators.columns import Columns
from collators.masking import MaskingCollator
from collators.token_columns import example_ids, token_columns
from loading_scripts.core.arrays import IGNORE, starts


@dataclass
class MaskedCollator(MaskingCollator):
    """Masks whole words afresh, and pads on the tokenizer's padding side. All are int64 of shape (B, T).

    | key            | padding | holds                                       |
    |----------------|---------|---------------------------------------------|
    | input_ids      | pad id  | the ids, with the chosen words masked       |
    | attention_mask | 0       | 1 on real tokens                            |
    | labels         | -100    | the ids of the chosen words, and else -100  |

    Args:
        mlm: Whether rows without `labels` get fresh masks. Stored ones always stay.
        mlm_probability: The share of words to mask.
        seed: Makes a row's mask follow from this and the row alone, for repeatable evaluation.
    """

    def collate(self, columns: Columns) -> dict[str, Any]:
        ids = example_ids(columns)
        beside = token_columns(columns, ids, ("attention_mask", "token_type_ids", "labels"))
        if self.mlm and "labels" not in beside:
            values, (lengths,) = ids.values.astype(np.int64), ids.lengths
            labels, rows = np.full(len(values), IGNORE), np.arange(len(lengths)).repeat(lengths)
            is_text = self.is_ordinary(values)
            word_starts = self.vocabulary.words.starts(values, ~is_text)
            word_starts[starts(lengths[lengths > 0])] = True
            self.mask(values, labels, np.flatnonzero(is_text), rows, word_starts)
            ids, beside = ids._replace(values=values), beside | {"labels": (labels, IGNORE)}
        return self.token_batch(ids, beside)
