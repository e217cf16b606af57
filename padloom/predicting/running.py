"""Runs a model on rows in batches of similar length, and gives its outputs in the order of the rows."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import torch
from accelerate.utils import gather_object, send_to_device

from loading_scripts.core.arrays import IGNORE
from padloom.fetch.dataset import with_fast_fetch
from padloom.fetch.tables import row_lengths, tables_of
from padloom.predicting.answers import Answers

MOST_ROWS, ON_A_GPU = 256, 16
"""The latter is how many times the tokens of a CPU's batch a GPU gets."""


def answered(
    answers: Answers,
    model: Any,
    collator: Any,
    *,
    rows: Any = None,
    batch_size: int | None = None,
    share: tuple[int, int] = (0, 1),
    progress: Callable[[int], object] = int,
) -> pa.Table:
    """`rows` stand in for the answers' inputs. `share` is this process's rank among those that do the work together."""
    rows, collator = with_fast_fetch(answers.inputs if rows is None else rows), answers.collator(collator)
    device = next((weight.device for weight in model.parameters()), torch.device("cpu"))
    lengths = np.ones(len(rows), int)
    if length := answers.format.length(rows.column_names):
        stored = rows.with_format(None).select_columns(length.columns)
        lengths = np.concatenate([row_lengths(table, length.columns) for table in tables_of(stored)])
    batches = list(by_length(lengths, answers.TOKENS, device, batch_size or MOST_ROWS, answers.LEAST_FILL))
    parts, was_training, (rank, ranks) = [], model.training, share
    try:
        with torch.no_grad():
            model.eval()
            # A sharded model needs all processes in each call, so each takes as many batches.
            for indices in (
                batches[at % len(batches)] for at in range(rank, len(batches) + -len(batches) % ranks, ranks)
            ):
                batch = send_to_device(dict(collator(rows.__getitems__(indices.tolist()))), device)
                parts.append((indices, answers.run(model, batch).numpy(force=True)))
                progress(len(indices))
    finally:
        model.train(was_training)
    parts = gather_object(parts) if ranks > 1 else parts
    shape = np.max([part.shape for _, part in parts], axis=0)[1:]
    outputs = np.full((len(rows), *shape), IGNORE, parts[0][1].dtype)
    for indices, part in parts:
        outputs[(indices, *map(slice, part.shape[1:]))] = part
    return answers.table(outputs)


def by_length(
    lengths: np.ndarray,
    tokens: int,
    device: torch.device,
    most_rows: int = MOST_ROWS,
    least_fill: float = Answers.LEAST_FILL,
) -> Iterator[np.ndarray]:
    """The longest come first, so that a lack of memory shows at once. A row must fill `least_fill` of the width."""
    order, start = np.argsort(-lengths, kind="stable"), 0
    tokens *= 1 if device.type == "cpu" else ON_A_GPU
    while start < len(order):
        width = max(int(lengths[order[start]]), 1)
        batch = order[start : start + min(max(tokens // width, 1), most_rows)]
        batch = batch[(lengths[batch] + 4 >= least_fill * width) | (np.arange(len(batch)) * width < 128)]
        yield batch
        start += len(batch)
