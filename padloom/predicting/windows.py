"""Joins the rows of a record again."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from datasets import Dataset

from padloom.fetch.tables import row_lengths, tables_of
from padloom.formats.format import Format


def record_starts(rows: pa.Table, *, may_be_apart: bool = False) -> np.ndarray:
    """The first of each record's rows, which must follow each other. If they `may_be_apart`, each run counts as one."""
    parts = rows["part"].to_numpy()
    follows = (parts[1:] == parts[:-1] + 1) & np.asarray(pc.equal(rows["source"][1:], rows["source"][:-1]))
    firsts = np.flatnonzero(np.append(True, ~follows))
    if parts[firsts].any() and not may_be_apart:
        raise ValueError(
            "The windows of a record are not adjacent, or some are missing. Predict on the split as it was loaded."
        )
    return firsts


def record_means(
    outputs: np.ndarray, rows: Dataset, format: Format, *, may_be_apart: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """Each record's first row, and the mean of its rows' outputs, weighted by their lengths."""
    if not {format.source, "part"} <= set(rows.features or ()) or not (length := format.length(rows.features)):
        return np.arange(len(outputs)), outputs
    firsts = record_starts(stored(rows, "source", "part"), may_be_apart=may_be_apart)
    lengths = [row_lengths(table, length.columns) for table in tables_of(rows.select_columns(length.columns))]
    weights = np.concatenate(lengths).astype(np.float32).reshape(-1, *[1] * (outputs.ndim - 1))
    return firsts, np.add.reduceat(outputs * weights, firsts) / np.add.reduceat(weights, firsts)


def stored(rows: Dataset, *columns: str) -> pa.Table:
    return pa.concat_tables(tables_of(rows.select_columns(list(columns))))


def windows_of(rows: pa.Table, column: str, firsts: np.ndarray) -> Iterator[tuple[str, range, list[np.ndarray]]]:
    """For each record: its whole text from the windows in `column`, its rows, and the offsets of each row."""
    texts, parts, offsets = rows[column], rows["part"].to_numpy(), rows["offsets"].combine_chunks()
    places = np.split(
        offsets.flatten().flatten().to_numpy().reshape(-1, 2), offsets.value_lengths().to_numpy().cumsum()
    )
    for first, stop in pairwise([*firsts.tolist(), len(rows)]):
        whole = ""
        for row in range(first, stop):
            start = places[row][(places[row][:, 1] > 0).argmax(), 0] if parts[row] else 0
            whole = whole[:start].ljust(start) + texts[row].as_py()
        yield whole, range(first, stop), places[first:stop]
