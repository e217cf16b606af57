"""What the collators for causal language models share."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from collators.base import Collator
from collators.columns import Columns
from collators.ragged import MASK, Layout, Ragged
from collators.token_columns import causal_labels, refuse_packed, token_columns
from loading_scripts.core.arrays import starts


@dataclass
class CausalCollator(Collator):
    def causal_batch(
        self, columns: Columns, ids: Ragged, width: int, *, left: bool, beside: tuple[str, ...] = ()
    ) -> dict[str, Any]:
        """`input_ids`, `attention_mask`, unshifted `labels` and the columns `beside` them.

        Rows that have labels keep them. A row's first real token is no target, as nothing predicts it. Padding is
        told by length, so an EOS stays a target where it also pads. Left padding adds `position_ids`.
        """
        refuse_packed(columns)
        tokens: dict[str, Any] = {"input_ids": (ids.values, self.pad_id), "attention_mask": MASK}
        tokens |= token_columns(columns, ids, ("attention_mask", *beside))
        lengths = ids.lengths[0]
        unpredicted = starts(lengths[lengths > 0])
        if "attention_mask" in columns.names:
            hidden = np.asarray(tokens["attention_mask"][0]) == 0
            unpredicted = np.append(unpredicted, np.flatnonzero(hidden | np.roll(hidden, 1)))
        tokens["labels"] = causal_labels(columns, ids, unpredicted)
        batch = Layout.of(lengths, width, left=left).pad(tokens)
        if left:
            batch["position_ids"] = np.maximum(batch["attention_mask"].cumsum(axis=1) - 1, 0)
        return batch
