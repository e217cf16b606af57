"""Puts items of known sizes into bins."""

from bisect import bisect_left, insort
from collections import defaultdict
from heapq import heapreplace

import numpy as np


def evenly(sizes: np.ndarray, count: int) -> np.ndarray:
    """The bin of each item, among `count` bins that end up about equally full: the largest goes to the emptiest."""
    order, loads, chosen = np.argsort(-sizes, kind="stable"), [(0, index) for index in range(count)], []
    for size in sizes[order].tolist():
        load, index = loads[0]
        heapreplace(loads, (load + size, index))
        chosen.append(index)
    bins = np.empty(len(sizes), np.int64)
    bins[order] = chosen
    return bins


def best_fit(lengths: list[int], capacity: int) -> list[int]:
    """The row of each example: the fullest one that it fits, or a new one."""
    rooms: list[int] = []
    rows_with: dict[int, list[int]] = defaultdict(list)
    chosen, row_count = [], 0
    for length in lengths:
        if (index := bisect_left(rooms, length)) == len(rooms):
            room, row = capacity, row_count
            row_count += 1
        else:
            room = rooms[index]
            row = rows_with[room].pop()
            if not rows_with[room]:
                del rooms[index]
        chosen.append(row)
        if not rows_with[room - length]:
            insort(rooms, room - length)
        rows_with[room - length].append(row)
    return chosen
