"""Counts and shares of one split."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from datasets import ClassLabel, Dataset

from collators import CausalCollator
from loading_scripts.core.counts import LENGTHS
from loading_scripts.core.provenance import Provenance
from loading_scripts.tokens.tokenizers import Tokenizer
from padloom.batching.prefixes import Prefixes
from padloom.fetch.tables import is_flat, lengths_of, tables_of
from padloom.formats.format import Format
from padloom.formats.provenance import label_names_of

BINS, PREFIX_BATCHES = 12, 64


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
    empty_classes: list[str]
    """Those that the dataset names, but that this split has no row of."""
    length_unit: str | None
    lengths: list[Bin]
    """Those before any cut, if the split is as it was loaded."""
    median_length: float | None
    cut_or_left_out: dict[str, int] | None
    """It is `None` where padloom does not know."""
    unknown_share: float | None
    padding_share: float | None
    """Of the token axis in shuffled batches, padded as the format's collator does by default."""
    prefix_share: float | None
    """Of the real tokens in such batches, those that repeat the start of another row. It is for causal models' rows."""


def figures_of(split: Dataset, name: str, format: Format, batch_size: int, tokenizer: Tokenizer) -> SplitFigures:
    length, report = format.length(split.column_names), Provenance.of(split).report
    ids, label_columns = (format.columns(role, split.features) for role in ("ids", "labels"))
    unknown_id = tokenizer.unk_token_id if tokenizer is not None and ids else None
    measured = length.columns if length else []
    length_parts, tokens, unknown = [], 0, 0
    for table in tables_of(split.select_columns(list({*measured, *ids}))) if measured or ids else ():
        length_parts += [np.stack([lengths_of(table[column]) for column in measured], 1)] if measured else []
        for values in (pc.list_flatten(table[column], recursive=True).to_numpy() for column in ids):
            tokens, unknown = tokens + len(values), unknown + int((values == unknown_id).sum())
    sides = np.concatenate(length_parts) if length else None
    lengths = None if sides is None else sides.max(1)

    padding = None
    if sides is not None and format.can_collate(split.features):
        shuffled = np.random.default_rng(0).permutation(sides).astype(np.int64)
        firsts = np.arange(0, len(sides), batch_size)
        places = int(np.maximum.reduceat(shuffled, firsts).sum(1) @ np.diff(firsts, append=len(sides)))
        places *= (width := format.item_width(report.options if report else {}))
        if width > 1 or all(is_flat(split, column) for column in ids):  # No one knows how other nested ids are padded.
            padding = 1 - (tokens if ids else int(sides.sum())) / places if places else 0.0

    loaded = report.splits.get(name) if report else None
    cut = loaded.cut_lengths if loaded and loaded.counts.get("rows") == len(split) else {}
    labels, values, unlabelled, empty = dict[str, int](), list[Bin](), 0, list[str]()
    for column in label_columns:
        stored = pa.chunked_array(
            [part for table in tables_of(split.select_columns(column)) for part in table[0].chunks]
        )
        classes, bins = _label_counts(stored, split.features[column], report.label_names if report else None)
        labels |= {f"{column}: {name}" if label_columns[1:] else name: count for name, count in classes.items()}
        empty += [name for name in label_names_of(split, [column]) if name not in classes] if classes else []
        values, unlabelled = values + bins, max(unlabelled, stored.null_count)
    return SplitFigures(
        len(split),
        labels,
        values,
        unlabelled,
        empty,
        length_unit=length.unit if length else None,
        lengths=[] if lengths is None else _length_bins(lengths, cut),
        median_length=None if lengths is None else float(np.median(lengths)),
        cut_or_left_out=loaded.losses if loaded else None,
        unknown_share=unknown / tokens if unknown_id is not None and tokens else None,
        padding_share=padding,
        prefix_share=None if padding is None else _prefix_share(split, format, batch_size),
    )


def _prefix_share(split: Dataset, format: Format, batch_size: int) -> float | None:
    if not issubclass(format.part("collator"), CausalCollator) or Provenance.of(split).packed:
        return None
    chosen = np.random.default_rng(0).permutation(len(split))[: batch_size * PREFIX_BATCHES]
    rows, repeated, tokens = split.select_columns(format.columns("ids")).with_format("arrow"), 0, 0
    for start in range(0, len(chosen), batch_size):
        ids = pa.chunked_array(
            [part for side in rows[chosen[start : start + batch_size]].columns for part in side.chunks]
        )
        prefixes = Prefixes.of(pc.list_flatten(ids).to_numpy(), lengths_of(ids))
        repeated, tokens = repeated + int(prefixes.shared.sum()), tokens + int(prefixes.lengths.sum())
    return repeated / max(tokens, 1)


def _label_counts(
    labels: pa.ChunkedArray, feature: object, places: list[str] | None
) -> tuple[dict[str, int], list[Bin]]:
    values = pc.list_flatten(labels, recursive=True) if hasattr(feature, "feature") else labels
    if pa.types.is_nested(values.type):
        return {}, []
    feature = getattr(feature, "feature", feature)
    if places and pa.types.is_integer(values.type):  # Tags, with -100 for the tokens that have none.
        values, feature = values.filter(pc.greater_equal(values, 0)), ClassLabel(names=places)
    elif places and len(values) == len(places) * (len(labels) - labels.null_count) and np.isin(values, (0, 1)).all():
        numbers = np.count_nonzero(values.to_numpy().reshape(-1, len(places)), axis=0).tolist()
        return dict((+Counter(dict(zip(places, numbers, strict=True)))).most_common()), []
    if pa.types.is_floating(values.type):
        counts, edges = np.histogram(values.filter(pc.is_finite(values)).to_numpy().astype(float), BINS)
        return {}, list(map(Bin, edges[:-1].tolist(), edges[1:].tolist(), counts.tolist()))
    names = dict(enumerate(feature.names)) if isinstance(feature, ClassLabel) else {}
    found = pc.value_counts(values.drop_null()).to_pylist()
    return dict(Counter({names.get(c["values"], str(c["values"])): c["counts"] for c in found}).most_common()), []


def _length_bins(lengths: np.ndarray, cut: dict[str, int]) -> list[Bin]:
    """Bins that end at the usual choices for `max_length`, or even ones for a narrow range of lengths."""
    if cut:  # Those rows are the longest.
        before = np.repeat(list(map(int, cut)), list(cut.values()))
        lengths = np.append(np.sort(lengths)[: max(len(lengths) - len(before), 0)], before)
    low, high = int(lengths.min()), int(lengths.max())
    if cut or high > max(4 * low, 32):
        ends = LENGTHS[LENGTHS.searchsorted(low) : LENGTHS.searchsorted(high) + 1]
    else:
        width = (high - low) // BINS + 1
        ends = np.minimum(np.arange(low - 1 + width, high + width, width), high)
    counts = np.bincount(ends.searchsorted(lengths)).tolist()
    return list(map(Bin, [min(low, int(ends[0])), *(ends[:-1] + 1).tolist()], ends.tolist(), counts))
