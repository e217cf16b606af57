"""A split without labels stores a `label` of nulls, as all splits must share their columns, and is loaded without it.

So `Trainer.predict` computes no loss on it.
"""

from typing import Any

import pyarrow as pa
from datasets import Dataset, Features


def as_loaded(split: Any, *, is_unlabelled: bool = False) -> Any:
    """A cached split shows whether it has only nulls. A stream must be told."""
    if "label" not in (split.column_names or ()):
        return split
    if isinstance(split, Dataset):
        return split.remove_columns("label") if 0 < len(split.data) == split.data["label"].null_count else split
    return split.select_columns([name for name in split.features if name != "label"]) if is_unlabelled else split


def as_stored(rows: Any, features: Features) -> Any:
    """A cached split or an Arrow table, with the columns of the splits that have labels."""
    if features.keys() - set(rows.column_names) != {"label"}:
        return rows
    nulls = pa.nulls(len(rows), features.arrow_schema.field("label").type)
    if isinstance(rows, pa.Table):
        return rows.append_column("label", nulls)
    rows = rows.add_column("label", nulls, feature=features["label"])
    return rows.select_columns(list(dict.fromkeys([*features, *rows.features])))
