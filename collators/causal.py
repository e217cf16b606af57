"""The collator for causal language models."""

from dataclasses import KW_ONLY, InitVar, dataclass
from typing import Any

import numpy as np

from collators.base import Collator
from collators.columns import Columns
from collators.ragged import MASK, Layout, Ragged
from collators.token_columns import causal_labels, refuse_packed, token_columns
from loading_scripts.core.arrays import starts
from padloom.probing.private_api import uses_flash
from padloom.probing.separation import causal_fault, flash_bounds


@dataclass
class CausalCollator(Collator):
    """Pads rows for a causal language model. B = rows, T = padded length. All are int64 of shape (B, T).

    | key            | padding | plain rows                           | `packed=True`                     |
    |----------------|---------|--------------------------------------|-----------------------------------|
    | input_ids      | pad id  | on the tokenizer's padding side      | padded on the right               |
    | labels         | -100    | unshifted; -100 at the first token   | -100 at each example's start      |
    | attention_mask | 0       | 1 on real tokens                     | absent                            |
    | position_ids   | 0       | only with left padding               | start from 0 in each example      |

    Rows that have `labels` of their own keep them. A packed batch also has `use_cache=False`: with a cache or a mask,
    the examples would attend to each other. For FlashAttention it has `cu_seq_lens_q/k` and `max_length_q/k` too.

    Args:
        packed: Whether the rows come from `padloom.pack`.
        model: With `packed=True`, the model to be trained. A trial proves that it keeps the examples of a row apart.
            The collator keeps no reference to it.
    """

    _: KW_ONLY
    packed: bool = False
    model: InitVar[Any] = None

    def __post_init__(self, model: Any) -> None:
        super().__post_init__()
        self._for_flash = uses_flash(model)
        if self.packed and model is None:
            raise ValueError(
                "Packed rows need model=, since many models let the examples of a row see each other. "
                "Pass the model that you will train, so that padloom can test it for that."
            )
        if self.packed and (fault := causal_fault(model, self._keeping_apart)):
            raise ValueError(
                f"Packed rows are not safe with this {type(model).__name__}: {fault}. Train it on the unpacked rows"
                + (", or move it to its GPU first." if self._for_flash else ".")
            )

    @classmethod
    def for_showing(cls, tokenizer: Any, packed: bool = False, **options: Any) -> "CausalCollator":
        collator = cls(tokenizer, return_tensors="np", **options)
        collator.packed = packed  # There is no model to try.
        return collator

    def collate(self, columns: Columns) -> dict[str, Any]:
        columns.require("input_ids")
        ids = columns.integers("input_ids")
        width = self.width("input_ids", ids.lengths[0])
        if not self.packed:
            return causal_batch(columns, ids, width, self.pad_id, left=self.tokenizer.padding_side == "left")

        if "position_ids" not in columns.names:
            raise ValueError(
                "packed=True needs the position_ids of padloom.pack, which keep the examples apart. Trainer drops "
                "them unless the model's forward() names them (see remove_unused_columns)."
            )
        tokens = {"input_ids": (ids.values, self.pad_id)} | token_columns(columns, ids, ["position_ids"])
        tokens["labels"] = causal_labels(columns, ids, tokens["position_ids"][0] == 0)
        batch = Layout.of(ids.lengths[0], width).pad(tokens)
        return batch | self._keeping_apart(batch["position_ids"])

    def _keeping_apart(self, positions: np.ndarray) -> dict[str, Any]:
        return {"use_cache": False} | (flash_bounds(positions) if self._for_flash else {})


@dataclass
class ArticleCollator(CausalCollator):
    """The collator of `articles`. Its batches are those of `CausalCollator`."""


def causal_batch(
    columns: Columns, ids: Ragged, width: int, pad_id: int, *, left: bool, beside: tuple[str, ...] = ()
) -> dict[str, Any]:
    """`input_ids`, `attention_mask`, unshifted `labels` and the columns `beside` them.

    Rows that have labels keep them. A row's first real token is no target, as nothing predicts it. Padding is
    told by length, so an EOS stays a target where it also pads. Left padding adds `position_ids`.
    """
    refuse_packed(columns)
    tokens: dict[str, Any] = {"input_ids": (ids.values, pad_id), "attention_mask": MASK}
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
