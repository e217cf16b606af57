"""Packs whole examples into full rows."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from datasets import Dataset, Features, Sequence, Value
from datasets.fingerprint import Hasher

from loading_scripts.core.arrays import flat, lists, runs, starts
from loading_scripts.core.config import whole_number
from loading_scripts.core.provenance import Provenance, traced
from padloom import private_api
from padloom.batching.bins import best_fit
from padloom.fetch.dataset import with_fast_fetch

WINDOW_TOKENS = 1 << 22
WINDOW_ROWS = 1 << 14
"""Examples are packed a window at a time, which holds at most so many tokens and examples."""


def pack(dataset: Any, max_length: int) -> Any:
    """Fill rows of up to `max_length` tokens with whole examples, best fit, for a packed `CausalCollator`.

    `dataset` is a dataset, a stream, or a dict of either, with `input_ids`. The result has those, `position_ids`,
    which start from 0 in each example, and any `labels` for the tokens. No token is lost: a longer example is an error.
    """
    if isinstance(dataset, dict):
        return type(dataset)({name: pack(split, max_length) for name, split in dataset.items()})
    max_length = whole_number("max_length", max_length)
    names = dataset.column_names or list(next(iter(dataset), ["input_ids"]))
    if "input_ids" not in names or "position_ids" in names:
        raise ValueError("pack needs rows with input_ids that are not packed yet. Load them with tokenizer=.")
    carried = ["input_ids", "labels"] if has_token_labels(dataset) else ["input_ids"]
    options, longest = {}, max_length
    if isinstance(dataset, Dataset):
        if dataset.format["type"] == "custom":
            raise ValueError("pack reads the stored ids, and would skip this dataset's transform. Use map instead.")
        code = [Path(__file__).with_name(name).read_bytes() for name in ("packing.py", "bins.py")]
        options["new_fingerprint"] = Hasher.hash([private_api.fingerprint(dataset), max_length, code])
        options["desc"] = "Packing"
        if WINDOW_TOKENS // max_length < WINDOW_ROWS // 4:  # Short examples would get needlessly small windows.
            longest = max(
                (pc.max(pc.list_value_length(ids)).as_py() or 1 for ids in dataset.data["input_ids"].chunks), default=1
            )
    packed = (
        dataset.select_columns([name for name in (*carried, "attention_mask") if name in names])
        .with_format("arrow")
        .map(
            _pack_window,
            batched=True,
            batch_size=min(max(WINDOW_TOKENS // longest, 1), WINDOW_ROWS),
            fn_kwargs={"max_length": max_length},
            features=Features({name: Sequence(Value("int32")) for name in (*carried, "position_ids")}),
            **options,
        )
    )
    return traced(with_fast_fetch(packed.with_format(None)), replace(Provenance.of(dataset), packed=True))


def has_token_labels(dataset: Any) -> bool:
    """Whether `labels` holds lists, and not a class for each row."""
    if dataset.features is None:
        return any(np.ndim(row.get("labels")) > 0 for row in dataset.take(1))
    return hasattr(dataset.features.get("labels"), "feature")


def _pack_window(table: pa.Table, max_length: int) -> pa.Table:
    carried = {
        name: flat(table[name].combine_chunks()) for name in ("input_ids", "labels") if name in table.schema.names
    }
    lengths = carried["input_ids"][1]
    for name, (values, own_lengths) in carried.items():
        if values.dtype.kind == "f" or not np.array_equal(own_lengths, lengths):
            raise ValueError(f"{name} must hold an integer for each token of input_ids, with no null.")
    if "attention_mask" in table.column_names and not flat(table["attention_mask"].combine_chunks())[0].all():
        raise ValueError("These rows are padded already, so pack would fill rows with padding. Tokenize without it.")
    if (longest := lengths.max(initial=0)) > max_length:
        raise ValueError(
            f"An example has {longest} tokens, more than max_length={max_length}, and pack never cuts one. "
            "Raise max_length, or load the data with a shorter one. The corpus format divides documents into rows."
        )
    by_length = np.argsort(-lengths, kind="stable")[: np.count_nonzero(lengths)]
    rows = np.array(best_fit(lengths[by_length].tolist(), max_length), np.int64)
    order = by_length[np.argsort(rows, kind="stable")]
    row_lengths = np.bincount(rows, lengths[by_length]).astype(np.int64)
    sizes = lengths[order]
    positions = runs(np.zeros_like(sizes), sizes)
    places = positions + starts(lengths)[order].repeat(sizes)
    columns = {name: values[places] for name, (values, _) in carried.items()} | {"position_ids": positions}
    return pa.table({name: lists(column.astype(np.int32), row_lengths) for name, column in columns.items()})
