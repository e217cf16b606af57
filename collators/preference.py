"""The collator of the `preference` format."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from collators.base import Collator
from collators.columns import Columns
from collators.ragged import MASK, Layout

FOR_TRL = ("margin", "ref_chosen_logps", "ref_rejected_logps")


@dataclass
class PreferenceCollator(Collator):
    """Gives TRL's batches: the chosen sides of B pairs, and then the rejected ones, padded on the right to T.

    | key             | shape   | dtype | padding | holds                  |
    |-----------------|---------|-------|---------|------------------------|
    | input_ids       | (2B, T) | int64 | pad id  |                        |
    | attention_mask  | (2B, T) | int64 | 0       | 1 on real tokens       |
    | completion_mask | (2B, T) | int64 | 0       | 1 on those of answers  |

    A column `margin`, `ref_chosen_logps` or `ref_rejected_logps` is passed on as float32 of shape (B,).

    Args:
        completion_mask: A reward model takes none, so pass `False` for one.
    """

    _: KW_ONLY
    completion_mask: bool = True

    def collate(self, columns: Columns) -> dict[str, Any]:
        columns.require("chosen_ids", "rejected_ids", *["prompt_length"] * self.completion_mask)
        sides = [columns.integers(name) for name in ("chosen_ids", "rejected_ids")]
        ids, lengths = np.concatenate([side.values for side in sides]), np.concatenate([s.lengths[0] for s in sides])
        layout = Layout.of(lengths, self.width("chosen_ids or rejected_ids", lengths))
        batch = layout.pad({"input_ids": (ids, self.pad_id), "attention_mask": MASK})
        if self.completion_mask:
            prompts = np.tile(columns.scalars("prompt_length")[0], 2)
            batch["completion_mask"] = batch["attention_mask"] * (np.arange(layout.shape[1]) >= prompts[:, None])
        return batch | {name: columns.scalars(name)[0].astype(np.float32) for name in FOR_TRL if name in columns.names}
