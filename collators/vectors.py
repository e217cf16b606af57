"""The collator of the `vectors` format."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from collators.base import Collator
from collators.columns import Columns
from collators.ragged import MASK, Layout, Ragged
from loading_scripts.core.arrays import IGNORE
from loading_scripts.tokens.tokenizers import Tokenizer


@dataclass
class VectorCollator(Collator):
    """Pads sequences of vectors on the right. B = rows, S and T = input and output steps, D and E = their widths.

    | key                    | shape         | dtype   | padding         | holds                          |
    |------------------------|---------------|---------|-----------------|--------------------------------|
    | encoder_input_ids      | (B, S, D)     | float32 | `padding_value` | the input                      |
    | encoder_attention_mask | (B, S)        | int64   | 0               |                                |
    | decoder_input_ids      | (B, T - 1, E) | float32 | `padding_value` | `y[:-1]`                       |
    | decoder_attention_mask | (B, T - 1)    | int64   | 0               |                                |
    | decoder_outputs        | (B, T, E)     | float32 | `padding_value` | the output vectors `y`         |
    | labels                 | (B, T, E)     | float32 | `padding_value` | `y`, for regression            |
    | labels                 | (B, T)        | int64   | -100            | the classes, if there are any  |

    The model puts its own start vector before `decoder_input_ids`. Rows without outputs give the first two keys.

    Args:
        padding_value: What vectors are padded with.
        return_loss: `True` or `False` goes into the batch under that key.
    """

    tokenizer: Tokenizer = None
    _: KW_ONLY
    padding_value: float = -100
    return_loss: bool | None = None

    def collate(self, columns: Columns) -> dict[str, Any]:
        columns.require("encoder_input_ids")
        inputs, input_mask, _ = self._pad("encoder_input_ids", columns.ragged("encoder_input_ids", 2))
        if "labels" not in columns.names and "decoder_input_ids" not in columns.names:
            return {"encoder_input_ids": inputs, "encoder_attention_mask": input_mask}
        columns.require("labels")
        target = "decoder_input_ids" if "decoder_input_ids" in columns.names else "labels"
        try:
            outputs = columns.ragged(target, 2)
        except ValueError:
            columns.require("decoder_input_ids")  # The labels are classes, so the vectors were there.
            raise
        y, mask, steps = self._pad(target, outputs)
        if target == "labels":
            labels = y.copy()
        else:
            classes = columns.integers("labels", like=(target, outputs))
            labels = steps.pad({"labels": (classes.values, IGNORE)})["labels"]

        shifted = y[:, :-1].copy()
        shifted[mask[:, :-1] > mask[:, 1:]] = self.padding_value  # Each row's own last step.
        batch = {
            "encoder_input_ids": inputs,
            "encoder_attention_mask": input_mask,
            "decoder_input_ids": shifted,
            "decoder_attention_mask": mask[:, 1:].copy(),
            "decoder_outputs": y,
            "labels": labels,
        }
        return batch if self.return_loss is None else {**batch, "return_loss": self.return_loss}

    def _pad(self, name: str, vectors: Ragged) -> tuple[np.ndarray, np.ndarray, Layout]:
        lengths, widths = vectors.lengths
        if not lengths.all() or (widths != widths[0]).any():
            raise ValueError(f"{name} must have at least one vector in every row, all equally wide.")
        layout = Layout.of(lengths, self.width(name, lengths))
        values = vectors.values.reshape(len(widths), -1)
        padded = layout.pad({name: (values, self.padding_value)}, np.float32, values.shape[1:])
        return padded[name], layout.pad({name: MASK})[name], layout
