"""Which documents each lane holds, and in which steps it runs."""

from dataclasses import dataclass

import numpy as np

from padloom.batching.bins import evenly

EVEN_ENOUGH = 0.995


@dataclass
class Lane:
    documents: np.ndarray
    steps: int
    first_step: int = 0


def plan_lanes(
    order: np.ndarray,
    lengths: np.ndarray,
    ranks: int,
    batch_size: int,
    group_size: int,
    seq_length: int,
    keep_order: bool,
) -> list[list[Lane]]:
    """Each rank's lanes, with about as many tokens in each or, if a row is a whole shard, as many documents."""
    lanes = []
    weights = lengths[order] if seq_length > 0 else np.ones(len(order), np.int64)
    for indices in _divided(weights, ranks * batch_size, keep_order):
        documents = order[indices]
        tokens = int(lengths[documents].sum())
        steps = -(-len(documents) // group_size) if seq_length < 0 else max(-(-(tokens - 1) // seq_length), tokens > 0)
        lanes.append(Lane(documents, int(steps)))
    if ranks == 1:
        return [lanes]
    lanes.sort(key=lambda lane: -lane.steps)
    return [_cover(lanes[rank::ranks], lanes[0].steps) for rank in range(ranks)]


def _divided(weights: np.ndarray, count: int, keep_order: bool) -> list[np.ndarray]:
    """The indices of `count` parts of about equal weight. They are runs, unless some items are too heavy for that."""
    before, cuts = np.append(0, weights.cumsum()), [0]
    for part in range(1, count):
        # The cut nearest to an even share of what is left, that leaves an item for every later part.
        goal = before[cuts[-1]] + (before[-1] - before[cuts[-1]]) / (count - part + 1)
        cut = min(int(before.searchsorted(goal)), len(weights))
        cut -= bool(cut and goal - before[cut - 1] < before[cut] - goal)
        cuts.append(min(max(min(cut, len(weights) - count + part), cuts[-1] + 1), len(weights)))
    if keep_order or before[-1] >= EVEN_ENOUGH * count * np.diff(before[[*cuts, -1]]).max():
        return np.split(np.arange(len(weights)), cuts[1:])
    parts = evenly(weights, count)
    return np.split(np.argsort(parts, kind="stable"), np.bincount(parts, minlength=count).cumsum()[:-1])


def _cover(lanes: list[Lane], steps: int) -> list[Lane]:
    """All ranks take as many steps. Where a rank's lanes would all end sooner, some of them start later."""
    covered = 0
    for lane in lanes:
        if covered < steps:
            lane.first_step = min(covered, steps - lane.steps)
            covered = lane.first_step + lane.steps
    if covered < steps:
        raise ValueError(
            "The lanes are too uneven: one process would get batches of only padding. "
            "Raise batch_size, or divide the longest documents."
        )
    return lanes
