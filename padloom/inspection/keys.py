"""Hashes of rows: one that tells duplicates, and one that tells the rows which a hold-out would keep together."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xxhash
from datasets import Dataset

from loading_scripts.core.arrays import IGNORE, flat, lists, runs, starts
from loading_scripts.pipeline.hold_outs import folded_text
from loading_scripts.tokens.tokenizers import Tokenizer
from padloom.fetch.tables import is_flat
from padloom.formats.format import Format


@dataclass
class Keys:
    columns: list[str]
    fold: Callable[[str], bytes] = lambda text: " ".join(text.split()).encode()

    def __call__(self, table: pa.Table) -> np.ndarray:
        rows = zip(*map(self._contents, self._arrays(table)), strict=True)
        return np.fromiter((xxhash.xxh3_64_intdigest(b"\n".join(parts)) for parts in rows), np.uint64, len(table))

    def _arrays(self, table: pa.Table) -> list[pa.Array]:
        return [table[name].combine_chunks() for name in self.columns]

    def _contents(self, column: pa.Array) -> Iterator[bytes]:
        bounds = np.arange(len(column) + 1)
        while hasattr(column, "flatten") and hasattr(column, "value_lengths"):
            bounds = np.concatenate([[0], column.value_lengths().fill_null(0).to_numpy().cumsum()])[bounds]
            column = column.flatten()
        spans = zip(bounds[:-1].tolist(), bounds[1:].tolist(), strict=True)
        if pa.types.is_string(column.type) or pa.types.is_large_string(column.type):
            texts = column.fill_null("").to_pylist()
            return (self.fold(" ".join(texts[start:end])) for start, end in spans)
        if not (pa.types.is_integer(column.type) or pa.types.is_floating(column.type)):
            return (repr(column[start:end].to_pylist()).encode() for start, end in spans)
        numbers = column.to_numpy(zero_copy_only=False).astype(np.float64)
        return (numbers[start:end].tobytes() for start, end in spans)


@dataclass
class SpelledKeys(Keys):
    """For rows that have only ids. With their labels or their prompts' lengths, they end at the first target."""

    tokenizer: Tokenizer = None

    @cached_property
    def _spellings(self) -> dict[int, str]:
        return {}

    def _arrays(self, table: pa.Table) -> list[pa.Array]:
        (ids, lengths), columns = flat(table[self.columns[0]].combine_chunks()), self.columns[1:]
        firsts = starts(lengths)
        if "labels" in columns:
            targets = np.append(np.flatnonzero(pc.list_flatten(table["labels"]).to_numpy() != IGNORE), len(ids))
            lengths = np.minimum(targets[targets.searchsorted(firsts)] - firsts, lengths)
        elif columns:
            lengths = np.minimum(table[columns[0]].to_numpy(), lengths)
        ids = ids[runs(firsts, lengths)] if columns else ids
        distinct = pa.array(ids).dictionary_encode()
        spelled = pa.array(map(self._spelling, distinct.dictionary.to_pylist()), pa.string())
        return [pc.binary_join(lists(spelled.take(distinct.indices), lengths), "")]

    def _spelling(self, token: int) -> str:
        """Decoding whole rows would take longer than their build. A part of a character goes by its number."""
        if token not in self._spellings:
            text = self.tokenizer.decode([token]).removeprefix("##") if 0 <= token < self._size else "\ufffd"
            self._spellings[token] = f"<{token}>" if "\ufffd" in text else text
        return self._spellings[token]

    @cached_property
    def _size(self) -> int:
        return len(self.tokenizer)


def keys_for(splits: Mapping[str, Dataset], format: Format, tokenizer: Tokenizer) -> tuple[Keys, Keys]:
    """For duplicates and for leaks. They go by the text, or else the ids or vectors, or else all shared columns."""
    first, *others = splits.values()
    shared = [name for name in first.column_names if all(name in other.features for other in others)]
    if not shared:
        raise ValueError("The splits have no column in common. Inspect one at a time.")
    fold = format.part("group")(tokenizer) if format.group and tokenizer is not None else folded_text
    if texts := [name for name in format.text if name in shared]:
        return Keys(texts), Keys(texts[:1] if format.name else texts, fold)
    exact = Keys(length.columns if (length := format.length(shared)) else shared)
    ids = exact.columns[0]
    if tokenizer is None or ids not in format.columns("ids") or not is_flat(first, ids):
        return exact, exact
    if format.group is None:
        return exact, exact if exact.columns[1:] else SpelledKeys(exact.columns, folded_text, tokenizer)
    return exact, SpelledKeys([ids, *(name for name in ("labels", "prompt_length") if name in shared)], fold, tokenizer)
