"""Which documents each lane holds, and in which steps it runs."""

from dataclasses import dataclass

import numpy as np


@dataclass
class Lane:
    documents: np.ndarray
    steps: int
    first_step: int = 0


def plan_lanes(
    order: np.ndarray, lengths: np.ndarray, ranks: int, batch_size: int, shard_size: int, seq_length: int
) -> list[list[Lane]]:
    """Each rank's lanes: runs of whole shards of `order`, with about as many tokens in each."""
    count = ranks * batch_size
    shard_ends = np.add.reduceat(lengths[order], np.arange(0, len(order), shard_size)).cumsum()
    weights = np.concatenate([[0], shard_ends]) if seq_length > 0 else np.arange(len(shard_ends) + 1)
    cuts = [0]
    for lane in range(1, count):
        # The cut nearest to an even share of what is left, that leaves a shard for every later lane.
        goal = weights[cuts[-1]] + (weights[-1] - weights[cuts[-1]]) / (count - lane + 1)
        cut = min(int(weights.searchsorted(goal)), len(shard_ends))
        cut -= bool(cut and goal - weights[cut - 1] < weights[cut] - goal)
        cuts.append(min(max(min(cut, len(shard_ends) - count + lane), cuts[-1] + 1), len(shard_ends)))

    lanes = []
    for documents in np.split(order, np.array(cuts[1:], np.int64) * shard_size):
        tokens = int(lengths[documents].sum())
        steps = -(-len(documents) // shard_size) if seq_length < 0 else max(-(-(tokens - 1) // seq_length), tokens > 0)
        lanes.append(Lane(documents, int(steps)))
    if ranks == 1:
        return [lanes]
    lanes.sort(key=lambda lane: -lane.steps)
    return [_cover(lanes[rank::ranks], lanes[0].steps) for rank in range(ranks)]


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
            "Raise batch_size, or lower samples_per_shard."
        )
    return lanes
