"""How a row of `padloom.Lanes` tells the collator where it belongs."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np


class Beat(NamedTuple):
    """One batch of the lanes."""

    number: int
    batch_size: int
    width: int | None


class LaneIds(np.ndarray):
    """A row's `input_ids`, with its place. Trainer would drop a column of its own that said so."""

    lane: int = -1
    beat: Beat | None = None


def beat_of(rows: Sequence[Any]) -> Beat | None:
    """The beat of a batch's `input_ids`, or `None` if they come from no lanes."""
    places = [(ids.beat, ids.lane) if type(ids) is LaneIds else (None, -1) for ids in rows]
    beat = next((beat for beat, _ in places if beat), None)
    if beat and places != [(beat, lane) for lane in range(beat.batch_size)]:
        raise ValueError(
            f"The lanes are out of step: this batch has {len(rows)} rows from the lanes "
            f"{[lane for _, lane in places][:32]}, but Lanes has batch_size={beat.batch_size}. Give the loader or "
            "Trainer (per device, for training and evaluation) that batch size, and don't reorder the rows."
        )
    return beat
