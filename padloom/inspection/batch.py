"""One batch, decoded into lines of tokens that are marked by their role."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import numpy as np
from datasets import Dataset

from collators import ArticleCollator, HBertCollator
from collators.base import IGNORE
from loading_scripts.pages.rows import FIRST_SLOT
from loading_scripts.text.tokenizers import Tokenizer
from padloom.pairing import collator_for, collator_plan

MOST_ROWS = 8
MOST_PAGES = 2
MOST_TOKENS = 64


@dataclass
class Piece:
    text: str
    role: str
    """`"input"`, `"target"`, `"masked"` (a target that the model doesn't see), `"padding"` or `"note"`."""


@dataclass
class Line:
    depth: int
    pieces: list[Piece]


def decoded_batch(split: Dataset, batch_size: int, tokenizer: Tokenizer) -> tuple[dict[str, list[int]], list[Line]]:
    """The shapes of the split's first batch, and its first rows. Without ids or a tokenizer, there is only a note."""
    plan = collator_plan(split.features, None)
    if plan is None or (tokenizer is None and plan[0] != "VectorCollator"):
        return {}, [Line(0, [Piece("Give a tokenizer to see a batch.", "note")])]
    if plan[1].get("packed"):  # No model sees this batch, so there is none to try.
        collator = ArticleCollator(tokenizer)
        collator.packed = True
    else:
        collator = collator_for(split, tokenizer, repeatable=True)
    collator.return_tensors = "np"
    if isinstance(collator, HBertCollator) and tokenizer.mask_token_id is None:
        collator.mlm = False
    batch = collator(split.select(range(min(batch_size, len(split)))).to_list())
    arrays = {key: value for key, value in batch.items() if isinstance(value, np.ndarray)}
    lines = []
    for number in range(min(batch_size, len(split), MOST_PAGES if "position" in arrays else MOST_ROWS)):
        row, head = {key: value[number] for key, value in arrays.items()}, Piece(f"row {number}:", "note")
        if "position" in row:
            lines += [Line(0, [head]), *_tree(row, tokenizer)]
        elif "encoder_input_ids" in row:
            lines.append(Line(0, [head, *_vectors(row)]))
        else:
            lines.append(Line(0, [head, *_text(row, tokenizer, split.features.get("label"))]))
    return {key: list(value.shape) for key, value in arrays.items()}, lines


def _text(row: dict[str, Any], tokenizer: Tokenizer, feature: Any) -> list[Piece]:
    ids, labels = row["input_ids"], row.get("labels")
    per_token = feature is None and labels is not None
    counting = row.get("position_ids", ids) > 0  # A packed row has no mask, and its padding has position 0.
    real = row.get("attention_mask", np.maximum.accumulate(counting[::-1])[::-1])
    pieces = _tokens(ids, row["labels"] if per_token else np.full(len(ids), IGNORE), real, tokenizer)
    if labels is None or per_token:
        return pieces
    named = hasattr(feature, "names") and labels != IGNORE
    return [*pieces, Piece("label", "note"), Piece(feature.names[labels] if named else str(labels), "target")]


def _tokens(ids: np.ndarray, labels: np.ndarray, real: np.ndarray, tokenizer: Tokenizer) -> list[Piece]:
    roles = np.select([real == 0, labels == IGNORE, labels == ids], ["padding", "input", "target"], "masked")
    pieces, left = [], MOST_TOKENS
    for role, run in groupby(range(len(ids)), roles.tolist().__getitem__):
        places = list(run)
        if role == "padding":
            pieces.append(Piece(f"{len(places)} of padding", role))
        elif left > 0:
            text = tokenizer.decode((labels if role == "masked" else ids)[places[:left]].tolist())
            pieces.append(Piece(text, role))
            if (left := left - len(places)) <= 0 and (more := int(np.count_nonzero(real)) - MOST_TOKENS):
                pieces.append(Piece(f"and {more} more tokens", "note"))
    return pieces


def _vectors(row: dict[str, Any]) -> list[Piece]:
    def shown(values: np.ndarray, steps: int, role: str) -> list[Piece]:
        text = " ".join(np.array2string(values[:steps], precision=2, threshold=12, edgeitems=2).split())
        padding = [Piece(f"{len(values) - steps} of padding", "padding")] if steps < len(values) else []
        return [Piece(text, role), *padding]

    steps, target_steps = int(row["encoder_attention_mask"].sum()), int(row["decoder_attention_mask"].sum()) + 1
    return [*shown(row["encoder_input_ids"], steps, "input"), *shown(row["labels"], target_steps, "target")]


def _tree(row: dict[str, Any], tokenizer: Tokenizer) -> Iterator[Line]:
    """Depth first. Each layer's items, in document order, fill the slots of the layer above."""
    first_nodes, first_leaves = (np.cumsum(row[key]) - row[key] for key in ("node_num", "seq_num"))
    layers = [iter(position.tolist()) for position in row["position"]]

    def item(layer: int) -> Iterator[Line]:
        if (place := next(layers[layer])) >= row["node_num"][layer]:
            leaf = first_leaves[layer] + place - row["node_num"][layer]
            columns = (row[key][leaf] for key in ("token_input_ids", "token_labels", "attention_mask"))
            yield Line(layer + 1, _tokens(*columns, tokenizer))  # type: ignore[call-arg]
            return
        node, tag = first_nodes[layer] + place, slice(1, FIRST_SLOT)
        ids, labels = row["node_input_ids"][node, tag], row["node_labels"][node, tag]
        yield Line(layer + 1, _tokens(ids, labels, np.ones(1), tokenizer))
        for _ in range(row["waiting_mask"][node].sum()):
            yield from item(layer + 1)

    for _ in range(row["node_num"][0] + row["seq_num"][0]):
        yield from item(0)
