"""Lays out a batch's real tokens for the body's calls, in the way that a small cost model finds cheapest."""

from collections.abc import Callable, Iterator, Sequence
from typing import Literal, NamedTuple

import numpy as np

from loading_scripts.core.arrays import runs, starts
from padloom.batching.bins import evenly
from padloom.unpadding.batch import Batch

WORTHWHILE = 0.95
"""A plan must cost less than this share of the padded batch, since moving the tokens is not free."""


class Costs(NamedTuple):
    """In units of the work that the layers do for one token, attention aside."""

    attention_width: float
    """The width of a row at which attention doubles a token's cost."""
    call: float

    def of(self, rows: np.ndarray | int, width: np.ndarray | int) -> np.ndarray | float:
        return self.call + rows * width * (1 + width / self.attention_width)


class Call(NamedTuple):
    """One call of the body. All arrays are (rows, width)."""

    places: np.ndarray
    """Where in the batch each token comes from."""
    offsets: np.ndarray | None = None
    """For packed rows, how far into its sequence each token lies."""
    ends: np.ndarray | None = None
    """For trees, the column after each token's last descendant."""


class Plan(NamedTuple):
    calls: list[Call]
    slots: np.ndarray
    """For each real place of the batch, the index of its token among those of all calls."""
    way: Literal["packed", "grouped", "tree"]


def cheapest(batch: Batch, costs: Costs, widest_packed: int, most_groups: int) -> Plan | None:
    """The best plan within the two limits, either of which may be 0, or `None` if the padded batch is as good."""
    lengths = batch.lengths
    limit = WORTHWHILE * costs.of(*batch.real.shape)
    if costs.call + (lengths * (1 + lengths / costs.attention_width)).sum() >= limit:
        return None
    groups, rows = None, None
    if most_groups:
        candidate = _length_groups(lengths, costs) if most_groups > 1 else [np.arange(len(lengths))]
        if (cost := sum(costs.of(len(group), lengths[group].max()) for group in candidate)) < limit:
            groups, limit = candidate, cost
    for packing in _packings(lengths) if lengths.max() <= widest_packed else ():
        filled = np.bincount(packing, lengths)
        if filled.max() <= widest_packed and (cost := costs.of(len(filled), int(filled.max()))) < limit:
            rows, limit = packing, cost
    if rows is not None:
        return packed(batch, rows)
    return None if groups is None else grouped(batch, groups)


def causal_cost(batch: Batch, plan: Plan | None, costs: Costs) -> float:
    """For a causal model. A call of whole rows without padding needs no mask, and then skips half of the attention."""
    calls = plan.calls if plan else [Call(np.arange(batch.real.size).reshape(batch.real.shape))]
    unmasked = costs._replace(attention_width=2 * costs.attention_width)
    kinds = (unmasked if call.offsets is None and batch.real.flat[call.places].all() else costs for call in calls)
    total = sum(float(kind.of(*call.places.shape)) for kind, call in zip(kinds, calls, strict=True))
    return total if plan else WORTHWHILE * total


def packed(batch: Batch, rows: np.ndarray) -> Plan:
    """Put sequence i in row `rows[i]`. The room left in a row is filled with sequences of one token."""
    order = np.argsort(rows, kind="stable")
    lengths, filled = batch.lengths[order], np.bincount(rows, batch.lengths).astype(np.int64)
    width = filled.max()
    taken, given = runs(batch.firsts[order], lengths), runs(np.arange(len(filled)) * width, filled)
    places, offsets = taken[starts(filled)].repeat(width), np.zeros(len(filled) * width, np.int64)
    places[given], offsets[given] = taken, runs(np.zeros_like(lengths), lengths)
    slots = np.zeros(batch.real.size, np.int64)
    slots[taken] = given
    return Plan([Call(places.reshape(-1, width), offsets.reshape(-1, width))], slots, "packed")


def grouped(batch: Batch, groups: Sequence[np.ndarray]) -> Plan:
    """A call for each group of rows, without the columns in which all of them have padding."""
    places, calls = np.arange(batch.real.size).reshape(batch.real.shape), []
    for group in groups:
        width = batch.lengths[group].max()
        calls.append(Call(places[group, -width:] if batch.situation.left else places[group, :width]))
    taken = np.concatenate([call.places.ravel() for call in calls])
    slots = np.zeros(batch.real.size, np.int64)
    slots[taken] = np.arange(len(taken))
    return Plan(calls, slots, "grouped")


def _packings(lengths: np.ndarray) -> Iterator[np.ndarray]:
    """The row of each sequence, for a few numbers of rows. Fewer rows are wider, but fill more evenly."""
    narrowest = lengths.sum() / lengths.max()
    counts = {max(int(narrowest * share), 1) for share in (1, 0.85, 0.7, 0.5, 0)} | {int(np.ceil(narrowest))}
    return (evenly(lengths, count) for count in sorted(counts))


def _length_groups(lengths: np.ndarray, costs: Costs) -> list[np.ndarray]:
    """The cheapest division of the rows, sorted by length, into runs."""
    widths, counts = np.unique(lengths, return_counts=True)
    before = np.append(0, counts.cumsum())
    cuts = cheapest_cuts(len(widths), lambda end: costs.of(before[end] - before[:end], widths[end - 1]))
    return np.split(np.argsort(lengths, kind="stable"), before[cuts])


def cheapest_cuts(count: int, costs_up_to: Callable[[int], np.ndarray | float]) -> list[int]:
    """Where to cut `count` items into runs. `costs_up_to(end)` prices the run from each earlier item up to `end`."""
    best, start_of = np.zeros(count + 1), [0]
    for end in range(1, count + 1):
        totals = best[:end] + costs_up_to(end)
        start_of.append(int(totals.argmin()))
        best[end] = totals[start_of[end]]
    cuts = [count]
    while start_of[cuts[-1]]:
        cuts.append(start_of[cuts[-1]])
    return cuts[:0:-1]
