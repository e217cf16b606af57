"""What the collators for causal language models share."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from collators.base import IGNORE, Collator
from collators.columns import Columns
from collators.ragged import MASK, Layout, Ragged
from loading_scripts.core.arrays import starts


@dataclass
class CausalCollator(Collator):
    def causal_batch(
        self, columns: Columns, ids: Ragged, width: int, *, left: bool, beside: tuple[str, ...] = ()
    ) -> dict[str, Any]:
        """`input_ids`, `attention_mask`, unshifted `labels` and the columns `beside` them.

        A row's first real token is no target, as nothing predicts it. Padding is told by length, so an EOS
        stays a target where it also pads. Left padding adds `position_ids`.
        """
        tokens: dict[str, Any] = {"input_ids": (ids.values, self.pad_id), "attention_mask": MASK}
        for name in ("attention_mask", *beside):
            if name in columns.names:
                tokens[name] = columns.integers(name, like=("input_ids", ids)).values, 0
        lengths = ids.lengths[0]
        labels = ids.values.astype(np.int64)
        labels[starts(lengths[lengths > 0])] = IGNORE
        if "attention_mask" in columns.names:
            hidden = tokens["attention_mask"][0] == 0
            labels[hidden | np.roll(hidden, 1)] = IGNORE
        batch = Layout.of(lengths, width, left=left).pad(tokens | {"labels": (labels, IGNORE)})
        if left:
            batch["position_ids"] = np.maximum(batch["attention_mask"].cumsum(axis=1) - 1, 0)
        return batch
