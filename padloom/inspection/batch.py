"""One batch, as the model gets it."""

from functools import partial
from typing import Any

import numpy as np
from datasets import Dataset

from loading_scripts.tokens.tokenizers import Tokenizer
from padloom.formats.format import Format
from padloom.formats.provenance import label_names_of, options_of
from padloom.formats.showing import Line, Segment, sides, text

MOST_ROWS, MOST_LINES = 8, 40
"""No further row is begun after either."""


def decoded_batch(
    split: Dataset, format: Format, batch_size: int, tokenizer: Tokenizer
) -> tuple[dict[str, list[int]], list[Line]]:
    """The shapes of the split's first batch, and its first rows. Where there is no batch, a note says why."""
    if format.collator is None:
        return _note(f"No collator is registered for {format.name}.")
    if not format.can_collate(split.features) or (format.ids and tokenizer is None):
        return _note("Give a tokenizer to see a batch." if format.name else "A batch needs input_ids and a tokenizer.")
    rows = split.select(range(min(batch_size, len(split)))).to_list()
    try:
        batch = format.part("collator").for_showing(
            tokenizer, **format.collator_options(options_of(split), repeatable=True)
        )(rows)
    except ValueError as error:
        return _note(f"These rows give no batch. {error}")
    arrays: dict[str, Any] = {key: value for key, value in batch.items() if isinstance(value, np.ndarray)}
    lines, show, ids = list[Line](), format.part("show"), format.columns("ids")
    show = partial(sides, ids) if show is text and ids != ["input_ids"] else show
    for number in range(min(len(rows), MOST_ROWS)):
        # The sides of a pair are rows of their own.
        row = {key: own[number :: len(rows)] if len(own) > len(rows) else own[number] for key, own in arrays.items()}
        head = Segment(f"row {number}:", "note")
        shown = list(show(row, tokenizer, label_names_of(split)))
        first = shown.pop(0).pieces if shown and not shown[0].depth else []
        lines += [Line(0, [head, *first]), *shown]
        if len(lines) >= MOST_LINES:
            break
    return {key: list(value.shape) for key, value in arrays.items()}, lines


def _note(why: str) -> tuple[dict[str, list[int]], list[Line]]:
    return {}, [Line(0, [Segment(why, "note")])]
