"""Counts and shares of one split."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from datasets import ClassLabel, Dataset

from loading_scripts.core.report import Report
from loading_scripts.text.tokenizers import Tokenizer
from padloom.lengths import UNITS, length_column, row_lengths, tables_of

BINS = 12


@dataclass
class Bin:
    low: float
    high: float
    count: int


@dataclass
class SplitFigures:
    rows: int
    labels: dict[str, int]
    """Rows in each class or topic that has any, the largest first."""
    label_values: list[Bin]
    """A histogram of float labels."""
    unlabelled: int
    length_unit: str
    lengths: list[Bin]
    median_length: float
    cut_or_left_out: dict[str, int]
    unknown_share: float | None
    padding_share: float | None
    """Of the token axis in shuffled batches, padded as the format's collator does by default."""


def figures_of(split: Dataset, name: str, batch_size: int, tokenizer: Tokenizer, report: Report | None) -> SplitFigures:
    column = length_column(split.column_names)
    has_ids = column in ("input_ids", "token_input_ids")
    unknown_id = tokenizer.unk_token_id if tokenizer is not None and has_ids else None
    label = next((key for key in ("label", "topic") if key in split.features), None)
    label_parts: list[pa.Array] = []
    length_parts, tokens, unknown = [], 0, 0
    for table in tables_of(split.select_columns([column, label] if label else column)):
        length_parts.append(row_lengths(table))
        label_parts += table[label].chunks if label else []
        if has_ids:
            ids = pc.list_flatten(table[column], recursive=True).to_numpy()
            tokens, unknown = tokens + len(ids), unknown + int((ids == unknown_id).sum())
    lengths = np.concatenate(length_parts)

    padding = None
    if has_ids or column == "encoder_input_ids":
        shuffled = np.random.default_rng(0).permutation(lengths).astype(np.int64)
        firsts = np.arange(0, len(lengths), batch_size)
        places = int(np.maximum.reduceat(shuffled, firsts) @ np.diff(firsts, append=len(lengths)))
        if column == "token_input_ids":
            places *= report.options["max_seq_len"] if report else 256
        padding = 1 - (tokens if has_ids else int(lengths.sum())) / places if places else 0.0

    labels = pa.chunked_array(label_parts) if label else None
    return SplitFigures(
        len(split),
        *_label_counts(labels, split.features.get(label)),
        unlabelled=labels.null_count if labels else 0,
        length_unit=UNITS[column],
        lengths=_whole_bins(lengths),
        median_length=float(np.median(lengths)),
        cut_or_left_out=report.splits[name].losses if report and name in report.splits else {},
        unknown_share=unknown / tokens if unknown_id is not None and tokens else None,
        padding_share=padding,
    )


def _label_counts(labels: pa.ChunkedArray | None, feature: object) -> tuple[dict[str, int], list[Bin]]:
    if labels is None:
        return {}, []
    values = pc.list_flatten(labels) if pa.types.is_list(labels.type) else labels
    if pa.types.is_floating(values.type):
        counts, edges = np.histogram(values.filter(pc.is_finite(values)).to_numpy().astype(float), BINS)
        return {}, list(map(Bin, edges[:-1].tolist(), edges[1:].tolist(), counts.tolist()))
    names = dict(enumerate(feature.names)) if isinstance(feature, ClassLabel) else {}
    found = pc.value_counts(values.drop_null()).to_pylist()
    return dict(Counter({names.get(c["values"], str(c["values"])): c["counts"] for c in found}).most_common()), []


def _whole_bins(lengths: np.ndarray) -> list[Bin]:
    low, high = int(lengths.min()), int(lengths.max())
    width = (high - low) // BINS + 1
    counts = np.bincount((lengths - low) // width).tolist()
    return [Bin(low + n * width, min(low + (n + 1) * width - 1, high), count) for n, count in enumerate(counts)]
