"""The collator of the `seq2seq` format."""

from dataclasses import KW_ONLY, dataclass, field
from typing import Any

import torch

from collators.base import Collator
from collators.columns import Columns
from collators.token_columns import example_ids, token_columns
from loading_scripts.core.arrays import IGNORE


@dataclass
class Seq2SeqCollator(Collator):
    """Gives the batches of `DataCollatorForSeq2Seq`. B = rows, S and T = padded input and target. All are int64.

    | key               | shape  | padding | there if               |
    |-------------------|--------|---------|------------------------|
    | input_ids         | (B, S) | pad id  |                        |
    | attention_mask    | (B, S) | 0       |                        |
    | labels            | (B, T) | -100    | the rows have them     |
    | decoder_input_ids | (B, T) | pad id  | `model` is given too   |

    Args:
        model: Makes `decoder_input_ids` from the labels, which label smoothing needs.
    """

    _: KW_ONLY
    model: Any = field(default=None, repr=False, compare=False)

    def collate(self, columns: Columns) -> dict[str, Any]:
        ids = example_ids(columns)
        batch = self.token_batch(ids, token_columns(columns, ids, ("attention_mask",)))
        if "labels" not in columns.names:
            return batch
        labels = columns.integers("labels")
        batch |= self.layout("labels", labels).pad({"labels": (labels.values, IGNORE)})
        if prepare := getattr(self.model, "prepare_decoder_input_ids_from_labels", None):
            batch["decoder_input_ids"] = prepare(labels=torch.from_numpy(batch["labels"])).numpy()
        return batch
