"""The NumPy and torch formats turn a column of classes with a null into floats. This turns it back."""

from typing import Any

import numpy as np
from datasets import ClassLabel, Features

from loading_scripts.core.arrays import IGNORE

TENSOR_FORMATS = ("numpy", "torch")


def class_columns(features: Features | None) -> list[str]:
    return [name for name, feature in (features or {}).items() if isinstance(feature, ClassLabel)]


def with_whole_classes(formatted: dict[str, Any], names: list[str]) -> dict[str, Any]:
    """A row or a batch, with int64 in the named columns and -100 for their nulls."""
    return formatted | {name: whole_classes(formatted[name]) for name in names if name in formatted}


def whole_classes(values: Any) -> Any:
    if isinstance(values, np.ndarray | np.floating) and values.dtype.kind == "f":
        return np.nan_to_num(values, nan=IGNORE).astype(np.int64)
    if hasattr(values, "nan_to_num") and values.is_floating_point():  # A tensor. Loading does not import torch.
        return values.nan_to_num(IGNORE).long()
    return values
