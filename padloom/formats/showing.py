"""Draws one row of a batch as lines of tokens that are marked by their role.

Each function takes the row's arrays, the tokenizer, and the names of the dataset's labels, if it has any.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby, pairwise
from typing import Any

import numpy as np

from collators.token_columns import mask_key
from loading_scripts.core.arrays import IGNORE
from loading_scripts.pages.rows import FIRST_SLOT, in_document_order
from loading_scripts.tokens.tokenizers import Tokenizer

MOST_TOKENS, MOST_WORDS = 160, 40
RUN_START, RUN_END = 40, 12


@dataclass
class Segment:
    text: str
    role: str
    """`"input"`, `"target"`, `"masked"` (a target that the model doesn't see), `"padding"` or `"note"`."""


@dataclass
class Line:
    depth: int
    pieces: list[Segment]


def text(row: dict[str, Any], tokenizer: Tokenizer, names: list[str]) -> Iterator[Line]:
    """Ids, with labels for their tokens or for the whole row."""
    ids, labels = row["input_ids"], row.get("labels")
    per_token = labels is not None and labels.shape == ids.shape and labels.dtype.kind == "i"
    counting = row.get("position_ids", ids) > 0  # A packed row has no mask, and its padding has position 0.
    real = row.get("attention_mask", np.maximum.accumulate(counting[::-1])[::-1])
    pieces = tokens(ids, row["labels"] if per_token else np.full(len(ids), IGNORE), real, tokenizer)
    if labels is not None and not per_token:
        pieces += [Segment("label", "note"), Segment(_label(labels, names), "target")]
    yield Line(0, pieces)


def sides(columns: list[str], row: dict[str, Any], tokenizer: Tokenizer, names: list[str]) -> Iterator[Line]:
    """Each of several columns of ids, on a line of its own."""
    for column in filter(row.__contains__, columns):
        real = row.get(mask_key(column), np.ones_like(row[column]))
        yield Line(1, [Segment(column, "note"), *tokens(row[column], np.full(len(real), IGNORE), real, tokenizer)])


def _label(label: np.ndarray, names: list[str]) -> str:
    if np.shape(label) == (len(names),) and np.isin(label, (0, 1)).all():
        return ", ".join(names[at] for at in np.flatnonzero(label)) or "none"
    return names[label] if isinstance(label, np.integer) and 0 <= label < len(names) else str(label)


def tagged(row: dict[str, Any], tokenizer: Tokenizer, names: list[str]) -> Iterator[Line]:
    """Each word, and then its tag."""
    ids, real = row["input_ids"], row["attention_mask"]
    firsts, pieces = np.flatnonzero(row.get("labels", ids[:0]) != IGNORE)[:MOST_WORDS].tolist(), []
    is_special = np.isin(ids, list(set(tokenizer.all_special_ids) - {tokenizer.unk_token_id}))
    after_words = [at for at in np.flatnonzero(is_special).tolist() if firsts and at > firsts[-1]][:1]
    for start, end in pairwise([0, *firsts, *after_words, len(ids)]):
        word = tokens(ids[start:end], np.full(end - start, IGNORE), real[start:end], tokenizer)
        tag = [Segment(_label(row["labels"][start], names), "target")] if start in firsts and end > start else []
        pieces += [*word[:1], *tag, *word[1:]]
    yield Line(0, pieces)


def spans(row: dict[str, Any], tokenizer: Tokenizer, names: list[str]) -> Iterator[Line]:
    """Each span, and then its label."""
    ids, real, pieces = row["input_ids"], row["attention_mask"], []
    tags = [names[tag] if 0 <= tag < len(names) else "O" for tag in row.get("labels", np.full(len(ids), IGNORE))]
    firsts = [at for at, (last, tag) in enumerate(pairwise(["  ", *tags])) if tag[0] == "B" or tag[1:] != last[1:]]
    for start, end in pairwise([*firsts[: MOST_WORDS + 1], len(ids)]):
        own, is_span = ids[start:end], tags[start] != "O" and start not in firsts[MOST_WORDS:]
        pieces += tokens(own, own if is_span else np.full(len(own), IGNORE), real[start:end], tokenizer)
        pieces += [Segment(tags[start][2:], "note")] * is_span
    yield Line(0, pieces)


def answer(row: dict[str, Any], tokenizer: Tokenizer, names: list[str]) -> Iterator[Line]:
    ids, real, places = row["input_ids"], row["attention_mask"], np.arange(len(row["input_ids"]))
    start, end = row.get("start_positions", -1), row.get("end_positions", -1)
    is_missing = end == real.argmax()
    pieces = tokens(ids, np.where((start <= places) & (places <= end) & ~is_missing, ids, IGNORE), real, tokenizer)
    yield Line(0, pieces + [Segment("[no answer in this window]", "note")] * int(is_missing))


def pair(row: dict[str, Any], tokenizer: Tokenizer, names: list[str]) -> Iterator[Line]:
    """What the sides share, and then each from where they part."""
    ids, real = row["input_ids"], row["attention_mask"]
    labels, parting = (
        np.where(row["completion_mask"], ids, IGNORE),
        ((ids[0] != ids[1]) | (real[0] != real[1])).argmax(),
    )
    yield Line(0, tokens(ids[0, :parting], labels[0, :parting], real[0, :parting], tokenizer))
    for at, name in enumerate(("chosen", "rejected")):
        rest = tokens(ids[at, parting:], labels[at, parting:], real[at, parting:], tokenizer)
        yield Line(1, [Segment(name, "note"), *rest])


def text_and_target(row: dict[str, Any], tokenizer: Tokenizer, names: list[str]) -> Iterator[Line]:
    yield Line(0, tokens(row["input_ids"], np.full(len(row["input_ids"]), IGNORE), row["attention_mask"], tokenizer))
    if (labels := row.get("labels")) is not None:
        yield Line(1, tokens(labels, labels, labels != IGNORE, tokenizer))


def tokens(ids: np.ndarray, labels: np.ndarray, real: np.ndarray, tokenizer: Tokenizer) -> list[Segment]:
    """A long run of one role is shown by its start and its end."""
    roles = np.select([real == 0, labels == IGNORE, labels == ids], ["padding", "input", "target"], "masked")
    pieces, left, unshown = [], MOST_TOKENS, 0
    for role, run in groupby(range(len(ids)), roles.tolist().__getitem__):
        shown = (labels if role == "masked" else ids)[list(run)].tolist()
        if role == "padding":
            pieces.append(Segment(f"{len(shown)} of padding", role))
        elif left <= 0:
            unshown += len(shown)
        elif len(shown) > RUN_START + 2 * RUN_END:
            gap = Segment(f"[{len(shown) - RUN_START - RUN_END} more tokens]", "note")
            pieces += [*_decoded(shown[:RUN_START], role, tokenizer), gap, *_decoded(shown[-RUN_END:], role, tokenizer)]
        else:
            pieces += _decoded(shown, role, tokenizer)
        left -= min(len(shown), RUN_START + RUN_END) * (role != "padding")
    return pieces + [Segment(f"[{unshown} more tokens]", "note")] * bool(unshown)


def _decoded(ids: list[int], role: str, tokenizer: Tokenizer) -> list[Segment]:
    """Text that only spells a special token is followed by a note that says so."""
    special = {index: token.content for index, token in tokenizer.added_tokens_decoder.items() if token.special}
    runs = [(is_special, tokenizer.decode(list(run))) for is_special, run in groupby(ids, special.__contains__)]
    spelled = re.compile(f"({'|'.join(map(re.escape, special.values())) or '(?!)'})")
    if not any(spelled.search(text) for is_special, text in runs if not is_special):
        return [Segment(tokenizer.decode(ids), role)]
    pieces = []
    for is_special, text in runs:
        for odd, part in enumerate([text] if is_special else spelled.split(text)):
            pieces += [Segment(part, role)] * bool(part) + [Segment("[as text]", "note")] * (odd % 2)
    return pieces


def vectors(row: dict[str, Any], tokenizer: None, names: list[str]) -> Iterator[Line]:
    def shown(values: np.ndarray, steps: int, role: str) -> list[Segment]:
        text = " ".join(np.array2string(values[:steps], precision=2, threshold=12, edgeitems=2).split())
        padding = [Segment(f"{len(values) - steps} of padding", "padding")] if steps < len(values) else []
        return [Segment(text, role), *padding]

    targets = shown(row["labels"], int(row["decoder_attention_mask"].sum()) + 1, "target") if "labels" in row else []
    yield Line(0, [*shown(row["encoder_input_ids"], int(row["encoder_attention_mask"].sum()), "input"), *targets])


def tree(row: dict[str, Any], tokenizer: Tokenizer, names: list[str]) -> Iterator[Line]:
    for layer, is_leaf, at in in_document_order(row["seq_num"], row["node_num"], row["position"], row["waiting_mask"]):
        part, places = ("token", slice(None)) if is_leaf else ("node", slice(1, FIRST_SLOT))
        ids = row[f"{part}_input_ids"][at, places]
        labels = row[f"{part}_labels"][at, places] if f"{part}_labels" in row else np.full(len(ids), IGNORE)
        yield Line(layer + 1, tokens(ids, labels, row["attention_mask"][at] if is_leaf else np.ones(1), tokenizer))
    if "labels" in row:
        yield Line(1, [Segment("label", "note"), Segment(_label(row["labels"], names), "target")])
