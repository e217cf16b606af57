"""Lays out a batch as its prefix tree, in which rows that begin alike share those tokens.

A tree lies in one row, depth first, and a mask lets each token see its ancestors. That mask costs the square of the
row's width, so branches that share little go to separate rows or calls, each with its own copy of the trunk.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from loading_scripts.core.arrays import runs
from padloom.batching.bins import evenly
from padloom.batching.prefixes import Prefixes, Tree
from padloom.unpadding.batch import Batch
from padloom.unpadding.plan import Call, Costs, Plan, cheapest_cuts

NOTABLE = 0.03
"""The share of the real tokens that a tree must save, to be worth a search."""


def prefixes_of(batch: Batch, positions: np.ndarray) -> Prefixes:
    """Tokens are the same if their ids, types and positions are."""
    values = batch.ids[batch.real].astype(np.int64)
    if batch.token_types is not None:
        values |= batch.token_types[batch.real].astype(np.int64) << 32
    return Prefixes.of(values, batch.lengths, positions.ravel()[batch.firsts])


def cheapest(batch: Batch, prefixes: Prefixes, costs: Costs, limit: float, widest: int, one_call: bool) -> Plan | None:
    """The best plan of trees that are no wider than `widest`, if it costs less than `limit`."""
    if prefixes.shared.sum() < NOTABLE * prefixes.lengths.sum():
        return None
    best = None
    for calls in _candidates(prefixes, costs, widest, one_call):
        widths = [max(map(prefixes.size, trees)) for trees in calls]
        cost = sum(costs.of(len(trees), width) for trees, width in zip(calls, widths, strict=True))
        if max(widths) <= widest and cost < limit:
            best, limit = calls, float(cost)
    return None if best is None else planted(batch, prefixes, best)


def planted(batch: Batch, prefixes: Prefixes, calls: Sequence[Sequence[Tree]]) -> Plan:
    """A row for each tree of each call. The room left in a row is filled with trees of one token."""
    slots, made, before = np.zeros(batch.real.size, np.int64), [], 0
    for trees in calls:
        width = max(map(prefixes.size, trees))
        places, ends = np.empty((len(trees), width), np.int64), np.tile(np.arange(1, width + 1), (len(trees), 1))
        for row, tree in enumerate(trees):
            firsts, lengths, shared = (
                batch.firsts[prefixes.order[tree]],
                prefixes.lengths[tree],
                prefixes.shared_in(tree),
            )
            taken, path, done = runs(firsts + shared, lengths - shared), np.zeros(0, np.int64), 0
            places[row], places[row, : len(taken)] = firsts[0], taken
            for first, length, common in zip(firsts.tolist(), lengths.tolist(), shared.tolist(), strict=True):
                path = np.append(path[:common], np.arange(done, done := done + length - common))
                ends[row, path], slots[first : first + length] = done, before + row * width + path
        made.append(Call(places, ends=ends))
        before += places.size
    return Plan(made, slots, "tree")


def _candidates(prefixes: Prefixes, costs: Costs, widest: int, one_call: bool) -> Iterator[list[list[Tree]]]:
    """A call for each tree, or one call with a few rows that the natural branches are dealt out to."""
    if not one_call:
        yield [[tree] for tree in _branches(prefixes, costs, widest)]
    branches = _branches(prefixes, costs._replace(call=0), widest)
    sizes = np.array(list(map(prefixes.size, branches))) - prefixes.shared[1:].min()
    for count in np.unique(np.geomspace(1, len(branches), 8).round().astype(int)).tolist():
        rows = evenly(sizes + 1, count).repeat(list(map(len, branches)))
        yield [[np.flatnonzero(rows == row) for row in range(count)]]


def _branches(prefixes: Prefixes, costs: Costs, widest: int) -> list[Tree]:
    """The cheapest division of the sorted rows into runs, each of which is a tree by itself."""
    new_before = np.append(0, (prefixes.lengths - prefixes.shared).cumsum())

    def costs_up_to(end: int) -> np.ndarray:
        widths = new_before[end] - new_before[:end] + prefixes.shared[:end]
        return np.where(widths <= widest, costs.of(1, widths), np.inf)

    count = len(prefixes.order)
    return np.split(np.arange(count), cheapest_cuts(count, costs_up_to))
