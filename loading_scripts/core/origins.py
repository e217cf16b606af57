"""A column that says which record each row of a table was made from. It is dropped before a row is stored."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from loading_scripts.files.data_files import Place, Shard

COLUMN = "padloom origin"


def with_origins(table: pa.Table, numbers: Sequence[int] | np.ndarray, unit: str = "line") -> pa.Table:
    values = np.arange(numbers.start, numbers.stop) if isinstance(numbers, range) else numbers
    return table.append_column(pa.field(COLUMN, pa.int64(), metadata={"unit": unit}), pa.array(values, pa.int64()))


def without_origins(table: pa.Table) -> pa.Table:
    return table.drop_columns(COLUMN) if COLUMN in table.column_names else table


def origin(table: pa.Table, index: int, shard: Shard) -> str:
    """The file and line of a row."""
    if COLUMN not in table.column_names:
        return shard.file.name
    return str(Place(shard, table[COLUMN][index].as_py(), table.field(COLUMN).metadata[b"unit"].decode()))
