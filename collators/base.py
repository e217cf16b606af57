"""What all collators share: the padding options, kept columns and the way out to tensors."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
import torch
from transformers import BatchEncoding, DataCollatorWithPadding

from collators.columns import Columns, columns_of, per_token_error
from collators.ragged import MASK, Layout, Ragged, longest
from collators.token_columns import mask_key
from loading_scripts.core.arrays import IGNORE
from loading_scripts.core.config import check_choice, name_list, whole_number
from loading_scripts.tokens.tokenizers import Tokenizer, load_tokenizer


@dataclass
class Collator(DataCollatorWithPadding, ABC):
    """Pads rows into a batch, and leaves them as they were.

    Args:
        tokenizer: Gives the pad id and the padding side.
        padding: `True` or `"longest"`, `"max_length"`, or `False` if all rows are equally long.
        max_length: The longest row that is allowed, and the width for `padding="max_length"`.
        pad_to_multiple_of: Rounds the padded width up.
        return_tensors: `"pt"` or `"np"`.
        keep: Columns to pass into the batch as lists, such as `("sentence", "id")`.
    """

    tokenizer: Tokenizer
    _: KW_ONLY
    keep: Sequence[str] = ()
    _has_seen_floats = False

    def __post_init__(self) -> None:
        if self.tokenizer is not None:
            self.tokenizer = load_tokenizer(self.tokenizer)
        check_choice("padding", self.padding, (True, False, "longest", "max_length", "do_not_pad"))
        check_choice("return_tensors", self.return_tensors, ("pt", "np"))
        for name in ("max_length", "pad_to_multiple_of"):
            if getattr(self, name) is not None:
                whole_number(name, getattr(self, name))
        self.keep = tuple(name_list("keep", self.keep))

    @classmethod
    def for_showing(cls, tokenizer: Tokenizer, **options: Any) -> "Collator":
        """One whose batches are only looked at, and reach no model."""
        return cls(tokenizer, return_tensors="np", **options)

    @abstractmethod
    def collate(self, columns: Columns) -> dict[str, Any]:
        """The batch, as NumPy arrays that share no memory with the rows."""

    def __call__(self, features: Sequence[Mapping[str, Any]]) -> Any:
        columns = columns_of(features)
        columns.require(*self.keep)
        batch = self.collate(columns)
        if self.return_tensors == "pt":
            batch = {key: torch.from_numpy(v) if isinstance(v, np.ndarray) else v for key, v in batch.items()}
        for name in self.keep:
            if name not in batch:
                batch[name] = columns.objects(name)
        encoding = BatchEncoding()
        encoding.data = batch  # The constructor would copy it, key by key.
        return encoding

    def token_batch(
        self, ids: Ragged, beside: Mapping[str, tuple[Any, int]] | None = None, name: str = "input_ids"
    ) -> dict[str, Any]:
        """The ids under `name`, their attention mask and the columns `beside` them, padded on the tokenizer's side."""
        return self.layout(name, ids).pad({name: (ids.values, self.pad_id), mask_key(name): MASK, **(beside or {})})

    def layout(self, name: str, ids: Ragged) -> Layout:
        return Layout.of(ids.lengths[0], self.width(name, ids.lengths[0]), left=self.tokenizer.padding_side == "left")

    def row_labels(self, columns: Columns, lengths: np.ndarray | None = None) -> dict[str, np.ndarray]:
        """`labels`, if the rows have a class, a number or a vector each. With `lengths`, one per token is refused."""
        if (name := next((name for name in ("labels", "label") if name in columns.names), None)) is None:
            return {}
        values, nulls = columns.scalars(name)
        is_float = values.dtype.kind == "f"
        as_long_as_rows = values.ndim == 2 and not is_float and np.all(lengths == values.shape[1])
        if as_long_as_rows and not np.isin(values, (0, 1)).all():  # Only 0 and 1 may be a vector of that size.
            raise per_token_error(name)
        if is_float:
            self._has_seen_floats = True
        elif nulls is not None and nulls.all():  # Plain rows that are all null don't tell their type.
            is_float = self._has_seen_floats
        labels = values.astype(np.float32 if is_float else np.int64)
        if nulls is not None:
            labels[nulls] = np.nan if is_float else IGNORE
        return {"labels": labels}

    def width(self, name: str, lengths: np.ndarray) -> int:
        """The padded size of the token axis of column `name`."""
        width = longest(lengths)
        limit = self._limit() if self.padding == "max_length" else self.max_length
        if limit is not None and width > limit:
            raise ValueError(
                f"{name} has a length of {width}, more than max_length={limit}. A collator never cuts a row: "
                "raise its max_length, or load the data with a shorter one."
            )
        if self.padding in (False, "do_not_pad"):
            if (lengths != width).any():
                raise ValueError(
                    f"padding=False needs equal lengths, but those of {name} run from {lengths.min()} to "
                    f"{width}. Pass padding=True."
                )
            return width
        if self.padding == "max_length" and limit is not None:
            width = limit
        multiple = self.pad_to_multiple_of or 1
        return -(-width // multiple) * multiple

    def _limit(self) -> int:
        # A tokenizer without a limit reports 1e30.
        limit = self.max_length or getattr(self.tokenizer, "model_max_length", None)
        if limit is None or limit > 10**9:
            raise ValueError('padding="max_length" needs max_length=, as the tokenizer sets no limit.')
        return limit

    @property
    def pad_id(self) -> int:
        for name in ("pad_token_id", "eos_token_id"):
            if (token_id := getattr(self.tokenizer, name)) is not None:
                return token_id
        raise ValueError("The tokenizer has neither a pad token nor an EOS token. Set its pad_token.")
